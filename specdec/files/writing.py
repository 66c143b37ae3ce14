"""Writes a file whole or not at all."""

import contextlib
import errno
import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ..errors import SpecdecError
from .reading import refusing

SCRATCH_NAMES = ".specdec-*.tmp"
_NOT_IN_WINDOWS_NAMES = '<>:"|?*'  # After a colon, NTFS would hide the text in another file.
_RETRY_SECONDS = 0.01, 0.1, 0.5, 1.5  # A virus scanner holds a new file for a moment.


def require_writable(path: Path, *inputs: Path | None) -> None:
    """Refuses now what would fail after a long run, or would overwrite what the run reads."""
    with refusing("write", path):
        if path.is_file() and any(
            given and given.exists() and path.samefile(given) for given in inputs
        ):
            raise SpecdecError(f"{path} is also read by this command. Name another file to write.")
        if not _is_stream(path):
            with _scratch(path):
                pass


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="replace"))


def write_bytes(path: Path, content: bytes) -> None:
    """If the write fails or is interrupted, the earlier file stays as it was."""
    with refusing("write", path):
        if _is_stream(path):
            path.write_bytes(content)
            return
        with replacing(path) as file:
            file.write(content)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields a file to write, which takes the place of `path` if the block ends without error."""
    with _scratch(path) as (scratch, final):
        with scratch.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # Some disks say only now that they are full.
        _replace(scratch, final)


def _replace(scratch: Path, final: Path) -> None:
    """Windows refuses a rename while another program has either file open."""
    for pause in _RETRY_SECONDS if sys.platform == "win32" else ():
        with contextlib.suppress(PermissionError):
            scratch.replace(final)
            return
        time.sleep(pause)
    try:
        scratch.replace(final)
    except PermissionError:
        beside = scratch.rename(final.with_stem(f"{final.stem}-{secrets.token_hex(4)}"))
        raise SpecdecError(
            f"Could not replace {final}, which another program may have open. "
            f"The new file is beside it, as {beside.name}."
        ) from None


def _is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/stdout, is written to and never replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


@contextlib.contextmanager
def _scratch(path: Path) -> Iterator[tuple[Path, Path]]:
    """Yields a new empty file, and the file behind `path` that it can replace."""
    final = Path(os.path.realpath(path))
    if final.is_dir():  # Windows would call this "Permission denied".
        raise IsADirectoryError(errno.EISDIR, "Is a directory")
    if sys.platform == "win32" and set(path.name) & set(_NOT_IN_WINDOWS_NAMES):
        raise OSError(errno.EINVAL, f"on Windows a name holds none of {_NOT_IN_WINDOWS_NAMES}")
    scratch = final.parent / SCRATCH_NAMES.replace("*", secrets.token_hex(8))
    try:
        scratch.touch(exist_ok=False)
        if os.path.lexists(final):
            final.open("ab").close()  # A rename would ignore its write protection.
            shutil.copymode(final, scratch)
        yield scratch, final
    finally:
        scratch.unlink(missing_ok=True)
