"""Which edits repair a faulty kernel, and which fences, waits and barriers a clean one needs."""
