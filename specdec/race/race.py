"""A finished race."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..events import Event, Result, Stats, Step
from ..files import formats
from ..files.writing import write_text
from ..methods import find
from .recording import Recording

LANES = "speculative", "baseline"


@dataclass(frozen=True)
class Race:
    """One prompt, decoded both with and without speculation on the same target."""

    speculative: Result
    baseline: Result
    _start: Event = field(repr=False)
    _why_different: str | None = field(repr=False)

    @property
    def speedup(self) -> float:
        """The ratio of the lanes' tokens a second, without the time spent on the prompt."""
        return self.speculative.stats.tokens_per_second / self.baseline.stats.tokens_per_second

    @property
    def same_text(self) -> bool:
        """Whether both lanes wrote the very same tokens."""
        return self.speculative.token_ids == self.baseline.token_ids

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a recording, which `specdec replay` and the page can play."""
        path = Path(path).expanduser()
        formats.require_named_as(path, formats.JSON)
        write_text(path, recording_of(self).model_dump_json() + "\n")

    def table(self) -> list[dict[str, Any]]:
        """Returns the rows of both lanes' tables, each with its `lane`."""
        return [{"lane": lane, **row} for lane in LANES for row in getattr(self, lane).table()]

    def _repr_html_(self) -> str:
        return find("ui.notebook:of_race")(self)

    def __str__(self) -> str:
        ours, plain = self.speculative.stats, self.baseline.stats
        return (
            f"{self.speedup:.2f}× as fast: {ours.tokens_per_second:.1f} tokens a second against "
            f"{plain.tokens_per_second:.1f}. The target kept {ours.accepted} of {ours.drafted} "
            f"drafts. {self._why_different or 'The texts are the same.'}"
        )


def recording_of(race: Race) -> Recording:
    steps = (step_event(lane, step) for lane in LANES for step in getattr(race, lane).steps)
    return Recording.of([race._start, *steps, end_event(race)])


def step_event(lane: str, step: Step) -> Event:
    data = asdict(step)
    del data["seed"], data["chances"]
    if step.head is None:
        del data["head"]
    return {"type": "step", "lane": lane, "step": data}


def end_event(race: Race) -> Event:
    ours, plain = race.speculative.stats, race.baseline.stats
    outcome = {
        "speculative": asdict(ours),
        "baseline": asdict(plain),
        "speedup": race.speedup,
        "speedup_with_prefill": _rate_with_prefill(ours) / _rate_with_prefill(plain),
        "same_text": race.same_text,
        "why_different": race._why_different,
    }
    return {"type": "end", "outcome": outcome}


def _rate_with_prefill(stats: Stats) -> float:
    return stats.new_tokens / (stats.prefill_seconds + stats.decode_seconds)
