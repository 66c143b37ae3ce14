"""Checks with a small random model that a device computes rightly."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ...backends import devices
from ...backends.model import Model
from ...backends.plan import ModelPlan
from ...core.tree import Tree
from ...errors import quoted
from ...events import Report
from ...loading.draft import Draft
from ...loading.loaded_pair import LoadedPair
from ...settings import LoadOptions
from . import stand_ins

_TEXT, _ROWS = 40, 33  # The widest pass that a round can need has 32 rows.
# These are relative errors. Rounding gives at most half of them, and a wrong index about 1.
_ALLOWED = {"float32": 1e-4, "bfloat16": 0.04, "int8": 0.08, "int4": 0.5}


def run(device: str, report: Report) -> list[dict[str, Any]]:
    report(f"Checking {device}", None)
    results: list[tuple[str, bool, str]] = []  # Each says what was checked, if it passed, and why.
    try:
        if (backend := devices.backend_of(device)).has_self_check:
            plan, passed = self_check(device, backend.half_dtype(device), report)
            seen = " ".join([f"{plan.runner} runner ({plan.reason}).", *plan.left_out])
            results.append((f"{plan.dtype}, the self-check", passed, seen))
        else:
            results += _against_transformers(device, report)
    except Exception as error:  # It may be a compiler's, a driver's or torch's.
        results.append(("a small model runs", False, quoted(error)))
    return [
        {"device": device, "check": what, "passed": passed, "seen": seen}
        for what, passed, seen in results
    ]


def self_check(device: str, dtype: str, report: Report) -> tuple[ModelPlan, bool]:
    """Returns a small model's plan after its back end's self-check, and whether all passed."""
    options = LoadOptions.parse({"device": device, "dtype": dtype})
    placed = LoadedPair.place(stand_ins.small(), None, None, options, report)
    checked = placed.set_up(report).plan
    return checked, checked == placed.plan


def _against_transformers(device: str, report: Report) -> Iterator[tuple[str, bool, str]]:
    """Compares the logits in each precision with transformers' own, in float32 on the CPU."""
    module = stand_ins.small()
    tokens = np.random.default_rng(0).integers(module.config.vocab_size, size=_TEXT + _ROWS)
    with torch.inference_mode():
        expected = module(torch.from_numpy(tokens)[None]).logits[0, _TEXT:].numpy()

    def load(draft: Any = None, **options: str) -> LoadedPair:
        parsed = LoadOptions.parse({"device": device, **options})
        return LoadedPair.load(module, draft, None, parsed, report)

    pairs = [load(dtype="float32"), load(module, dtype="bfloat16")]
    draft = pairs[-1].draft
    assert isinstance(draft, Draft)
    if draft.plan.quantization:  # This device's kernels can round.
        pairs.append(load(quantize="4bit"))
    models = {draft.plan.precision: (draft.model, draft.plan)}
    models |= {pair.plan.precision: (pair.target, pair.plan) for pair in pairs}
    for weights, (model, plan) in sorted(models.items()):
        logits = _logits(model, tokens.tolist(), _ROWS)
        errors = np.linalg.norm(logits - expected, axis=1) / np.linalg.norm(expected, axis=1)
        what, error, allowed = f"{weights}, {plan.runner} runner", errors.max(), _ALLOWED[weights]
        seen = f"off by {error:.1e}; {allowed:g} is allowed"
        yield f"{what}, transformers' logits", bool(error <= allowed), seen
        if plan.fixed_order:
            passes = {rows: _logits(model, tokens.tolist(), rows) for rows in range(1, _ROWS)}
            odd = [str(rows) for rows, own in passes.items() if not np.array_equal(own, logits)]
            seen = f"others in passes of {', '.join(odd)}" if odd else f"1 to {_ROWS} rows"
            yield f"{what}, the same bits in any pass", not odd, seen


def _logits(model: Model, tokens: list[int], rows: int) -> np.ndarray:
    """Returns the logits of the tokens after the text, read in passes of `rows`."""
    runner, parts = model.runner(1, len(tokens)), []
    runner.prefill({0: tokens[:_TEXT]})
    for start in range(_TEXT, len(tokens), rows):
        chain = Tree.chain(tokens[start : start + rows])
        parts.append(np.array(runner.extend({0: chain})[0]))
        runner.commit({0: range(len(chain))})
    return np.concatenate(parts)
