"""What this machine would do with each pair, and a rehearsal of one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import transformers

from ..errors import SpecdecError
from ..events import Report
from ..loaded_pair import LoadedPair, plan_pair
from ..pairs import Pair
from ..request import Request
from ..runners import devices, placement
from ..runners.model import ModelInfo
from ..runners.source import Source
from ..settings import LoadOptions, Settings
from . import machine
from .prompt_sets import read_prompts
from .race import Race

FORMAT_VERSION = 1
_TRIAL_TOKENS = 32
_STAND_IN = {
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 1024,
}


def survey(pairs: Mapping[str, Pair], report: Report) -> dict[str, Any]:
    """Fetches nothing but configs. docs/api.md describes the result."""
    checked: dict[tuple[str, str], ModelInfo] = {}

    def after_self_check(info: ModelInfo) -> ModelInfo:
        if info.runner != "fused" or not devices.is_cuda(info.device):
            return info
        if (info.device, info.dtype) not in checked:
            checked[info.device, info.dtype] = _check_stand_in(info, report)
        return replace(checked[info.device, info.dtype], name=info.name)

    about, rows = _about(), []
    for index, (name, pair) in enumerate(pairs.items()):
        report(f"Looking at {name}", index / len(pairs))
        plans, fits, problem = _plan(pair, report)
        try:
            plans = [(source, after_self_check(info)) for source, info in plans]
        except SpecdecError as error:
            problem = problem or f"The self-check could not run. {error}"
        models = [_model(source, info) | _running(info) for source, info in plans]
        rows.append({"name": name, "fits": fits, "problem": problem, "models": models})
    return about | {"pairs": rows, "races": []}


def rehearse(name: str, pair: Pair, settings: Settings, report: Report) -> dict[str, Any]:
    """Download, load and check a pair, and race it both greedily and sampling."""
    about, plans = _about(), plan_pair(pair.target, pair.draft, pair, report)
    loaded = pair.load(report)
    models = [
        _model(source, info) | _running(footprint.info) | {"downloaded": True}
        for (source, info), footprint in zip(plans, loaded.footprints(), strict=True)
    ]
    row = {"name": name, "fits": True, "problem": None, "models": models}
    short = {"max_new_tokens": min(settings.max_new_tokens, _TRIAL_TOKENS), "verifier": "coupled"}
    races = [
        _race(loaded, settings.model_copy(update=short | {"temperature": temperature}), report)
        for temperature in (0.0, settings.temperature or 0.7)
    ]
    return about | {"pairs": [row], "races": races}


def _about() -> dict[str, Any]:
    return {
        "version": FORMAT_VERSION,
        "hardware": machine.hardware(),
        "versions": machine.versions(),
    }


def _plan(pair: Pair, report: Report) -> tuple[list[placement.Plan], bool | None, str | None]:
    """The plans, whether they fit if that is known, and what stands in the way."""
    plans: list[placement.Plan] = []
    try:
        plans = plan_pair(pair.target, pair.draft, pair, report, glance=True, must_fit=False)
        placement.check_memory(plans)
    except SpecdecError as error:
        return plans, False if plans else None, str(error)
    return plans, True, None


def _model(source: Source, info: ModelInfo) -> dict[str, Any]:
    needs = placement.need(source, info)
    return {"name": info.name, "downloaded": source.has_weights(), "needs_bytes": needs}


def _running(info: ModelInfo) -> dict[str, Any]:
    names = "runner", "reason", "device", "dtype", "quantize", "left_out"
    return {name: getattr(info, name) for name in names}


def _check_stand_in(info: ModelInfo, report: Report) -> ModelInfo:
    """The self-check needs weights, so a small random model takes it for those not loaded."""
    module = transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**_STAND_IN))
    options = LoadOptions.parse({"device": info.device, "dtype": info.dtype})
    return LoadedPair.load(module, None, None, options, report).info


def _race(pair: LoadedPair, settings: Settings, report: Report) -> dict[str, Any]:
    race = Race(Request(pair, read_prompts()[0].prompt, settings))
    for _ in race.run(report):
        report(f"Racing at temperature {settings.temperature:g}", None)
    outcome = race.outcome()
    return {
        "temperature": settings.temperature,
        "tokens_per_second": outcome.speculative.tokens_per_second,
        "baseline_tokens_per_second": outcome.baseline.tokens_per_second,
        "same_text": outcome.same_text,
        "why_different": outcome.why_different,
        "passed": outcome.same_text or not pair.info.repeatable,
    }
