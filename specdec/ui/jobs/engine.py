"""Runs what a visitor asks for, on a pair that it keeps in memory."""

import gc
import math
from collections.abc import Sequence
from typing import Any

from ...backends.devices import best_device
from ...engine.caches import Caches
from ...engine.conversation import require_chat
from ...engine.request import Request
from ...errors import SpecdecError, prefixed
from ...events import Event, Events, Report
from ...loading import timings
from ...loading.default_pair import default_pair
from ...loading.loaded_pair import LoadedPair
from ...loading.pairs import Catalogue, Pair
from ...race import exactness
from ...race.live import LiveRace
from ...race.summary import models
from ...race.sweep import sweep
from ...tools import advisor
from ..access import on_a_space
from .allowance import Visitor
from .pair_choices import offer
from .preflight import vet
from .requests import AdviceRequest, RaceRequest

_CPU_SPACE_PARAMETERS = 3e9  # On two cores, one race of a larger pair would hold up everyone.


class LocalEngine:
    """Runs in this process, with one pair in memory at a time."""

    def __init__(self) -> None:
        self._loaded: tuple[Pair, LoadedPair] | None = None
        self._has_old_timings = False
        self._caches = Caches(), Caches()  # The lanes of the last race left these.
        self._visitor: Visitor | None = None  # That race was this visitor's.

    def choose(
        self, catalogue: Catalogue, changes: dict[str, Any], report: Report
    ) -> tuple[str, Pair, str | None]:
        """Returns the default pair's name, the pair and a note, as a tuple that needs no torch."""
        report("Choosing a pair for this machine", None)
        name, pair, note = default_pair(catalogue, changes)
        return name, pair, note

    def offer(self, catalogue: Catalogue, first: str, report: Report) -> tuple[Catalogue, str]:
        report("Checking which pairs can run here", None)
        is_slow = on_a_space() and best_device() == "cpu"
        return offer(
            catalogue, first, max_parameters=_CPU_SPACE_PARAMETERS if is_slow else math.inf
        )

    def prepare(self, pair: Pair, report: Report) -> Events:
        loaded = self._load(pair, report)
        if not self._has_old_timings:
            timings.take(loaded, report)
        timings.time_passes(loaded, report)
        yield ready(loaded)

    def idle(self, report: Report) -> Events:
        if self._loaded and self._has_old_timings:
            timings.take(self._loaded[1], report)
            timings.time_passes(self._loaded[1], report, again=True)
        yield from ()

    def race(self, asked: RaceRequest, report: Report) -> Events:
        # Run always reads its whole prompt. Nor may a prefill's time give away another's words.
        if not asked.follows_up or asked.visitor != self._visitor:
            self._forget()
        self._visitor = asked.visitor
        yield from run(asked, self._load(asked.pair, report), report, self._caches)

    def advise(self, asked: AdviceRequest, report: Report) -> Events:
        self._forget()
        pair, notes = asked.pair, []
        yield from map(_warning, asked.remarks)
        yield from map(_warning, advisor.screen(pair, asked.drafts, asked.catalogue, report))
        try:
            self._load(pair, report)
        except SpecdecError as error:
            if not (asked.drafts and pair.draft):
                raise
            # The candidates need only the target. If that is at fault, the next load says so.
            pair = pair.changed({"draft": None})
            notes = [f"The draft model in the controls was left out. {error}"]
            yield _warning(notes[0])
        loaded = self._load(pair, report)
        arguments = pair, asked.drafts, asked.tasks, asked.settings, report, loaded
        advice = advisor.advise(*arguments, catalogue=asked.catalogue)
        advice["notes"] += notes
        advice["best"] |= {"pair_failed": pair != asked.pair, "prompt": advice["typical_prompt"]}
        yield {"type": "advice", "advice": advice}

    def _forget(self) -> None:
        for caches in self._caches:
            caches.clear()

    def _load(self, pair: Pair, report: Report) -> LoadedPair:
        if self._loaded and self._loaded[0] != pair:
            self._forget()
            vet(pair, self._loaded[1], report)
            self._loaded = None
        if self._loaded is None:
            gc.collect()  # torch's modules hold reference cycles.
            self._loaded = pair, pair.load(report)
            self._has_old_timings = timings.restore(self._loaded[1])
        return self._loaded[1]


def request_for(asked: RaceRequest, loaded: LoadedPair) -> Request:
    if asked.follows_up:
        require_chat(loaded, asked.settings)
    elif asked.earlier:  # Its field may be out of sight, and filled in for another pair.
        with prefixed("More settings holds a system prompt."):
            require_chat(loaded, asked.settings)
    request = Request(loaded, asked.messages if asked.earlier else asked.prompt, asked.settings)
    if asked.limits:
        asked.limits.check_prompt(tokens=len(request.prompt), follows_up=asked.follows_up)
    with prefixed("The second lane cannot run."):
        request.resolve(asked.rival)
    return exactness.sampling_request(request) if asked.exactness else request


def run(
    asked: RaceRequest, loaded: LoadedPair, report: Report, caches: Sequence[Caches] = ()
) -> Events:
    request = request_for(asked, loaded)
    if asked.exactness:
        yield from exactness.experiment(request, report)
        return
    timings.time_passes(loaded, report)
    if asked.sweep:
        yield from sweep(request, report)
    else:
        yield from LiveRace(request, asked.rival, caches).events(report)


def _warning(message: str) -> Event:
    return {"type": "warning", "message": message}


def ready(loaded: LoadedPair) -> Event:
    return {"type": "ready", "models": models(loaded, 0)}
