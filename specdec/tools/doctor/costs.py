"""Measures what passes cost on a device. The size of a draft is chosen from such figures."""

from typing import Any

import psutil

from ...backends import machine
from ...backends.model import Model
from ...core.tree import Tree
from ...drafters.planner.costs import least_time
from ...errors import quoted
from ...events import Report
from ...loading.draft import Draft
from ...loading.head_draft import HeadDraft
from ...loading.loaded_pair import LoadedPair
from ...settings import LoadOptions
from . import stand_ins

# The planner times fewer sizes and smooths them, but on an unknown machine the bumps matter.
_ROWS = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32


def of_pair(pair: LoadedPair, models: str, report: Report) -> dict[str, Any]:
    report(f"Timing passes on {pair.plan.location}", None)
    process = psutil.Process()
    psutil.cpu_percent(), process.cpu_percent()  # Each counts from its last call.
    passes = _time(pair.target, [rows for rows in _ROWS if rows <= pair.target.context])
    step = _draft_step(pair.draft) if pair.draft else None
    others = psutil.cpu_percent() - process.cpu_percent() / (psutil.cpu_count() or 1)
    return {
        "device": pair.plan.location,
        "models": models,
        "problem": None,
        "passes": [{"tokens": rows, "seconds": seconds} for rows, seconds in passes.items()],
        "draft_step_seconds": step,
        "others_load": max(0.0, others / 100),
        "weight_bytes": pair.target.weight_bytes,
        "bandwidth": machine.bandwidth(pair.plan.device),
    }


def of_stand_ins(device: str, report: Report) -> dict[str, Any]:
    report(f"Making models with random weights, to time {device}", None)
    try:
        target, draft = stand_ins.pair(device)
        pair = LoadedPair.load(target, draft, None, LoadOptions(device=device), report)
        del target, draft  # The CPU's kernels have their own copies.
        return of_pair(pair, stand_ins.SHAPES, report)
    except Exception as error:  # A report is wanted most from a machine where this fails.
        return {"device": device, "models": stand_ins.SHAPES, "problem": quoted(error)}


def _draft_step(draft: Draft | HeadDraft) -> float:
    """A head's first step of a round includes its whole block, if it drafts one."""
    return draft.seconds().first if isinstance(draft, HeadDraft) else _time(draft.model, [1])[1]


def _time(model: Model, sizes: list[int]) -> dict[int, float]:
    runner = model.runner(1, max(sizes))
    return {rows: least_time(runner, Tree.chain([0] * rows)) for rows in sizes}
