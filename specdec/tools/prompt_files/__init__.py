"""Reads a file of prompts, which is JSON, a table, or plain text with one prompt a line."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ...engine.prompts import MAX_CHARACTERS, require_content
from ...errors import SpecdecError, prefixed
from ...files import formats
from ...files.reading import read_text, remark
from ...files.shipped import shipped
from ...files.strict_json import COMMENT, json_values
from . import tables
from .records import PROMPT_KEYS, UNREAD_KEYS, Message, Record, is_message, take_prompt, take_task

_MAX_MEGABYTES, _MAX_LINES = 64, 1_000_000
_WE_READ = "Prompts are read from JSON lines, a JSON array, CSV, TSV, or text with a prompt a line."
_LISTS = "prompts", "data"  # One JSON object may hold all the records under one of these keys.
# These patterns are strict, because a prompt such as "[INST] Hi" starts with a bracket too.
_RECORD = re.compile(rf"""[\[\s]*\{{(.*["'\s])?({"|".join(PROMPT_KEYS)})["']?\s*:\s*["'\[]""")
_JSON_LINE = re.compile(r'[\[{\s]+$|[\[{][\[{\s]*".*[\[\]{},"]$')


class Task(NamedTuple):
    name: str
    prompt: str | list[Message]


def read_prompts(path: Path | None = None, content: bytes | None = None) -> list[Task]:
    """Reads the shipped prompts if no file is named. `read_text` explains `content`."""
    path = path or shipped("assets/prompts.jsonl")
    if (kind := formats.by_name(path)) not in (None, formats.JSON, formats.TABLE, formats.MARKDOWN):
        raise SpecdecError(f"{path} is {kind}, by its name. {_WE_READ}")
    text = read_text(path, _MAX_MEGABYTES, _WE_READ, content).removesuffix("\n")
    if text.count("\n") >= _MAX_LINES:
        raise SpecdecError(f"{path} has more than the limit of {_MAX_LINES:,} lines. Split it.")
    text = text.replace("\n\ufeff", "\n").lstrip("\ufeff")  # Joined files may have a BOM each.
    if kind == formats.JSON or _looks_like_json(text):
        records = _from_json(text, path)
    elif header := tables.find_header(text, path):
        records = tables.records(text, header, path)
    else:
        records = _from_text(text, path)
    tasks, unknown = [], set()
    for where, record in records:
        tasks.append(_task(record, f"{path}, {where}"))
        unknown |= record.keys() - UNREAD_KEYS
    # Unknown keys are not refused, because published sets carry ids, answers and tests.
    ours = "Ours are prompt and task."
    remark(path, "these keys are unknown, and left out", sorted(unknown), ours)
    if not tasks:
        raise SpecdecError(f"{path} holds no prompts.")
    return tasks


def first_of_each(tasks: Iterable[Task], count: int) -> list[Task]:
    """Returns the first `count` prompts of each task, with the tasks taking turns."""
    groups: dict[str, list[Task]] = {}
    for task in tasks:
        groups.setdefault(task.name, []).append(task)
    turns = itertools.zip_longest(*(group[:count] for group in groups.values()))
    return [task for turn in turns for task in turn if task]


def _looks_like_json(text: str) -> bool:
    """Returns whether the first line is a record or opens a value, or most lines are JSON."""
    start = (line.strip() for line in text.split("\n", 1000)[:1000] if not COMMENT.match(line))
    lines = list(filter(None, start)) or [""]
    like_json = [bool(_RECORD.match(line) or _JSON_LINE.match(line)) for line in lines]
    goes_on = like_json[0] and lines[0][-1] in "[{,"
    return goes_on or bool(_RECORD.match(lines[0])) or 2 * sum(like_json) > len(lines)


def _from_text(text: str, path: Path) -> Iterator[tuple[str, Record]]:
    comments = []
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if line.startswith("#"):
            comments.append(number)
        elif line:
            yield f"line {number}", {"prompt": line}
    advice = "Such a prompt needs a .jsonl file."
    remark(path, "lines that start with # are comments, and left out", comments, advice)


def _from_json(text: str, path: Path) -> Iterator[tuple[str, Record]]:
    for position, (number, value) in enumerate(json_values(text, path)):
        if isinstance(value, dict) and not value.keys() & set(PROMPT_KEYS).difference(_LISTS):
            lists = (key for key in _LISTS if isinstance(value.get(key), list))
            if key := next(lists, None):
                around, value = value, value.pop(key)
                remark(path, f"the keys beside {key} are left out", sorted(around))
        if _holds_records(value, is_first=position == 0):
            for index, entry in enumerate(value, start=1):
                yield f"entry {index} of the array on line {number}", _as_record(entry)
        else:
            yield f"line {number}", _as_record(value)


def _holds_records(value: Any, is_first: bool) -> bool:
    """A list of messages is one prompt. Several lists of strings could be turns or cells."""
    if not isinstance(value, list):
        return False
    return not any(is_message(item) or (isinstance(item, str) and not is_first) for item in value)


def _as_record(value: Any) -> Record:
    return value if isinstance(value, dict) else {"prompt": value}


def _task(record: Record, where: str) -> Task:
    with prefixed(where):
        prompt = take_prompt(record)
    if len(prompt) > MAX_CHARACTERS:
        raise SpecdecError(f"{where} has more than {MAX_CHARACTERS:,} characters. Shorten it.")
    with prefixed(f"{where}:"):
        require_content(prompt)
    return Task(take_task(record), prompt)
