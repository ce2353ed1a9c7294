"""The one exception that users are meant to read."""


class InputError(ValueError):
    """Bad usage or unreadable input. The command prints the message and exits with status 2."""
