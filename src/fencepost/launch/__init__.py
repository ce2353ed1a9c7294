"""Plain data: a launch, and the files that hold one."""
