"""Runs what a visitor asks for, on a pair that it keeps in memory."""

import gc
import logging
from dataclasses import dataclass
from typing import Protocol

from ..analysis import exactness
from ..analysis.telling import Event, Events, models, race_events
from ..errors import SpecdecError, first_line
from ..events import Report
from ..loaded_pair import LoadedPair
from ..pairs import Pair
from ..request import Request
from ..settings import Settings
from .consultation import Consultation
from .limits import Limits
from .vetting import vet


@dataclass(frozen=True)
class Order:
    """A race as a visitor asked for it. It can be pickled."""

    pair: Pair
    prompt: str
    settings: Settings
    limits: Limits | None = None  # in public mode
    exactness: bool = False  # the test of that, in place of the race

    def request(self, loaded: LoadedPair) -> Request:
        request = Request(loaded, self.prompt, self.settings)
        if self.limits:
            self.limits.check_prompt(tokens=len(request.prompt))
        return exactness.sampling_request(request) if self.exactness else request

    def events(self, loaded: LoadedPair, report: Report) -> Events:
        request = self.request(loaded)
        if self.exactness:
            yield from exactness.experiment(request, report)
        else:
            yield from race_events(request, self.prompt, report)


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

    def race(self, order: Order | Consultation, report: Report) -> Events:
        yield from order.events(self._load(order.pair, report), report)

    def _load(self, pair: Pair, report: Report) -> LoadedPair:
        if self._loaded and self._loaded[0] != pair:
            vet(pair, self._loaded[1], report)
            self._loaded = None
        if self._loaded is None:
            gc.collect()  # torch modules hold cycles
            self._loaded = pair, pair.load(report)
        return self._loaded[1]


def ready(loaded: LoadedPair) -> Event:
    return {"type": "ready", "models": models(loaded, 0)}


def failure(error: Exception, public: bool) -> Event:
    """A refusal is written for its reader. Any other error may quote anything of the host's."""
    if isinstance(error, SpecdecError):
        return {"type": "failed", "message": str(error)}
    logging.getLogger(__name__).error("A race failed.", exc_info=error)
    cause = "the server's log has the details." if public else first_line(error)
    return {"type": "failed", "message": f"{type(error).__name__}: {cause}"}
