"""The error that the command line shows without a traceback."""


class UserError(ValueError):
    """Something that the user can put right. The message names the cause and, where there is one, the fix."""
