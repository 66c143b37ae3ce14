"""Runs our own methods: in turns to time them, and each alone to measure its memory."""

from collections.abc import Iterator, Mapping, Sequence

import psutil

from ...backends import devices
from ...engine.request import Request
from ...engine.session import Session
from ...engine.turns import open_lanes, take_turns
from ...loading.draft import Draft
from ...methods import Method
from .figures import Run


def interleave(
    requests: Sequence[Request], methods: Mapping[str, Method], places: int | None = None
) -> Iterator[tuple[int, dict[str, Run]]]:
    """Yields a prompt's index and each method's run, once every method has finished it.

    The method that has written least goes next. `places` is given only for a batch.
    """
    sessions = open_lanes(requests, list(methods.values()), places=places or 1)
    lanes = {name: session.rounds() for name, session in zip(methods, sessions, strict=True)}
    runs = [
        {n: Run([], len(r.prompt), comparable=r.fixes_text or n == "baseline") for n in methods}
        for r in requests
    ]
    for name, latest in take_turns(lanes, lambda by: sum(len(s.token_ids) for s in by.values())):
        for index, step in latest.items():
            runs[index][name].steps.append(step)
            if places:
                runs[index][name].sharing.append(len(latest))
            if all(run.steps and run.steps[-1].finish_reason for run in runs[index].values()):
                yield index, runs[index]


def weigh(requests: Sequence[Request], method: Method, lanes: int) -> tuple[int, int]:
    """Returns the method's peak memory on these requests, and the process's private memory."""
    pair = requests[0].pair
    private, models = 0, [pair.target]
    weights = sum(model.weight_bytes for model in pair.footprints()[: 2 if method.model else 1])
    if isinstance(pair.draft, Draft) and method.model:
        models.append(pair.draft.model)

    def run() -> None:
        nonlocal private
        for latest in Session(requests, method, places=len(requests)).rounds():
            if any(step.finish_reason for step in latest.values()):  # Its caches are still held.
                private = max(private, psutil.Process().memory_full_info().uss)

    # A GPU model keeps the caches of the `lanes` that ran before. Taking them makes this run
    # allocate its own.
    _taken = [model.runner(lanes, 1) for model in models]
    growth = devices.memory_growth(run, pair.plan.device)
    return weights + growth, private
