"""Knows a head by its config.json, and refuses what cannot draft for a target.

The config is plain data here. No class is looked up by a name in it, so no repository's code runs.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..errors import SpecdecError, prefixed
from .configs import LayerKeys, parse, refuse_options, section, unknown_option
from .layouts import BY_ARCHITECTURE, BY_SPECULATORS_TYPE, Reader
from .protocol import HeadSpec
from .specs import Experts, MtpSpec

_MARKS = (
    "speculators_model_type",
    "dflash_config",
    "eagle_config",
    "draft_vocab_size",
    "medusa_num_heads",
)
_HEAD_NAMES = re.compile("DFlash|DSpark|Eagle|EAGLE|Medusa|Speculator|DraftModel|Assistant")
# These belong to relatives that keep a known head's name, or change how its weights are stored.
_UNKNOWN = ("conv_kernel_size", "selector_rank", "parallel_drafting", "quantization_config")
_WITH_MTP = ("qwen3_5_text", "qwen3_5_moe_text")


def is_head(config: Mapping[str, Any]) -> bool:
    """Says whether this is the config of any kind of head, even one that will be refused."""
    named = _HEAD_NAMES.search(_architecture(config))
    return bool(named) or any(config.get(key) for key in _MARKS)


def head_spec(name: str, config: Mapping[str, Any], target: Any, target_name: str) -> HeadSpec:
    """`target` is transformers' config of the model that the head is to draft for."""
    target = target.get_text_config()
    with prefixed(name):
        read = _reader(config)
        refuse_options(config, _UNKNOWN)
        spec = read(name, config, getattr(target, "num_hidden_layers", 0))
        if spec.draft_vocab_size > spec.vocab_size:
            raise unknown_option("draft_vocab_size", spec.draft_vocab_size)
        verifier = section(section(config, "speculators_config"), "verifier")
    stated = verifier.get("name_or_path") or config.get("target_model_name_or_path")
    spec = replace(spec, trained_for=f"{stated!s:.200}" if stated else None)
    if misfit := _misfit(spec, target):
        raise SpecdecError(
            f"{name} is a head ({spec.title}) for {spec.trained_for or 'another target'}, and "
            f"cannot draft for {target_name}: {misfit}. Pick a head that was trained for it."
        )
    return spec


def mtp_spec(target: Any, target_name: str) -> HeadSpec:
    """Describes the head that is stored among the target's own weights."""
    config = target.get_text_config().to_dict()
    count = config.get("mtp_num_hidden_layers")
    if config["model_type"] not in _WITH_MTP:
        raise SpecdecError(
            f"{target_name} ({config['model_type']}) has no MTP head that specdec can run. "
            "It knows the one in Qwen3.5."
        )
    if not count:
        raise SpecdecError(f"{target_name} has no MTP head: its config counts no MTP layers.")
    with prefixed(target_name):
        if count != 1:
            raise unknown_option("mtp_num_hidden_layers", count)
        layer: dict[str, Any] = {"num_hidden_layers": 1, "layer_types": ["full_attention"]}
        experts = None
        if many := config.get("num_experts"):
            experts = Experts(many, config["num_experts_per_tok"], config["moe_intermediate_size"])
            layer["intermediate_size"] = config["shared_expert_intermediate_size"]
        shape = parse(LayerKeys, config, layer)
        return MtpSpec(
            name="mtp",
            kind="mtp",
            layout="Qwen3.5",
            taps=(config["num_hidden_layers"],),
            block=None,
            has_confidence=False,
            layers=shape.layers(partial_rope=True, gated=True, norm_offset=1.0, experts=experts),
            context=shape.context,
            vocab_size=shape.vocab_size,
            draft_vocab_size=shape.vocab_size,
            tap_width=shape.hidden_size,
            trained_for=target_name,
        )


def _architecture(config: Mapping[str, Any]) -> str:
    listed = config.get("architectures")
    return str(listed[0]) if listed and isinstance(listed, list) else ""


def _reader(config: Mapping[str, Any]) -> Reader:
    if kind := config.get("speculators_model_type"):
        read, layout = BY_SPECULATORS_TYPE.get(str(kind)), f"speculators' {kind}"
    else:
        layout = _architecture(config)
        read = BY_ARCHITECTURE.get(layout)
    if read is None:
        raise SpecdecError(
            f"is a head in a layout that specdec does not know ({layout or 'unnamed':.60}). "
            "It runs DFlash, DSpark and EAGLE-3 heads, in the layouts of docs/heads.md."
        )
    return read


def _misfit(spec: HeadSpec, target: Any) -> str | None:
    """Only sizes can tell targets apart, since a copy of the right one may have any name."""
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
