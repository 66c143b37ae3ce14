"""Finds what this machine would do with each pair, and fetches nothing but configs to do so."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...backends import devices, machine
from ...errors import SpecdecError
from ...events import Report
from ...loading.pairs import Pair
from ...loading.placement import PlannedModel, check_memory
from ...loading.planning import plan_pair
from . import checks

FORMAT_VERSION = 1  # docs/doctor.md describes this JSON.


def begin() -> dict[str, Any]:
    """Returns findings that describe the machine, and nothing else yet."""
    return {
        "version": FORMAT_VERSION,
        "hardware": machine.hardware(),
        "versions": machine.versions(),
        "pairs": [],
        "default": None,
        "races": [],
        "contest": None,
        "checks": [],
        "costs": [],
    }


def of_pairs(pairs: Mapping[str, Pair], report: Report) -> list[dict[str, Any]]:
    self_check = functools.cache(functools.partial(checks.self_check, report=report))

    def after_self_check(model: PlannedModel) -> PlannedModel:
        """A self-check needs weights, so a small random model takes it in the pair's place."""
        if not devices.backend_for(model.plan).has_self_check:
            return model
        checked, _ = self_check(model.plan.device, model.plan.dtype)
        return model._replace(plan=replace(checked, name=model.plan.name))

    rows = []
    for index, (name, pair) in enumerate(pairs.items()):
        report(f"Looking at {name}", index / len(pairs))
        models, problem = [], None
        try:
            models = plan_pair(pair.target, pair.draft, pair, report, glance=True, must_fit=False)
            check_memory(models)
        except SpecdecError as error:
            problem = str(error)
        fits = not problem if models else None
        try:
            models = list(map(after_self_check, models))
        except SpecdecError as error:
            problem = problem or f"The self-check could not run. {error}"
        described = list(map(describe, models))
        rows.append({"name": name, "fits": fits, "problem": problem, "models": described})
    return rows


def describe(planned: PlannedModel) -> dict[str, Any]:
    source, data = planned.source, planned.plan.as_data()
    return {
        "name": data["name"],
        "architecture": source.architecture,
        "parameters": source.parameters,
        "downloaded": source.has_weights(),
        "needs_bytes": planned.needs_bytes,
        **{k: data[k] for k in ("runner", "reason", "device", "dtype", "quantize", "left_out")},
    }
