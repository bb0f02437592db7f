"""The error that the command line shows without a traceback."""


class UserError(ValueError):
    """Something that the user can put right. The message names the cause and, where there is one, the fix."""


class Stopped(Exception):
    """The job was asked to stop, and has saved its work."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_code = 128 + signal_number


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
