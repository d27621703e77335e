"""The error that a user can act on."""


class InputError(ValueError):
    """A file or argument cannot be used. The message is one line that names the cause."""
