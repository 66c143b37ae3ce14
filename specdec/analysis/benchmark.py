"""Races a set of prompts, and sets the figures beside what the machine allows."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import psutil

from ..errors import SpecdecError
from ..events import Report, Stats, Step
from ..loaded_pair import LoadedPair
from ..request import Request
from ..settings import Settings
from . import machine
from .prompt_sets import Task
from .race import Outcome, Race

FORMAT_VERSION = 1


def benchmark(
    pair: LoadedPair, tasks: Sequence[Task], settings: Settings, report: Report
) -> dict[str, Any]:
    """The result, as JSON data. docs/performance.md describes it."""
    requests = [_request(pair, task, settings) for task in tasks]
    requests[0].prepare(requests[0].method, report)  # timing the machine is a part of getting ready
    ready_seconds = time.time() - psutil.Process().create_time()

    rows, bandwidths, memory = [], [], 0
    speculative: list[Step] = []
    baseline: list[Step] = []
    for index, (task, request) in enumerate(zip(tasks, requests, strict=True)):
        report(f"Racing prompt {index + 1} of {len(tasks)}", index / len(tasks))
        race = Race(request)
        for _, step in race.run(by_tokens=True):
            if step.finish_reason:  # both caches are still held
                memory = max(memory, psutil.Process().memory_full_info().uss)
        for steps, result in zip((speculative, baseline), race.results(), strict=True):
            steps += result.steps
        about = {"task": task.name, "prompt_tokens": len(request.prompt), "seed": step.seed}
        rows.append(about | asdict(race.outcome()))
        if pair.info.runner == "fused":
            bandwidths.append(machine.bandwidth(pair.info.device))

    same = all(row["same_text"] for row in rows)
    overall = Outcome.of(Stats.of(speculative), Stats.of(baseline), same, None)
    return {
        "version": FORMAT_VERSION,
        "machine": _machine(),
        "models": pair.describe(),
        "settings": settings.model_dump(),
        "prompts": rows,
        "overall": asdict(overall),
        "weight_bytes_per_second": pair.target.weight_bytes * overall.baseline.tokens_per_second,
        "memory_bytes_per_second": statistics.median(bandwidths) if bandwidths else None,
        "private_bytes": memory,
        "ready_seconds": ready_seconds,
    }


def _request(pair: LoadedPair, task: Task, settings: Settings) -> Request:
    try:
        return Request(pair, task.prompt, settings)
    except SpecdecError as error:
        raise SpecdecError(f"{task.name}: {error}") from None


def _machine() -> dict[str, Any]:
    hardware = machine.hardware()
    return {
        "platform": hardware["platform"],
        "threads": hardware["threads"],
        "gpu": next((gpu["name"] for gpu in hardware["gpus"]), None),
        **machine.versions(),
    }
