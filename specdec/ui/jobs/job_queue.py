"""Queues jobs for the one inference thread, and remembers which visitor owns each."""

import asyncio
import contextlib
import contextvars
import itertools
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ...engine.prompts import Message, require_content
from ...errors import SpecdecError
from ...events import Events, Report
from ...loading.pairs import Pair
from ...methods import BASELINE, Method
from ...redaction import Redact
from ...settings import Settings
from .allowance import Allowance, Clock, Visitor
from .job import Cancelled, Job
from .limits import Limits
from .requests import NO_ADVISOR, NO_SWEEP, AdviceRequest, Engine, RaceRequest, failure, has_turns

# The page is updated only this often, since the browser may share the decoder's cores.
_UPDATE_SECONDS = 0.2
# Gradio notices a closed tab only when it sends an update, so every fifth is sent even unchanged.
_REPEAT_EVERY = 5
_IDLE_SECONDS = 10

Update = dict[str, Any]
# Until the machine's default pair has been chosen, a function stands for it.
LazyPair = Pair | Callable[[], Pair]


class JobQueue:
    """Runs jobs one after another, so that Gradio's threads never touch a model.

    With `limits` the server is public, and no visitor can cancel a load that others wait for.
    """

    def __init__(
        self,
        engine: Engine,
        redact: Redact,
        limits: Limits | None = None,
        clock: Clock = time.monotonic,
    ) -> None:
        self.limits = limits
        self._allowance = Allowance("races", limits.races, clock) if limits else None
        self._engine = engine
        self._redact = redact
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="specdec-inference")
        self._preload: Job | None = None
        self._preloaded: Pair | None = None
        self._idling: Job | None = None
        # Each race is listed with its visitor, in order. The last one stays after it has ended.
        self._races: list[tuple[Visitor, Job]] = []

    def preload(self, first: Pair | Callable[[Report], Pair]) -> Job:
        """Loads a pair before anyone asks. If a function picks it, Stop lets that finish first."""

        def work(job: Job) -> Events:
            self._preloaded = first if isinstance(first, Pair) else first(job.tell)
            job.check()
            yield from self._engine.prepare(self._preloaded, job.report)

        self._preloaded = first if isinstance(first, Pair) else None
        self._preload = self._submit(work)
        self._idling = self._submit(self._idle)
        return self._preload

    def race(
        self,
        visitor: Visitor,
        pair: LazyPair,
        prompt: str,
        settings: Settings,
        exactness: bool = False,
        rival: Method = BASELINE,
        sweep: bool = False,
        earlier: tuple[Message, ...] = (),
    ) -> Job:
        """Queues a race in place of the visitor's earlier one, or refuses it at once."""
        if sweep and self.limits:
            raise SpecdecError(NO_SWEEP)
        self.leave(visitor)
        require_content(prompt)
        if self.limits and self._allowance:
            characters = len(prompt) + sum(len(message["content"]) for message in earlier)
            self.limits.check_prompt(characters, follows_up=has_turns(earlier))
            self.limits.check_settings(settings)
            self._allowance.check(visitor)
            live = [race for race in self._races if not (race[1].over or race[1].cancelled)]
            self.limits.check_queue(
                own=sum(owner.shares_browser_with(visitor) for owner, _ in live),
                waiting=sum(not job.started for _, job in live),
            )

        def work(pair: Pair, report: Report) -> Events:
            kind = exactness, rival, sweep
            asked = RaceRequest(pair, prompt, settings, self.limits, *kind, earlier, visitor)
            events = self._engine.race(asked, report)
            return _counted(events, self._allowance, visitor) if self._allowance else events

        return self._queue(visitor, pair, work)

    def advise(
        self,
        visitor: Visitor,
        pair: LazyPair,
        asking: Callable[[Pair], AdviceRequest],
        applying: Callable[[dict[str, Any]], list[Any] | None],
    ) -> Job:
        """Queues the advisor like a race. `applying` turns its advice into the controls' values."""
        if self.limits:
            raise SpecdecError(NO_ADVISOR)

        def work(pair: Pair, report: Report) -> Events:
            for event in self._engine.advise(asking(pair), report):
                is_answer = event["type"] == "advice"
                yield event | {"values": applying(event["advice"]["best"])} if is_answer else event

        self.leave(visitor)
        return self._queue(visitor, pair, work)

    def refusal(self, error: SpecdecError) -> Job:
        """Returns a job that has already failed with this error, without queueing it."""
        job = Job(self._redact)
        job.record(failure(error, self.limits is not None))
        job.finished = True
        return job

    def stop(self, visitor: Visitor) -> None:
        self.leave(visitor)
        self._cancel_preload()

    async def follow(self, job: Job) -> AsyncIterator[Update]:
        """Yields a job's state as it changes. Each holds the whole log, so none can be missed."""
        shown = None
        for tick in itertools.count():
            finished = job.over
            status = None if finished else self._status(job)
            update = {"job": job.id, "status": status, "log": job.log, "finished": finished}
            if update != shown or tick % _REPEAT_EVERY == 0:
                yield (shown := update)
            if finished:
                return
            await asyncio.sleep(_UPDATE_SECONDS)

    async def follow_preload(self) -> AsyncIterator[Update]:
        """Follows the first load, unless a later race may have loaded another pair."""
        if self._preload and not (self._preload.finished and self._races):
            async for update in self.follow(self._preload):
                yield update

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        for job in filter(None, [self._preload, self._idling, *(job for _, job in self._races)]):
            job.cancelled = True

    def leave(self, visitor: Visitor) -> None:
        for owner, job in self._races:
            if owner == visitor:
                job.cancelled = True

    def _idle(self, job: Job) -> Events:
        """Delays the idle work, since whoever has waited for the models is about to press Run."""
        begin = time.monotonic() + _IDLE_SECONDS
        while time.monotonic() < begin:
            job.check()
            time.sleep(0.02)
        yield from self._engine.idle(job.report)

    def _cancel_preload(self) -> None:
        if self._preload and not self.limits:
            self._preload.cancelled = True

    def _status(self, job: Job) -> dict[str, Any] | None:
        """Says what a job is doing or waiting for. Of others' races it tells only the number."""
        if job.started:
            return job.status
        queue = [other for _, other in self._races if not other.over]
        ahead = queue[: queue.index(job)] if job in queue else []
        if not ahead:
            return self._preload.status if self._preload else None
        place = 1 + sum(not other.started for other in ahead)
        activity = f"Waiting for another race: you are number {place} in the queue"
        return {"activity": activity, "done": None}

    def _queue(
        self, visitor: Visitor, pair: LazyPair, work: Callable[[Pair, Report], Events]
    ) -> Job:
        if isinstance(pair, Pair) and pair != self._preloaded:
            self._cancel_preload()
        if self._idling:
            self._idling.cancelled = True
        job = self._submit(lambda job: work(pair if isinstance(pair, Pair) else pair(), job.report))
        self._races = [*(race for race in self._races if not race[1].over), (visitor, job)]
        return job

    def _submit(self, work: Callable[[Job], Events]) -> Job:
        job = Job(self._redact)
        # ZeroGPU finds the visitor whose quota to charge in Gradio's context variables.
        self._thread.submit(contextvars.copy_context().run, self._run, job, work)
        return job

    def _run(self, job: Job, work: Callable[[Job], Events]) -> None:
        job.started = True
        try:
            job.check()
            with contextlib.closing(work(job)) as events:
                for event in events:
                    job.record(event)
                    job.check()
        except Cancelled:
            job.record({"type": "stopped"})
        except Exception as error:
            job.record(failure(error, self.limits is not None))
        finally:
            job.finished = True


def _counted(events: Events, allowance: Allowance, visitor: Visitor) -> Events:
    """Counts a race when its turn comes, unless it then fails. One that is stopped still counts."""
    with contextlib.closing(events):
        use = allowance.take(visitor)
        try:
            for event in events:
                if event["type"] == "failed":
                    allowance.give_back(use)
                yield event
        except Exception:
            allowance.give_back(use)
            raise
