"""The files that ship with specdec, and those that users name. docs/api.md states their limits."""

import contextlib
import json
import os
import secrets
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from .errors import SpecdecError

MAX_JSON_DEPTH = 16

_PACKAGE = Path(__file__).parent
_JSON_BRACKETS = 2_000_000  # each may become a list or a dict, of many times its size
_YAML_MEGABYTES, _YAML_VALUES, _YAML_DEPTH = 1, 10_000, 8
_TEXT = "tag:yaml.org,2002:str"


def shipped(name: str) -> Path:
    """A file of configs/ or assets/: inside the package in a wheel, beside it in a checkout."""
    return _PACKAGE / name if (_PACKAGE / name).exists() else _PACKAGE.parent / name


def read_text(path: Path, max_megabytes: int) -> str:
    """Without a BOM, and with every line ending in "\\n"."""
    with _refusing("read", path), path.open("rb") as file:
        content = file.read(max_megabytes * 2**20 + 1)
    if len(content) > max_megabytes * 2**20:
        raise SpecdecError(f"{path} is larger than the limit of {max_megabytes} MB.")
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in content:  # as in UTF-16, whose Latin letters are valid UTF-8 too
            return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    raise SpecdecError(f"{path} is not UTF-8 text. Save it as UTF-8.")


def read_yaml(path: Path) -> dict[str, Any]:
    """Empty unless it holds a mapping."""
    text = read_text(path, _YAML_MEGABYTES)
    try:
        content = yaml.load(text, _StrictLoader)
    except yaml.MarkedYAMLError as error:
        marks = (error.context_mark, error.context), (error.problem_mark, error.problem)
        told = (f"line {mark.line + 1}: {what}" for mark, what in marks if mark and what)
        raise SpecdecError(f"{path} is not valid YAML: {'; '.join(told)}.") from None
    except (SpecdecError, yaml.YAMLError, ValueError) as error:
        raise SpecdecError(f"{path}: {error}") from None
    return content if isinstance(content, dict) else {}


def parse_json(text: str) -> Any:
    """Raises a ValueError that says why not, to follow the name of the file or the line."""
    if text.count("[") + text.count("{") > _JSON_BRACKETS:
        raise ValueError(f"has more than the limit of {_JSON_BRACKETS:,} opening brackets")
    too_deep = ValueError(f"nests deeper than the limit of {MAX_JSON_DEPTH} levels")
    try:
        value = _STRICT_JSON.decode(text)
    except RecursionError:
        raise too_deep from None
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_JSON_DEPTH):
        inner = (v for part in level for v in (part.values() if isinstance(part, dict) else part))
        if not (level := [part for part in inner if isinstance(part, (dict, list))]):
            return value
    raise too_deep


def require_writable(path: Path, *inputs: Path | None) -> None:
    """Refuse now what would fail after a long run, or would overwrite what the run reads."""
    with _refusing("write", path):
        if path.is_file() and any(
            given and given.exists() and path.samefile(given) for given in inputs
        ):
            raise SpecdecError(f"{path} is also read by this command. Name another file to write.")
        if not _is_stream(path):
            with _scratch(path):
                pass


def write_text(path: Path, text: str) -> None:
    """All or nothing: if it fails or is interrupted, the earlier file is as it was."""
    content = text.encode(errors="replace")
    with _refusing("write", path):
        if _is_stream(path):
            path.write_bytes(content)
            return
        with _scratch(path) as (scratch, final):
            with scratch.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())  # some disks say only now that they are full
            scratch.replace(final)


def inert_json(value: Any) -> str:
    """With no "<", so that no text in it can open or end an element of a page."""
    return json.dumps(value).replace("<", r"\u003c")


@contextlib.contextmanager
def _refusing(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SpecdecError(f"Could not {verb} {path}: {error.strerror}.") from None


def _is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/stdout, is written to and never replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


@contextlib.contextmanager
def _scratch(path: Path) -> Iterator[tuple[Path, Path]]:
    """An empty file that can take the place of the one that `path` leads to; and that one."""
    final = Path(os.path.realpath(path))
    scratch = final.parent / f".specdec-{secrets.token_hex(8)}.tmp"
    try:
        scratch.touch(exist_ok=False)
        if os.path.lexists(final):
            final.open("ab").close()  # a rename would pass over its write protection
            shutil.copymode(final, scratch)
        yield scratch, final
    finally:
        scratch.unlink(missing_ok=True)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"repeats the key {json.dumps(key[:60])}")
    return mapping


_STRICT_JSON = json.JSONDecoder(object_pairs_hook=_without_repeats)


class _Extent(NamedTuple):
    """Of a YAML node, with its aliases written out."""

    values: int
    characters: int
    depth: int


class _StrictLoader(yaml.SafeLoader):
    """Refuses repeated keys, and whatever is past a limit once its aliases are written out.

    All but null stays text until a setting parses it, as a flag's value does. So a pair may be
    called 1.70, a prompt may be "yes", and a seed of 010 is not 8.
    """

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._extents: dict[yaml.Node, _Extent] = {}  # of finished nodes
        self._so_far = _Extent(0, 0, 0)  # its depth is that of the node in hand

    def compose_node(self, parent: Any, index: Any) -> Any:
        before, is_alias = self._so_far, self.check_event(yaml.AliasEvent)
        self._so_far = self._within_limits(_Extent(1, 0, 1), before)
        node: Any = super().compose_node(parent, index)
        if not is_alias:
            self._extents[node] = self._measure(node)
        elif node not in self._extents:
            raise SpecdecError(f"Line {node.start_mark.line + 1} holds an alias of itself.")
        self._so_far = self._within_limits(self._extents[node], before)._replace(depth=before.depth)
        return node

    def _measure(self, node: Any) -> _Extent:
        if isinstance(node, yaml.ScalarNode):
            if not node.tag.endswith((":null", ":merge")):
                node.tag = _TEXT
            return _Extent(1, len(node.value), 1)
        children = node.value
        if isinstance(node, yaml.MappingNode):
            _check_keys(node)
            children = [part for pair in node.value for part in pair]
        parts = [self._extents[child] for child in children]
        return _Extent(
            1 + sum(part.values for part in parts),
            sum(part.characters for part in parts),
            1 + max((part.depth for part in parts), default=0),
        )

    def _within_limits(self, more: _Extent, before: _Extent) -> _Extent:
        total = _Extent(*map(sum, zip(more, before, strict=True)))
        if total.depth > _YAML_DEPTH:
            raise SpecdecError(f"It nests deeper than the limit of {_YAML_DEPTH} levels.")
        if total.values > _YAML_VALUES or total.characters > _YAML_MEGABYTES * 2**20:
            raise SpecdecError(
                f"With any aliases written out, it is past the limit of {_YAML_VALUES:,} keys and "
                f"values, or of {_YAML_MEGABYTES} MB."
            )
        return total


def _check_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key in (key for key, _ in mapping.value if isinstance(key, yaml.ScalarNode)):
        if key.value in seen:
            raise SpecdecError(f"Line {key.start_mark.line + 1} repeats {key.value}.")
        seen.add(key.value)
        if key.value != "<<":
            key.tag = _TEXT
