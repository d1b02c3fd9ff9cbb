"""The one error that bad input raises."""


class InputError(ValueError):
    """A file, array or setting that cannot be used. The message names the cause and the remedy."""
