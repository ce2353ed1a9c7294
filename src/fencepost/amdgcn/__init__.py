"""AMD gfx1250 assembly: parses it, executes it, and checks its waits and barriers."""
