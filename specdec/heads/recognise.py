"""Knows a head by its config.json, and refuses what cannot draft for a target.

The config is plain data here. No class is looked up by a name in it, so no repository's code runs.
"""

import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from ..errors import SpecdecError, prefixed
from .configs import LayerKeys, parse, refuse_options, unknown_option
from .fitting import StatedTarget, fitted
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
_HEAD_IDS = re.compile("dflash|dspark|eagle|medusa|speculator", re.IGNORECASE)
# These belong to relatives that keep a known head's name, or change how its weights are stored.
_UNKNOWN = ("conv_kernel_size", "selector_rank", "parallel_drafting", "quantization_config")
_WITH_MTP = ("qwen3_5_text", "qwen3_5_moe_text")


def is_head(config: Mapping[str, Any]) -> bool:
    """Says whether this is the config of any kind of head, even one that will be refused."""
    named = _HEAD_NAMES.search(_architecture(config))
    return bool(named) or any(config.get(key) for key in _MARKS)


def is_named_as_head(name: str) -> bool:
    """Guesses from a hub id or a path, for a caller that would rather not fetch the config."""
    return bool(_HEAD_IDS.search(PurePath(name).name))


def head_spec(name: str, config: Mapping[str, Any], target: Any, target_name: str) -> HeadSpec:
    """`target` is transformers' config of the model that the head is to draft for."""
    with prefixed(name):
        read = _reader(config)
        refuse_options(config, _UNKNOWN)
        spec = read(name, config, getattr(target.get_text_config(), "num_hidden_layers", 0))
        if spec.draft_vocab_size > spec.vocab_size:
            raise unknown_option("draft_vocab_size", spec.draft_vocab_size)
        stated = StatedTarget.of(config)
    return fitted(spec, stated, target, target_name)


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
