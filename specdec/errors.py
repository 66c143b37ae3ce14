"""The one exception that specdec raises on purpose."""

import errno

NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
DOWNLOAD_THREAD = "specdec-download"  # a name: a command that has ended does not wait for it


class SpecdecError(Exception):
    """An input, a setting or a model was refused. The message says what to do."""


def first_line(error: BaseException) -> str:
    """The gist of another library's error, to quote in ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]
