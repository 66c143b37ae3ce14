"""Keeps compiled code, quantised weights and measurements between starts. All may be deleted."""

import contextlib
import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any

from ..errors import SpecdecError
from .writing import write_text

# A user without a home folder gets a RuntimeError.
_UNUSABLE = OSError, RuntimeError, SpecdecError, ValueError


def cache_folder() -> Path:
    """The folder may not exist yet."""
    chosen = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(chosen or _usual_folder(), "specdec")


def _usual_folder() -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData/Local")
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")


def recall(*key: object) -> Any:
    """Returns what was last remembered under this key, or None."""
    with contextlib.suppress(*_UNUSABLE):
        return json.loads(_file(key).read_bytes())
    return None


def remember(value: Any, *key: object) -> None:
    """Keeps a measurement as JSON if it can. The key is its kind, then all that it depends on."""
    with contextlib.suppress(*_UNUSABLE):
        _file(key).parent.mkdir(parents=True, exist_ok=True)
        write_text(_file(key), json.dumps(value))


def _file(key: tuple[object, ...]) -> Path:
    name = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    return cache_folder() / "measured" / f"{name}.json"
