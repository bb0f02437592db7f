"""The error that the command line shows without a traceback."""

import errno
import os

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class UserError(ValueError):
    """Something that the user can put right. The message names the cause and, where there is one, the fix."""


class Stopped(Exception):
    """The job was asked to stop, and has saved its work."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_code = 128 + signal_number


def full_disk(error: BaseException) -> str | None:
    """The system's words for it, if a lack of room caused this error or one that led to it.

    tokenizers, safetensors and `shutil.copytree` pass on only those words, in exceptions of their own.
    """
    for code in _NO_ROOM:
        if getattr(error, "errno", None) == code or os.strerror(code) in str(error):
            return os.strerror(code)
    earlier = error.__cause__ or error.__context__
    return full_disk(earlier) if earlier else None


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
