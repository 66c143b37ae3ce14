"""Prompt files: JSON lines, Spec-Bench's included, or plain text with a prompt a line."""

import itertools
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..errors import SpecdecError
from ..files import read_text, shipped

_UNNAMED = "prompt"
_JSON_START = re.compile(r'\{.*"(prompt|turns)"\s*:')  # whatever the file is called


class Task(NamedTuple):
    name: str
    prompt: str


def read_prompts(path: Path | None = None) -> list[Task]:
    """Our own prompts, if no file is named."""
    path = path or shipped("assets/prompts.jsonl")
    lines = enumerate(read_text(path, max_megabytes=64).split("\n"), start=1)
    filled = [(number, line.strip()) for number, line in lines if line.strip()]
    if not filled:
        raise SpecdecError(f"{path} holds no prompts.")
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or _JSON_START.match(filled[0][1]):
        if filled[0][1].startswith("["):
            raise SpecdecError(f"{path} holds a JSON array. Put one whole object on each line.")
        return [_from_json(line, f"{path}, line {number}") for number, line in filled]
    return [Task(_UNNAMED, line) for _, line in filled]


def first_of_each(tasks: Iterable[Task], count: int) -> list[Task]:
    """The first so many prompts of each task, with the tasks taking turns."""
    groups: dict[str, list[Task]] = {}
    for task in tasks:
        groups.setdefault(task.name, []).append(task)
    turns = itertools.zip_longest(*(group[:count] for group in groups.values()))
    return [task for turn in turns for task in turn if task]


def _from_json(line: str, where: str) -> Task:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        raise SpecdecError(f"{where} is not JSON. Put one whole object on each line.") from None
    match row:
        case {"prompt": str(prompt)} | {"turns": [str(prompt), *_]} if prompt.strip():
            return Task(str(row.get("task") or row.get("category") or _UNNAMED), prompt)
    raise SpecdecError(f'{where} needs a "prompt", or "turns" as in Spec-Bench, with some text.')
