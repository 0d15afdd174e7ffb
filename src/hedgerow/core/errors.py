"""The one exception for faults in what the user gave us."""


class InputError(ValueError):
    """Data, an option or a file cannot be used. The message names the cause."""
