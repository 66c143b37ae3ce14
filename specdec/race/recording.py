"""Reads and writes a race as a file. The page checks files against the schema of these classes.

A test holds that schema to the stored copy for `VERSION`, so that a change to events.py cannot
alter the format unnoticed.
"""

import dataclasses
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import pydantic
from pydantic import BaseModel, ConfigDict, FailFast, Field, ValidationError, model_serializer

from ..errors import SpecdecError
from ..events import DROPPED, Amount, Count, Event, HeadRound, Stats, Step
from ..files.reading import read_text
from ..files.strict_json import COMMENT, parse_json

FORMAT, VERSION = "specdec recording", 2
# These sources of a node and these keys of a race need a version above 1. A file gets the lowest
# version that holds it, so that earlier releases still open it where they can.
SOURCE_VERSIONS, KEY_VERSIONS = {"custom": 2}, {"rival": 2, "passes": 2, "earlier": 2, "servers": 2}
HEAD_VERSION = 2  # A model or a step with the key "head" needs this one.
MAX_MEGABYTES = 64
MAX_MESSAGES = 1000  # So many may come before a race's prompt.

_LENGTHS: dict[str, dict[str, Any]] = {
    "token_ids": {"min_length": 1},
    "nodes": {"min_length": 1, "max_length": 64},
    "options": {"min_length": 1, "max_length": 64},
}
_TARGET_VERDICTS = "corrected", "bonus", "plain"
_INSTEAD = "A recording is the JSON file that the page's Save or generate --record writes."

Item = TypeVar("Item")
# A list is checked only up to its first error, since a million errors would fill the memory.
# Under pydantic 2.10 a shared Field would carry one use's default to the others, and under Python
# 3.10 FailFast cannot stand in a union, so there are two spellings.
Several = Annotated[list[Item], FailFast()]
Listed = Annotated[list[str | int], Field(fail_fast=True)]


class Part(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, extra="forbid")


class Extensible(Part):
    """A key that a file lacks stays out of it when it is written again."""

    @model_serializer(mode="wrap")
    def _as_it_was_read(self, dump: Callable[["Extensible"], dict[str, Any]]) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if key in self.model_fields_set}


def stored(kind: Any) -> Any:
    """Returns the type in which a file holds a type of events.py.

    Every field is required, except that a Step has no chances, and no seed: the race holds it once.
    Its head is left out where there is none.
    """
    if get_origin(kind) in (list, tuple):
        return Several[stored(get_args(kind)[0])]  # type: ignore[misc]
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        return kind
    fields: dict[str, Any] = {
        field.name: (stored(field.type), Field(**_LENGTHS.get(field.name, {})))
        for field in dataclasses.fields(kind)
        if field.name not in ("seed", "chances", "head")
    }
    if kind is Step:
        head: Any = stored(HeadRound) | None, None
        return pydantic.create_model("_Step", __base__=Extensible, **fields, head=head)
    return pydantic.create_model(f"_{kind.__name__}", __base__=Part, **fields)


_Step: Any = stored(Step)
_Stats: Any = stored(Stats)


class _Head(Part):
    kind: str
    taps: Several[Count] = Field(max_length=64)  # These index the target's hidden states.
    layers: Count  # The target has so many.
    block: Count  # One pass gives so many drafts. It is 0 for a head that drafts one by one.


class _Model(Extensible):
    role: str
    name: str
    runner: str
    reason: str
    device: str
    dtype: str
    quantize: str | None
    left_out: Several[str]
    weight_bytes: Count
    cache_bytes: Count
    cache_tokens: Count
    caches: Count
    renumbered: Count
    head: _Head | None = None  # Only a draft that is a trained head has it.
    # Not every file has the last three, and no replay needs them.
    tokenizers: str = ""  # It says how a draft's tokenizer compares with the target's.
    fixed_order: bool = False
    shares: Several[Several[str | int]] = []


class _Method(Part):
    name: str
    gamma: Count | Literal["auto"]


class _PassTime(Part):
    tokens: int = Field(ge=1)
    seconds: Amount


class Said(Part):
    role: Literal["system", "user", "assistant"]
    content: str


class _Race(Extensible):
    prompt: str
    settings: dict[str, str | int | float | bool | Listed | None]
    seed: str
    method: _Method
    limit: int = Field(ge=1)
    models: Several[_Model] = Field(min_length=1, max_length=2)
    machine: str
    date: str
    notes: Several[str]
    rival: _Method | None = None  # The second lane ran this, if not plain decoding.
    passes: Several[_PassTime] = Field([], max_length=64)  # The target's passes took so long.
    earlier: Several[Said] = Field([], max_length=MAX_MESSAGES)  # These came before the prompt.


class _Outcome(Part):
    speculative: _Stats
    baseline: _Stats
    speedup: Amount
    speedup_with_prefill: Amount
    same_text: bool
    why_different: str | None


class _Lanes(Part):
    speculative: Several[_Step]
    baseline: Several[_Step]


class Recording(Part):
    format: Literal["specdec recording"]
    version: Annotated[int, Field(ge=1, le=VERSION)]
    race: _Race
    lanes: _Lanes
    outcome: _Outcome | None  # It is None for a race that was stopped.

    @classmethod
    def of(cls, events: Iterable[Event]) -> "Recording":
        """Gathers a race's start, step and end events, as `LiveRace.events` yields them."""
        parts: dict[str, Any] = {"format": FORMAT, "version": VERSION, "outcome": None}
        lanes: dict[str, list[Any]] = {"speculative": [], "baseline": []}
        for event in events:
            if event["type"] == "start":
                parts["race"] = {key: value for key, value in event.items() if key != "type"}
            elif event["type"] == "step":
                lanes[event["lane"]].append(event["step"])
            else:
                parts["outcome"] = event["outcome"]
        recording = cls.model_validate(parts | {"lanes": lanes}, strict=False)
        steps = recording.lanes.speculative + recording.lanes.baseline
        recording.version = max([_version_of_keys(recording.race), *map(_version_for, steps)])
        return recording

    @classmethod
    def read(cls, path: Path) -> "Recording":
        """Reads a race of local models. remote/recording.py reads one between servers too."""
        return cls.checked(read_data(path), path)

    @classmethod
    def checked(cls, data: dict[str, Any], path: Path) -> "Recording":
        try:
            recording = cls.model_validate(data)
        except ValidationError as error:
            raise SpecdecError(f"{path} is damaged: {_explain(error)}.") from None
        if flaw := recording._flaw():
            raise SpecdecError(f"{path} is damaged: {flaw}.")
        return recording

    def _flaw(self) -> str | None:
        """Checks what a schema cannot state. The page's recording.js makes the same checks."""
        if (needed := _version_of_keys(self.race)) > self.version:
            return f"race needs format version {needed}"
        for lane, steps in self.lanes:
            clock, ended = 0.0, False
            for index, step in enumerate(steps):
                if ended or step.clock < clock or not self._fits(step):
                    return f"lanes.{lane}.{index} does not fit together"
                if (needed := _version_for(step)) > self.version:
                    return f"lanes.{lane}.{index} needs format version {needed}"
                clock, ended = step.clock, step.finish_reason is not None
            if self.outcome and not ended:
                return f"lanes.{lane} stops short of the race's end"
        return None

    def _fits(self, step: Any) -> bool:
        return _is_sound(step)


def read_data(path: Path) -> dict[str, Any]:
    """Returns the JSON of a file that claims to be a recording of a known version."""
    text = read_text(path, MAX_MEGABYTES, _INSTEAD)
    try:
        data = parse_json(COMMENT.sub("", text))
    except json.JSONDecodeError as error:
        raise SpecdecError(f"{path} is damaged: it is not JSON ({error}).") from None
    except ValueError as error:
        raise SpecdecError(f"{path} is damaged: it {error}.") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise SpecdecError(f"{path} is not a specdec recording.")
    if isinstance(version := data.get("version"), int) and version > VERSION:
        raise SpecdecError(
            f"{path} has format version {version}, but this specdec reads up to {VERSION}. "
            "Upgrade specdec to play it."
        )
    return data


def _version_of_keys(race: _Race) -> int:
    heads = [
        HEAD_VERSION for model in getattr(race, "models", ()) if "head" in model.model_fields_set
    ]
    return max(heads + [KEY_VERSIONS.get(key, 1) for key in race.model_fields_set])


def _version_for(step: Any) -> int:
    nodes = getattr(step, "nodes", ())  # A server's chunk has none.
    least = HEAD_VERSION if "head" in step.model_fields_set else 1
    return max([least, *(SOURCE_VERSIONS.get(node.source, 1) for node in nodes)])


def _is_sound(step: Step) -> bool:
    """Says whether a step's tokens are a path down its tree, with a decision for each or none."""
    nodes = step.nodes
    path = [i for i, node in enumerate(nodes) if node.verdict not in DROPPED]
    parents = [-1, *path[:-1]]
    rejected = [node.parent for node in nodes if node.verdict == "rejected"]
    return (
        rejected == [node.parent for node in nodes if node.verdict == "corrected"]
        and all(node.parent < index for index, node in enumerate(nodes))
        and all((node.source == "target") == (node.verdict in _TARGET_VERDICTS) for node in nodes)
        and all(node.source != "target" for node in nodes[:-1])
        and [nodes[index].token for index in path] == step.token_ids
        and [nodes[index].parent for index in path] == parents
        and [decision.after for decision in step.decisions] in ([], parents)
        and (step.head is None or len(step.head.confidences) == len(nodes))
    )


def _explain(error: ValidationError) -> str:
    """Names an unknown key first, since a misspelt key is why another one is missing."""
    problems = error.errors(include_url=False)
    unknown = next((problem for problem in problems if problem["type"] == "extra_forbidden"), None)
    where = ".".join(map(str, (unknown or problems[0])["loc"]))
    return f"{where:.200}: {'no such key is known' if unknown else problems[0]['msg']}"
