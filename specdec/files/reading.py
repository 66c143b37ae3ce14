"""Reads a user's file as UTF-8 text."""

import contextlib
import logging
import re
import reprlib
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from ..errors import SpecdecError
from . import formats

# Text that is copied from a chat or a README often comes inside a code fence.
_FENCED = re.compile(r"```\w*(\n.*\n)```\s*", re.DOTALL)
_kept: ContextVar[list[str] | None] = ContextVar("remarks", default=None)


def read_text(path: Path, max_megabytes: int, instead: str, content: bytes | None = None) -> str:
    """Returns the text without a BOM, and with lines that end in "\\n".

    `instead` is the advice to give if the file turns out to have another format. A file that
    a browser has sent comes as its `content`, and then `path` only names it.
    """
    if content is None:
        with refusing("read", path), path.open("rb") as file:
            content = file.read(max_megabytes * 2**20 + 1)
    if kind := formats.by_start(content):
        raise SpecdecError(f"{path} is {kind}. {instead}")
    if len(content) > max_megabytes * 2**20:
        raise SpecdecError(f"{path} is larger than the limit of {max_megabytes} MB.")
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in content:  # Latin letters in UTF-16 have zeros, but are valid UTF-8 too.
            text = content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
            return fenced[1] if (fenced := _FENCED.fullmatch(text)) else text
    excel = ', which Excel calls "CSV UTF-8"' if formats.by_name(path) == formats.TABLE else ""
    raise SpecdecError(f"{path} is not UTF-8 text. Save it as UTF-8{excel}.")


def remark(path: Path, what: str, which: list[Any], advice: str = "") -> None:
    """Warns of the lines or keys, if any, that were not read as their author may expect."""
    if which:
        told = f"{path}: {what}: {reprlib.repr(which)[1:-1]}. {advice}".rstrip()
        if (kept := _kept.get()) is None:
            logging.getLogger(__name__).warning("%s", told)
        else:
            kept.append(told)


@contextlib.contextmanager
def remarks_kept() -> Iterator[list[str]]:
    """Gathers this thread's remarks in place of logging them, for a reader who sees no log."""
    kept: list[str] = []
    before = _kept.set(kept)
    try:
        yield kept
    finally:
        _kept.reset(before)


@contextlib.contextmanager
def refusing(verb: str, path: Path) -> Iterator[None]:
    """Turns an OSError into a refusal that names the file."""
    try:
        yield
    except OSError as error:
        raise SpecdecError(f"Could not {verb} {path}: {error.strerror}.") from None
