"""The changes that `fencepost fences` may make to PTX."""
