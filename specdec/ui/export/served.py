"""Presents a race between servers to the figure, as static/export/served.js does on the page."""

from types import SimpleNamespace as Fields
from typing import Any

from ...race.race import LANES
from ...race.recording import Recording
from .template import rounded


def as_rounds(recording: Recording, design: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Each chunk takes a pass's place, and the design's words for servers say so."""
    race: Any = recording.race
    own = design["servers"]
    words = design["words"] | own["words"]
    if recording.outcome:
        told = _figures(recording.outcome, words)
        words |= {kind: f"{words[kind]}{told}" for kind in ("same", "differ")}
    ours, theirs = (Fields(name=server.software, gamma=0) for server in race.servers)
    models = [Fields(name=race.servers[0].model)]
    about = Fields(**dict(race), method=ours, rival=theirs, models=models)
    lanes = [(lane, _steps(chunks)) for lane, chunks in recording.lanes]
    return Fields(race=about, lanes=lanes, outcome=recording.outcome), design | own | {
        "words": words
    }


def _figures(outcome: Any, words: dict[str, Any]) -> str:
    speeds, told = [getattr(outcome, lane).tokens_per_second for lane in LANES], ""
    if all(speeds):
        ours, theirs = (f"{rounded(speed, 1):.1f}" for speed in speeds)
        told += words["speeds"].format(ours=ours, theirs=theirs)
    if drafted := outcome.speculative.drafted:
        share = rounded(100 * (outcome.speculative.accepted or 0) / drafted, 0)
        told += words["kept"].format(share=int(share))
    return told


def _steps(chunks: list[Any]) -> list[Fields]:
    """The wait for the first chunk is left out, like the time for reading a prompt."""
    return [
        Fields(
            token_ids=[],
            nodes=[Fields(text=chunk.text, source=chunk.writer or "unknown", verdict="plain")],
            seconds=Fields(draft=0, target=chunk.clock - before.clock, verify=0),
        )
        for before, chunk in zip([*chunks[:1], *chunks], chunks, strict=False)
    ]
