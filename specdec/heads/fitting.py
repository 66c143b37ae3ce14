"""Decides from configs and names whether a head was trained for a target.

A copy, a mirror or a fine-tune of the right target may have any name, and the head may serve it
well. So another name alone only raises a doubt.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from ..errors import SpecdecError
from .configs import section
from .protocol import HeadSpec

_HUB_ID = re.compile(r"(\w[\w.-]*)/([\w.-]+)(?:@[^/]*)?")
_IN_HUB_CACHE = re.compile(r"models--([^/\\]+?)--([^/\\]+)[/\\]snapshots[/\\]")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


class StatedTarget(NamedTuple):
    """What a head's config says of its target, beyond sizes. Most say nothing."""

    name: str | None
    families: set[str]

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "StatedTarget":
        verifier = section(section(config, "speculators_config"), "verifier")
        name = verifier.get("name_or_path") or config.get("target_model_name_or_path")
        return cls(f"{name!s:.200}" if name else None, _families(verifier.get("architectures")))


def fitted(spec: HeadSpec, stated: StatedTarget, target: Any, target_name: str) -> HeadSpec:
    """Refuses a head that is for another target, and notes a doubt in one that may be."""
    misfit, doubt = _other_sizes(spec, target.get_text_config()), None
    if stated.name and _model(stated.name) != _model(target_name):
        misfit = misfit or _other_family(stated, target) or _other_release(stated.name, target_name)
        doubt = (  # Recordings and visitors get this too, so it names no folders.
            f"The head was trained for {_short(stated.name)}. Unless this target is a copy of "
            "that, fewer of its drafts will be kept."
        )
    if misfit:
        raise SpecdecError(
            f"{spec.name} is a head ({spec.title}) for {stated.name or 'another target'}, and "
            f"cannot draft for {target_name}: {misfit}. Pick a head that was trained for it."
        )
    return replace(spec, trained_for=stated.name, doubt=doubt)


def _other_sizes(spec: HeadSpec, target: Any) -> str | None:
    layers = getattr(target, "num_hidden_layers", 0)
    sizes = {
        "a hidden size of {:,}": (spec.tap_width, getattr(target, "hidden_size", 0)),
        "a vocabulary of {:,}": (spec.vocab_size, target.vocab_size),
        "{:,} layers": (spec.target_layers or layers, layers),
    }
    for words, (needed, found) in sizes.items():
        if needed != found:
            return f"it needs a target with {words.format(needed)}, not {found:,}"
    for tap in spec.taps:
        if not 0 <= tap <= layers:
            return f"it reads hidden state {tap}, and this target has only 0 to {layers}"
    return None


def _other_family(stated: StatedTarget, target: Any) -> str | None:
    found = _families(target.architectures)
    if stated.families and found and stated.families.isdisjoint(found):
        return f"it needs the architecture {min(stated.families):.60}, not {min(found):.60}"
    return None


def _other_release(stated: str, target_name: str) -> str | None:
    """A publisher's fine-tune keeps the numbers in its name, as Qwen3-4B-Instruct-2507 does."""
    theirs, ours = _HUB_ID.fullmatch(stated), _HUB_ID.fullmatch(target_name)
    if not (theirs and ours) or theirs[1].lower() != ours[1].lower() or os.path.isdir(target_name):
        return None
    fewer, more = sorted((set(_NUMBER.findall(each[2])) for each in (theirs, ours)), key=len)
    if fewer <= more:
        return None
    return "that is another release (to try it anyway, give the target as a folder)"


def _families(architectures: Any) -> set[str]:
    """A multimodal model and its text part differ only after the For in their classes' names."""
    listed = architectures if isinstance(architectures, list) else []
    return {str(name).partition("For")[0] for name in listed}


def _short(name: str) -> str:
    """Returns a hub id or a path without its owner, folders and revision."""
    if found := _IN_HUB_CACHE.search(name) or _HUB_ID.fullmatch(name):
        return found[2]
    return PureWindowsPath(name).name  # It takes either kind of slash.


def _model(name: str) -> str:
    return re.sub("[-_]", "", _short(name)).lower()
