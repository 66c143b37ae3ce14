"""The files that ship with specdec, and reading those that users write."""

from pathlib import Path

from .errors import SpecdecError

_PACKAGE = Path(__file__).parent


def shipped(name: str) -> Path:
    """A file of configs/ or assets/: inside the package in a wheel, beside it in a checkout."""
    return _PACKAGE / name if (_PACKAGE / name).exists() else _PACKAGE.parent / name


def read_text(path: Path, max_megabytes: int) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(max_megabytes * 2**20 + 1)
    except OSError as error:
        raise SpecdecError(f"Could not read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SpecdecError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > max_megabytes * 2**20:
        raise SpecdecError(f"{path} is larger than the limit of {max_megabytes} MB.")
    return text
