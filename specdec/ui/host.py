"""The one inference thread, and the one pair that is in memory."""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

from ..analysis.race import Race
from ..errors import SpecdecError, first_line
from ..loaded_pair import LoadedPair
from ..pairs import Pair
from ..request import Request
from ..settings import Settings
from .job import Cancelled, Job

# Whatever happens in between is merged into one update: the browser may share the decoder's cores.
_UPDATE_SECONDS = 0.2
_NO_CHAT = "This model continues text rather than answers it: try the continuation example."


class Host:
    """Jobs run one after another. Gradio's threads never touch a model."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="specdec-inference")
        self._loaded: tuple[Pair, LoadedPair] | None = None
        self._preload: tuple[Pair, Job] | None = None
        self._running: Job | None = None
        self.has_raced = False

    def preload(self, pair: Pair) -> Job:
        """Get a pair ready before anyone asks."""

        def work(job: Job) -> None:
            loaded = self._load(pair, job)
            if loaded.draft:
                loaded.costs(job.report)
            job.record("ready", models=loaded.describe())

        job = self._submit(work)
        self._preload = pair, job
        return job

    def race(self, pair: Pair, prompt: str, settings: Settings) -> Job:
        if self._preload and self._preload[0] != pair:
            self._preload[1].cancelled = True
        self.has_raced = True

        def work(job: Job) -> None:
            loaded = self._load(pair, job)
            request = Request(loaded, prompt, settings)
            race = Race(request)
            job.record(
                "start",
                models=loaded.describe(),
                notes=[] if loaded.tokenizer.chat_template else [_NO_CHAT],
                limit=request.limit,
                seed=str(request.sampler.seed),  # JavaScript would round a long number
            )
            for lane, step in race.run(job.report):
                job.record("step", lane=lane, step=asdict(step))
                job.check()
            job.record("end", outcome=asdict(race.outcome()))

        return self._submit(work)

    async def follow(self, job: Job) -> AsyncIterator[dict[str, Any]]:
        """A job's state whenever it has changed. However late it is asked for, nothing is lost."""
        shown = None
        while True:
            finished = job.finished or (job.cancelled and not job.started)
            status = None if finished else self._status(job)
            update = {"job": job.id, "status": status, "log": job.log, "finished": finished}
            if update != shown:
                yield (shown := update)
            if finished:
                return
            await asyncio.sleep(_UPDATE_SECONDS)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        if running := self._running:
            running.cancelled = True

    def _status(self, job: Job) -> dict[str, Any] | None:
        """What a job is doing, or what it is waiting for."""
        if job.started:
            return job.status
        ahead = self._running
        return (ahead and ahead.status) or {"activity": "Waiting for another race", "done": None}

    def _submit(self, work: Callable[[Job], None]) -> Job:
        job = Job()
        self._thread.submit(self._run, job, work)
        return job

    def _run(self, job: Job, work: Callable[[Job], None]) -> None:
        self._running, job.started = job, True
        try:
            job.check()
            work(job)
        except Cancelled:
            job.record("stopped")
        except SpecdecError as error:
            job.record("failed", message=str(error))
        except Exception as error:
            logging.getLogger(__name__).exception("A race failed.")
            job.record("failed", message=f"{type(error).__name__}: {first_line(error)}")
        finally:
            self._running, job.finished = None, True

    def _load(self, pair: Pair, job: Job) -> LoadedPair:
        if self._loaded is None or self._loaded[0] != pair:
            self._loaded = None
            gc.collect()  # torch modules hold cycles
            self._loaded = pair, pair.load(job.report)
        return self._loaded[1]
