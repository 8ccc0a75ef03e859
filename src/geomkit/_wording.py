"""Word a message once for both callers: Python knows arguments, and the command line flags."""

on_command_line = False  # true only while `geomkit.__main__.main` runs


def either(python: str, command_line: str) -> str:
    """Return the words that the caller can act on. Call it as a message is made, not on import.

    Examples:
        >>> f"a.json exists. Pass {either('`overwrite=True`', '--overwrite')}."
        'a.json exists. Pass `overwrite=True`.'
    """
    return command_line if on_command_line else python
