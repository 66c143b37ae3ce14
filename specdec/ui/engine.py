"""Runs a race, and tells it as the events that the page draws: plain data, with a `type`."""

import gc
import logging
from collections.abc import Generator
from dataclasses import asdict, dataclass
from pathlib import PurePath
from typing import Any, Protocol

from ..analysis.race import Race
from ..errors import SpecdecError, first_line
from ..events import Report
from ..loaded_pair import LoadedPair
from ..pairs import Pair
from ..request import Request
from ..settings import Settings
from .limits import Limits

Event = dict[str, Any]
Events = Generator[Event, None, None]

_NO_CHAT = "This model continues text rather than answers it: try the continuation example."
_CACHES = {"Target": 2, "Draft": 1}  # each lane has a cache of the target


@dataclass(frozen=True)
class Order:
    """A race as a visitor asked for it. It can be pickled."""

    pair: Pair
    prompt: str
    settings: Settings
    limits: Limits | None = None  # in public mode

    def request(self, loaded: LoadedPair) -> Request:
        request = Request(loaded, self.prompt, self.settings)
        if self.limits:
            self.limits.check_prompt(tokens=len(request.prompt))
        return request


class Engine(Protocol):
    """Where races run. Only the inference thread calls it, and closing its events ends the work."""

    def prepare(self, pair: Pair, report: Report) -> Events: ...

    def race(self, order: Order, report: Report) -> Events: ...


class LocalEngine:
    """In this process, with one pair in memory at a time."""

    def __init__(self) -> None:
        self._loaded: tuple[Pair, LoadedPair] | None = None

    def prepare(self, pair: Pair, report: Report) -> Events:
        loaded = self._load(pair, report)
        loaded.costs(report)
        yield ready(loaded)

    def race(self, order: Order, report: Report) -> Events:
        yield from race_events(order.request(self._load(order.pair, report)), report)

    def _load(self, pair: Pair, report: Report) -> LoadedPair:
        if self._loaded is None or self._loaded[0] != pair:
            self._loaded = None
            gc.collect()  # torch modules hold cycles
            self._loaded = pair, pair.load(report)
        return self._loaded[1]


def ready(loaded: LoadedPair) -> Event:
    return {"type": "ready", "models": _models(loaded, 0)}


def race_events(request: Request, report: Report) -> Events:
    loaded, race = request.pair, Race(request)
    yield {
        "type": "start",
        "models": _models(loaded, len(request.prompt) + request.limit),
        "method": request.method._asdict(),
        "notes": _notes(request),
        "limit": request.limit,
        "seed": str(request.sampler.seed),  # JavaScript would round a long number
    }
    for lane, step in race.run(report):
        yield {"type": "step", "lane": lane, "step": asdict(step)}
    yield {"type": "end", "outcome": asdict(race.outcome())}


def failure(error: Exception, public: bool) -> Event:
    """A refusal is written for its reader. Any other error may quote anything of the host's."""
    if isinstance(error, SpecdecError):
        return {"type": "failed", "message": str(error)}
    logging.getLogger(__name__).error("A race failed.", exc_info=error)
    cause = "the server's log has the details." if public else first_line(error)
    return {"type": "failed", "message": f"{type(error).__name__}: {cause}"}


def _notes(request: Request) -> list[str]:
    notes = [] if request.pair.tokenizer.chat_template else [_NO_CHAT]
    if request.method.gamma != request.settings.gamma == "auto":
        notes.append(
            f"With the {request.settings.verifier} verifier, auto is a {request.method.name} with "
            f"gamma {request.method.gamma}: if timings sized the drafts, a seed would not repeat."
        )
    return notes


def _models(loaded: LoadedPair, tokens: int) -> list[dict[str, Any]]:
    renumbered = loaded.draft.vocabulary.renumbered if loaded.draft else 0
    return [
        asdict(model.info)
        | {
            "role": model.role,
            "name": PurePath(model.info.name).name,
            "weight_bytes": model.weight_bytes,
            "cache_bytes": model.cache_bytes,
            "cache_tokens": tokens,
            "caches": _CACHES[model.role],
            "renumbered": renumbered if model.role == "Draft" else 0,
        }
        for model in loaded.footprints(tokens)
    ]
