"""Defines the recording of a race between servers, whose lanes hold chunks in place of Steps."""

from pathlib import Path
from typing import Any

from pydantic import Field, create_model

from ..events import Amount
from ..race.recording import Extensible, Part, Recording, Several, read_data, stored
from .chunks import Chunk, Figures

_LOCAL = "method", "models", "rival", "passes"  # Only a race of local models has these keys.

_Chunk: Any = stored(Chunk)
_Figures: Any = stored(Figures)


class _Server(Part):
    software: str
    model: str


def _shared() -> dict[str, Any]:
    local: Any = Recording.model_fields["race"].annotation
    return {k: (v.annotation, v) for k, v in local.model_fields.items() if k not in _LOCAL}


_Race: Any = create_model(
    "_ServerRace",
    __base__=Extensible,
    servers=(Several[_Server], Field(min_length=2, max_length=2)),
    at_once=(bool, ...),
    **_shared(),
)


class _Lanes(Part):
    speculative: Several[_Chunk]
    baseline: Several[_Chunk]


class _Outcome(Part):
    speculative: _Figures
    baseline: _Figures
    speedup: Amount
    speedup_with_prefill: Amount
    same_text: bool
    why_different: str | None
    warnings: Several[str]
    notes: Several[str]


class ServerRecording(Recording):
    race: _Race
    lanes: _Lanes  # type: ignore[assignment]
    outcome: _Outcome | None  # type: ignore[assignment]

    def _fits(self, step: Any) -> bool:
        return all(each.accepted <= each.drafted for each in step.rounds)


def read_any(path: Path) -> Recording:
    """Reads the recording of a race, be it of local models or of servers."""
    data = read_data(path)
    is_served = isinstance(data.get("race"), dict) and "servers" in data["race"]
    return (ServerRecording if is_served else Recording).checked(data, path)
