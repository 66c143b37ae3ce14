"""Our own methods: together for their times, and each alone for its memory."""

from collections.abc import Mapping

from ...events import Step
from ...methods import Method
from ...request import Request
from . import memory


def interleave(request: Request, methods: Mapping[str, Method]) -> dict[str, list[Step]]:
    """The lane that has written least goes next, so that a busy moment slows all alike."""
    lanes = dict(zip(methods, request.lanes(list(methods.values())), strict=True))
    steps: dict[str, list[Step]] = {name: [] for name in lanes}
    written = dict.fromkeys(lanes, 0)
    while written:
        name = min(written, key=written.__getitem__)
        step = next(lanes[name])
        steps[name].append(step)
        written[name] += len(step.token_ids)
        if step.finish_reason:
            del written[name]
    return steps


def weigh(request: Request, method: Method, lanes: int) -> tuple[int, int]:
    """Its peak memory, and the process's private memory at its end. So many lanes ran before."""
    pair, private = request.pair, 0
    models = [pair.target]
    if pair.draft and method.name not in ("baseline", "lookup"):
        models.append(pair.draft.model)

    def run() -> None:
        nonlocal private
        for step in request.lanes([method])[0]:
            if step.finish_reason:  # its caches are still held
                private = memory.private_bytes()

    # A GPU model keeps finished lanes' caches for reuse. With those taken, this lane makes its own.
    _taken = [model.runner(lanes, 1) for model in models]
    growth = memory.growth(run, pair.info.device)
    return sum(model.memory_bytes for model in models) + growth, private
