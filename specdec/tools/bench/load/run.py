"""Runs both servers at each load, and returns the result as JSON data."""

import contextlib
import functools
import itertools
import math
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ....errors import SpecdecError, prefixed
from ....events import Report
from ....remote.answer import Answer
from ....remote.background import gathered, together
from ....remote.client import Client
from ....remote.pair import ServerPair, doubts
from ....remote.requests import OTHER, UNUSED_SETTINGS, Prompt, Served, seeded
from ....settings import Settings
from ...prompt_files import Task
from .. import provenance
from ..tables import INTERRUPTED, Data
from . import figures, queueing
from .traffic import Turn, keep_busy

FORMAT, VERSION = "specdec server bench", 1
MAX_LOAD, REPEATS = 256, 3

_WAVES = 2  # In each repeat, every reader waits for at least this many answers on average.
_WARM_UP_TOKENS = 16


def parse_loads(given: Sequence[str]) -> list[int]:
    words = [word.strip() for text in given or ["1"] for word in text.split(",")]
    for word in words:
        if not (word.isascii() and word.isdigit() and len(word) < 9 and 0 < int(word) <= MAX_LOAD):
            raise SpecdecError(
                f"--concurrency cannot be {word!r:.40}. Give whole numbers from 1 to {MAX_LOAD}, "
                "such as 1,4,16."
            )
    return sorted(set(map(int, words)))


def shares(load: int, prompts: int) -> list[range]:
    """Numbers the requests of each repeat. Every load asks each prompt equally often."""
    count = prompts * math.ceil(REPEATS * _WAVES * load / prompts)
    bounds = [count * repeat // REPEATS for repeat in range(REPEATS + 1)]
    return [range(low, high) for low, high in itertools.pairwise(bounds)]


def benchmark(
    pair: ServerPair,
    tasks: Sequence[Task],
    settings: Settings,
    loads: Sequence[int],
    report: Report,
    prompt_file: Path | None = None,
) -> Data:
    """If the run is cut short, the result covers the finished loads."""
    started, cut_short = provenance.now(), None
    bench = _Bench(pair, tasks, seeded(settings))
    progress = gathered(functools.partial(bench.run, loads), lambda: None)
    try:
        with contextlib.closing(progress):
            for activity, done in progress:
                report(activity, done)
    except (KeyboardInterrupt, SpecdecError) as error:
        if not bench.loads:
            raise
        cut_short = pair.without_addresses(str(error)) or INTERRUPTED
    return {
        "format": FORMAT,
        "version": VERSION,
        "started": started,
        "prompt_set": provenance.prompt_set(tasks, prompt_file),
        "prompts": [{"task": task.name, "prompt": task.prompt} for task in tasks],
        "settings": bench.settings.model_dump(mode="json", exclude={*UNUSED_SETTINGS}),
        "servers": pair.described(bench.served),
        "at_once": pair.at_once,
        "numbered_prompts": bench.numbers_prompts,
        "loads": bench.loads,
        "gain_gone_at": {name: figures.gone_at(bench.loads, name) for name in figures.GAINS},
        "warnings": [*doubts(pair.described(bench.served), *bench.answers), *bench.warnings],
        "cut_short": cut_short,
    }


class _Bench:
    def __init__(self, pair: ServerPair, tasks: Sequence[Task], settings: Settings) -> None:
        self.settings = settings
        self.served: list[Served] = []
        self.loads: list[Data] = []
        self.warnings: list[str] = []
        self.answers: tuple[list[Answer], list[Answer]] = [], []
        self._pair, self._tasks = pair, tasks
        self._clients = [Client(server) for server in pair]

    @property
    def numbers_prompts(self) -> bool:
        """An unknown server cannot be asked to pass its cache by, so no prompt may repeat."""
        return any(served.software == OTHER for served in self.served)

    async def run(self, loads: Sequence[int], send: Callable[[tuple[str, Any]], None]) -> None:
        send(("Warming the servers up", None))
        self.served = await together(*(client.identify() for client in self._clients))
        brief = self.settings.model_copy(update={"max_new_tokens": _WARM_UP_TOKENS})
        for load in loads:
            # A server may compile or capture kernels for each size of batch that it first meets.
            warming = range(load), load, brief, lambda: None
            await self._both(0, *warming)
            await self._measure(load, send)

    async def _measure(self, load: int, send: Callable[[tuple[str, Any]], None]) -> None:
        parts, finished = shares(load, len(self._tasks)), itertools.count(1)
        activity = f"Timing {parts[-1].stop} requests on each server, {load} at a time"

        def done() -> None:
            send((activity, next(finished) / (2 * parts[-1].stop)))

        send((activity, 0))
        repeats = [
            await self._both(repeat, numbers, load, self.settings, done)
            for repeat, numbers in enumerate(parts)
        ]
        ours, theirs = zip(*repeats, strict=True)
        for kept, turns in zip(self.answers, (ours, theirs), strict=True):
            kept += [answer for turn in turns for answer in turn.answers]
        self.warnings += queueing.warnings(load, ours, theirs)
        self.loads.append(figures.of_load(load, ours, theirs))

    async def _both(
        self, repeat: int, numbers: range, load: int, settings: Settings, done: Callable[[], None]
    ) -> list[Turn]:
        """The servers swap places from one repeat to the next, so that a drift hits both."""
        first_tag = secrets.randbelow(10**9)

        async def turn(lane: int) -> Turn:
            return await keep_busy(
                lambda number: self._ask(lane, number, first_tag, settings), numbers, load, done
            )

        if self._pair.at_once:
            return await together(turn(0), turn(1))
        turns = {lane: await turn(lane) for lane in (repeat % 2, 1 - repeat % 2)}
        return [turns[0], turns[1]]

    async def _ask(self, lane: int, number: int, first_tag: int, settings: Settings) -> Answer:
        index, client = number % len(self._tasks), self._clients[lane]
        prompt = self._tasks[index].prompt
        if self.numbers_prompts:
            # The digits are reversed, so that two requests differ from their first digit on.
            prompt = _opened_with(f"[{str(first_tag + number)[::-1]}] ", prompt)
        with prefixed(f"Prompt {index + 1}:"):
            answer = await client.ask(self.served[lane], prompt, settings)
        if answer.tokens is None:
            raise client.server.refusal("does not count its tokens, so it cannot be timed.")
        return answer


def _opened_with(tag: str, prompt: Prompt) -> Prompt:
    if isinstance(prompt, str):
        return tag + prompt
    first, *rest = prompt
    return [first | {"content": tag + first["content"]}, *rest]
