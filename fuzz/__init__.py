"""Feeds damaged files to the readers. Anything but an InputError, or a hang, is a failure."""
