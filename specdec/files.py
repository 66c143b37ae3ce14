"""The files that ship with specdec, and those that users name."""

import json
import os
from pathlib import Path
from typing import Any

import yaml

from .errors import SpecdecError

_PACKAGE = Path(__file__).parent
_MAX_DEPTH = 8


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


def read_yaml(path: Path) -> dict[str, Any]:
    """Empty unless it holds a mapping."""
    text = read_text(path, max_megabytes=1)
    try:
        content = yaml.load(text, _StrictLoader)
    except (SpecdecError, yaml.YAMLError, ValueError) as error:
        raise SpecdecError(f"{path}: {error}") from None
    return content if isinstance(content, dict) else {}


def require_writable(path: Path) -> None:
    """Refuse now what would fail after a long run. A file that is there is left as it is."""
    existed = os.path.lexists(path)
    write_text(path, "", "a")
    if not existed:
        path.unlink()


def write_text(path: Path, text: str, mode: str = "w") -> None:
    try:
        with path.open(mode, encoding="utf-8", errors="replace") as file:
            file.write(text)
    except OSError as error:
        raise SpecdecError(f"Could not write {path}: {error.strerror}.") from None


def inert_json(value: Any) -> str:
    """With no "<", so that no text in it can open or end an element of a page."""
    return json.dumps(value).replace("<", r"\u003c")


class _StrictLoader(yaml.SafeLoader):
    """Keys are text, so a pair may be called 1.7. Repeated keys, and deep nesting, are refused."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > _MAX_DEPTH:
            raise SpecdecError(f"It nests deeper than the limit of {_MAX_DEPTH} levels.")
        node = super().compose_node(parent, index)
        self.depth -= 1
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    raise SpecdecError(f"Line {key.start_mark.line + 1} repeats {key.value}.")
                seen.add(key.value)
                if key.value != "<<":
                    key.tag = "tag:yaml.org,2002:str"
        return node
