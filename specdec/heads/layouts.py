"""Each maker's way to describe a head, read into a spec.

Makers count taps from the first layer's output, except speculators, which counts from the
embedding. A refusal here is worded to follow the head's name.
"""

from collections.abc import Callable, Mapping
from typing import Any

from ..errors import SpecdecError
from .configs import (
    BlockKeys,
    EagleKeys,
    LayerKeys,
    SpeculatorsBlockKeys,
    parse,
    refuse_options,
    section,
    unknown_option,
)
from .specs import BlockSpec, EagleSpec

Config = Mapping[str, Any]
# It takes the head's name, its config and the target's number of layers.
Reader = Callable[[str, Config, int], BlockSpec | EagleSpec]


def z_lab(name: str, config: Config, target_layers: int) -> BlockSpec:
    """SpecForge writes DFlash in this layout too."""
    stated = {**config, **section(config, "dflash_config")}
    refuse_options(stated, ["markov_rank", "projector_type", "sample_from_anchor"])
    return _flat_block(name, "z-lab", {"block_size": 16, **config}, target_layers, first_slot=1)


def specforge_block(name: str, config: Config, target_layers: int) -> BlockSpec:
    return _flat_block(name, "SpecForge", config, target_layers)


def deepspec_block(name: str, config: Config, target_layers: int) -> BlockSpec:
    return _flat_block(name, "DeepSpec", config, target_layers)


def liquid(name: str, config: Config, target_layers: int) -> BlockSpec:
    return _flat_block(
        name, "Liquid", {"confidence_head_with_markov": True, **config}, target_layers
    )


def speculators_block(name: str, config: Config, target_layers: int) -> BlockSpec:
    defaults: dict[str, Any] = {"block_size": 8}
    if config["speculators_model_type"] == "dspark":
        heads = ["enable_confidence_head", "confidence_head_with_markov"]
        defaults |= {"markov_rank": 256, **dict.fromkeys(heads, True)}
    keys = parse(SpeculatorsBlockKeys, defaults, config)
    shape = parse(LayerKeys, section(config, "transformer_layer_config"))
    return _block(
        keys,
        shape,
        first_slot=0 if keys.sample_from_anchor else 1,  # Without the key, vLLM starts at 1 too.
        name=name,
        layout="speculators",
        taps=tuple(keys.aux_hidden_state_layer_ids),
        draft_vocab_size=keys.draft_vocab_size,
        causal=tuple(sliding and not keys.sliding_window_non_causal for sliding in shape.sliding),
        window_from_anchor=True,
    )


def specforge_eagle(name: str, config: Config, target_layers: int) -> EagleSpec:
    """The paper's own heads and AngelSlim's have this layout too."""
    config = {**config, **section(config, "eagle_config", EagleKeys.model_fields)}
    refuse_options(config, ["norm_before_fc", "norm_before_residual"])
    keys = parse(EagleKeys, config)
    # Their code builds one plain Llama layer, whatever else the config says.
    llama = {"model_type": "llama", "num_hidden_layers": 1, "layer_types": ["full_attention"]}
    shape = parse(LayerKeys, config, llama, {"attention_bias": False})
    ids = keys.eagle_aux_hidden_state_layer_ids
    return _eagle(
        keys,
        shape,
        name=name,
        layout="SpecForge",
        taps=_after(ids) if ids else _usual_taps(target_layers),
        layers=shape.layers(head_norms=False),
        norm_each_tap=keys.fc_norm,
        normed_logits=keys.norm_output is not False,
    )


def deepspec_eagle(name: str, config: Config, target_layers: int) -> EagleSpec:
    keys, shape = parse(EagleKeys, config), parse(LayerKeys, config)
    refuse_options(config, ["fc_norm", "norm_before_fc", "norm_before_residual", "norm_output"])
    if not keys.target_layer_ids:
        raise SpecdecError("has no target_layer_ids in its config.")
    if shape.num_hidden_layers != 1:  # DeepSpec itself drafts with no other.
        raise unknown_option("num_hidden_layers", shape.num_hidden_layers)
    return _eagle(
        keys,
        shape,
        name=name,
        layout="DeepSpec",
        taps=_after(keys.target_layer_ids),
        layers=shape.layers(),
        own_output=(keys.draft_vocab_size or shape.vocab_size) != shape.vocab_size,
    )


def speculators_eagle(name: str, config: Config, target_layers: int) -> EagleSpec:
    keys = parse(EagleKeys, {"draft_vocab_size": 32000}, config)
    shape = parse(LayerKeys, section(config, "transformer_layer_config"))
    if shape.model_type not in ("llama", "qwen3"):
        raise unknown_option("model_type", shape.model_type)
    llama = shape.model_type == "llama"
    return _eagle(
        keys,
        shape,
        name=name,
        layout="speculators",
        taps=tuple(keys.eagle_aux_hidden_state_layer_ids or _usual_taps(target_layers)),
        layers=shape.layers(head_norms=not llama, mlp_bias=llama and shape.mlp_bias),
        norm_joined_taps=keys.norm_before_fc,
        norm_each_tap=keys.fc_norm,
        normed_residual=keys.norm_before_residual,
        normed_feedback=bool(keys.norm_output),
    )


BY_ARCHITECTURE: dict[str, Reader] = {
    "DFlashDraftModel": z_lab,
    "DSparkDraftModel": specforge_block,
    "Qwen3DSparkModel": deepspec_block,
    "Lfm2DSparkDraftModel": liquid,
    "LlamaForCausalLMEagle3": specforge_eagle,
    "Eagle3LlamaForCausalLM": specforge_eagle,
    "LlamaForCausalLM": specforge_eagle,  # The paper's heads are known by their draft_vocab_size.
    "Qwen3Eagle3Model": deepspec_eagle,
    "Eagle3DraftModel": deepspec_eagle,
}
BY_SPECULATORS_TYPE: dict[str, Reader] = {
    "dflash": speculators_block,
    "dspark": speculators_block,
    "eagle3": speculators_eagle,
}


def _flat_block(
    name: str, layout: str, config: Config, target_layers: int, first_slot: int = 0
) -> BlockSpec:
    keys = parse(BlockKeys, config, section(config, "dflash_config", BlockKeys.model_fields))
    shape = parse(LayerKeys, config, {"model_type": "qwen3"})
    if config.get("draft_vocab_size") not in (None, shape.vocab_size):
        raise unknown_option("draft_vocab_size", config["draft_vocab_size"])
    ids = keys.target_layer_ids or _spread(shape.num_hidden_layers, target_layers)
    if keys.sample_from_anchor is not None:  # SGLang lets it overrule the layout's usual slot.
        first_slot = 0 if keys.sample_from_anchor else 1
    causal = [sliding if keys.is_causal is None else keys.is_causal for sliding in shape.sliding]
    return _block(
        keys,
        shape,
        first_slot,
        name=name,
        layout=layout,
        taps=_after(ids),
        draft_vocab_size=shape.vocab_size,
        causal=tuple(causal),
        embedding_scale=keys.input_embedding_scale,
        logit_scale=keys.output_multiplier,
        logit_cap=max(keys.final_logit_softcapping, 0) or None,
    )


def _block(keys: BlockKeys, shape: LayerKeys, first_slot: int, **rest: Any) -> BlockSpec:
    if keys.block_size <= first_slot:
        raise unknown_option("block_size", keys.block_size)
    if keys.mask_token_id >= shape.vocab_size:
        raise unknown_option("mask_token_id", keys.mask_token_id)
    confidence = keys.enable_confidence_head
    confidence = keys.confidence_head_alpha > 0 if confidence is None else confidence
    return BlockSpec(
        kind="dspark" if keys.markov_rank or confidence else "dflash",
        block=keys.block_size - first_slot,
        has_confidence=confidence,
        layers=shape.layers(),
        context=shape.context,
        vocab_size=shape.vocab_size,
        tap_width=shape.hidden_size,
        target_layers=keys.num_target_layers,
        slots=keys.block_size,
        mask_token=keys.mask_token_id,
        markov_rank=keys.markov_rank,
        markov_type=keys.markov_head_type,
        confidence_with_markov=bool(keys.confidence_head_with_markov and keys.markov_rank),
        **rest,
    )


def _eagle(keys: EagleKeys, shape: LayerKeys, **rest: Any) -> EagleSpec:
    tap_width = keys.target_hidden_size or shape.hidden_size
    return EagleSpec(
        kind="eagle3",
        block=None,
        has_confidence=False,
        context=shape.context,
        vocab_size=shape.vocab_size,
        draft_vocab_size=keys.draft_vocab_size or shape.vocab_size,
        tap_width=tap_width,
        target_layers=keys.num_target_layers,
        # Any other embedding in the files is a frozen copy of the target's.
        own_embedding=keys.embed_requires_grad or tap_width != shape.hidden_size,
        **rest,
    )


def _after(layer_ids: list[int]) -> tuple[int, ...]:
    return tuple(layer + 1 for layer in layer_ids)


def _usual_taps(target_layers: int) -> tuple[int, ...]:
    return 2, target_layers // 2, target_layers - 3


def _spread(count: int, target_layers: int) -> list[int]:
    """Without ids, a block head reads one layer for each of its own, evenly from 1 to N - 3."""
    if count == 1:
        return [target_layers // 2]
    return [round(1 + i * (target_layers - 4) / (count - 1)) for i in range(count)]
