"""SpecdecError is the one exception that specdec raises on purpose."""

import contextlib
import difflib
import errno
from collections.abc import Collection, Iterator

NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
DOWNLOAD_THREAD = "specdec-download"  # A command exits without waiting for a thread of this name.


class SpecdecError(Exception):
    """An input, a setting or a model was refused. The message says what to do."""


class Unfit(ValueError):
    """A validator refuses a setting's value. The message is worded to follow the setting's name."""


def first_line(error: BaseException) -> str:
    """Returns the part of another library's error that is worth quoting in ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def quoted(error: BaseException) -> str:
    """Returns a refusal whole, and any other error as its type and its first line."""
    if isinstance(error, SpecdecError):
        return str(error)
    return ": ".join(dict.fromkeys([type(error).__name__, first_line(error)]))


@contextlib.contextmanager
def prefixed(words: str) -> Iterator[None]:
    """Puts these words before any refusal that is raised inside."""
    try:
        yield
    except SpecdecError as error:
        raise SpecdecError(f"{words} {error}") from None


def unknown_setting(name: str, known: Collection[str]) -> str:
    near = difflib.get_close_matches(name, known, n=1)
    hint = f"Did you mean {near[0]}?" if near else f"Use {', '.join(known)}."
    return f"There is no setting called {name}. {hint}"
