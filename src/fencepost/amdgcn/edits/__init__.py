"""The changes that `fencepost fences` may make to gfx1250 assembly."""
