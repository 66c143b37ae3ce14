"""Runs the benchmark: it loads, warms up, measures memory, tunes the peers and times them all."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from ...backends import devices, machine
from ...engine.batch import Batch
from ...engine.request import Request
from ...errors import SpecdecError, prefixed, quoted
from ...events import Report
from ...loading.loaded_pair import LoadedPair
from ...loading.pairs import Pair
from ...settings import Settings
from ..prompt_files import Task
from . import lanes, provenance, trials
from .figures import Run
from .lineup import Lineup
from .llama_cpp import trials as llama_trials
from .llama_cpp.options import LlamaOptions
from .peer_models import PeerModels
from .peers import Peer
from .results import Entry, PromptRuns, tabulate
from .tables import INTERRUPTED

FORMAT_VERSION = 2
_WARM_UP_TOKENS = 16


def benchmark(
    models: Pair,
    tasks: Sequence[Task],
    settings: Settings,
    lineup: Lineup,
    report: Report,
    prompt_file: Path | None = None,
) -> dict[str, Any]:
    """Returns the result as JSON data. If the run is cut short, it covers the finished prompts."""
    kinds = lineup.peers_for(has_draft=models.draft is not None)
    # The machine is described first, so that a failure to do so does not waste a whole run.
    about = {"version": FORMAT_VERSION, "started": provenance.now(), "machine": machine.summary()}
    placed = models.place(report)
    bench = _Bench(placed.set_up(report), tasks, settings, lineup, report)
    bench.get_ready()
    if lineup.llama_cpp:  # This comes early, since it refuses a server that cannot run.
        bench.add_llama_cpp(lineup.llama_cpp)
    bench.weigh_methods()  # This comes before the peers' weights are in the process.
    bench.add_peers(kinds, PeerModels(placed, lineup.peer_dtype, report))
    cut_short = None
    try:
        bench.measure()
    except (KeyboardInterrupt, SpecdecError) as error:
        if not bench.finished:
            raise
        cut_short = str(error) or INTERRUPTED
    result = bench.result(cut_short)
    measured = [tasks[row["index"]] for row in result["prompts"]]
    for row, task in zip(result["prompts"], measured, strict=True):
        row["prompt"] = task.prompt
    return about | {"prompt_set": provenance.prompt_set(measured, prompt_file)} | result


class _Bench:
    def __init__(
        self,
        pair: LoadedPair,
        tasks: Sequence[Task],
        settings: Settings,
        lineup: Lineup,
        report: Report,
    ) -> None:
        self.finished: list[PromptRuns] = []
        self._pair, self._tasks, self._settings, self._report = pair, tasks, settings, report
        self._requests = []
        for number, task in enumerate(tasks, 1):
            with prefixed(f"Prompt {number} ({task.name}):"):
                self._requests.append(Request(pair, task.prompt, settings))
        self._batch = None
        if lineup.batch_size > 1:
            self._batch = Batch(pair, (task.prompt for task in tasks), settings, lineup.batch_size)
        self._places = self._batch.places if self._batch else 1
        self._methods = lineup.resolve(self._requests[0].resolve)
        self._entries = {
            name: Entry(name, method.name, None if method.name == "baseline" else method.gamma)
            for name, method in self._methods.items()
        }
        named = zip((task.name for task in tasks), self._requests, strict=True)
        by_length = sorted(named, key=lambda both: len(both[1].prompt))
        # Memory is measured on the longest prompt of each task, or of the whole set.
        longest = dict(by_length if lineup.memory_by_task else by_length[-1:])
        self._weighed = {task: [request] for task, request in longest.items()}
        if self._batch:  # A full batch of the longest prompts belongs to no task.
            self._weighed = {"": [request for _, request in by_length[-self._places :]]}
        self._peers: dict[str, Callable[[Request], Run]] = {}
        self._bandwidths: list[float] = []
        self._private_bytes, self._ready_seconds = 0, 0.0

    def get_ready(self) -> None:
        if any(method.timed for method in self._methods.values()):
            self._pair.costs(self._report, self._places)
        self._ready_seconds = time.time() - psutil.Process().create_time()
        self._report("Warming up each method", None)
        list(lanes.interleave([trials.practice(self._requests[0], _WARM_UP_TOKENS)], self._methods))

    def weigh_methods(self) -> None:
        for index, (name, method) in enumerate(self._methods.items()):
            self._report("Measuring each method's memory", index / len(self._methods))
            for task, requests in self._weighed.items():
                peak, private = lanes.weigh(requests, method, len(self._methods))
                self._entries[name].peaks[task] = peak
                self._private_bytes = max(self._private_bytes, private)

    def add_llama_cpp(self, options: LlamaOptions) -> None:
        for entry, peer in llama_trials.choose(options, self._requests[0], self._report):
            self._entries[entry.name], self._peers[entry.name] = entry, peer.run

    def add_peers(self, kinds: Sequence[str], models: PeerModels) -> None:
        """`models` is not kept, so that the weights which no peer chose are freed."""
        device = self._pair.plan.device
        for kind in kinds:
            name = f"hf {kind}"
            peer, tried = trials.choose(kind, models, self._requests[0], self._report)
            entry = self._entries[name] = Entry(name, kind, peer=True, trials=tried)
            if not peer:
                entry.problems.append(f"Not run. {tried[-1].problem}")
                continue
            self._peers[name] = partial(_run_of, peer)
            self._report(f"Measuring the memory of {name}", None)
            for task, (request,) in self._weighed.items():
                with _noting(entry, "Memory not measured."):
                    growth = devices.memory_growth(partial(peer.run, request), device)
                    entry.peaks[task] = peer.weight_bytes + growth

    def measure(self) -> None:
        for index, runs in self._run_batch(self._batch) if self._batch else self._run_each():
            self.finished.append(PromptRuns(index, self._tasks[index].name, runs))
            if self._pair.plan.fused and (bandwidth := machine.bandwidth(self._pair.plan.device)):
                self._bandwidths.append(bandwidth)

    def result(self, cut_short: str | None) -> dict[str, Any]:
        figures = tabulate([*self._entries.values()], sorted(self.finished, key=lambda p: p.index))
        plain = [prompt.runs["baseline"] for prompt in self.finished]
        passes = sum(1 / texts for run in plain for texts in run.sharing or [1] * len(run.steps))
        passes_a_second = passes / figures["overall"]["methods"]["baseline"]["decode_seconds"]
        return {
            "models": self._pair.describe(),
            "settings": self._settings.model_dump(exclude={"method", "gamma"}),
            "batch_size": self._places,
            "cut_short": cut_short,
            "notes": list(dict.fromkeys(note for each in self._requests for note in each.notes)),
            **figures,
            "weight_bytes_per_second": self._pair.target.weight_bytes * passes_a_second,
            "memory_bytes_per_second": median(self._bandwidths) if self._bandwidths else None,
            "private_bytes": self._private_bytes,
            "ready_seconds": self._ready_seconds,
        }

    def _run_batch(self, batch: Batch) -> Iterator[tuple[int, dict[str, Run]]]:
        self._report("Timing the batch", 0)
        for finished in lanes.interleave(batch.requests, self._methods, batch.places):
            yield finished
            self._report("Timing the batch", len(self.finished) / len(self._tasks))

    def _run_each(self) -> Iterator[tuple[int, dict[str, Run]]]:
        """Our methods share one turn, and each peer has its own. The order rotates by prompt."""
        turns, count = [None, *self._peers], len(self._requests)
        for index, request in enumerate(self._requests):
            runs: dict[str, Run] = {}
            for turn in range(len(turns)):
                done = (index + turn / len(turns)) / count
                self._report(f"Timing prompt {index + 1} of {count}", done)
                if name := turns[(index + turn) % len(turns)]:
                    with _noting(self._entries[name], f"Prompt {index + 1} failed."):
                        runs[name] = self._peers[name](request)
                else:
                    runs |= dict(lanes.interleave([request], self._methods))[0]
            yield index, runs


def _run_of(peer: Peer, request: Request) -> Run:
    return Run(peer.run(request), len(request.prompt), peer.kind, request.settings.temperature == 0)


@contextlib.contextmanager
def _noting(entry: Entry, what: str) -> Iterator[None]:
    """Lists a peer's error among its problems, so that the benchmark can go on without it."""
    try:
        yield
    except Exception as error:
        entry.problems.append(f"{what} {quoted(error)}")
