"""The keys of a head's config.json that we read, under their makers' names, with their ranges."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, TypeVar

import pydantic
import transformers
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from ..backends.llama_family import FIXED_ROPE
from ..backends.model import UNLIMITED, context_length
from ..errors import SpecdecError, first_line
from .specs import Layers, Rope

Ids = Annotated[list[int], Field(min_length=1, max_length=256)]
_Keys = TypeVar("_Keys", bound=pydantic.BaseModel)


class LayerKeys(pydantic.BaseModel):
    model_type: str = "qwen3"
    vocab_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: int = Field(ge=1, le=256)
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt | None = None
    head_dim: int | None = Field(None, ge=2, le=4096, multiple_of=2)
    hidden_act: Literal["silu"] = "silu"
    rms_norm_eps: PositiveFloat = 1e-6
    attention_bias: bool = False
    mlp_bias: bool = False
    layer_types: list[Literal["full_attention", "sliding_attention"]] | None = None
    sliding_window: PositiveInt | None = None
    use_sliding_window: bool | None = None
    max_window_layers: int = 28
    max_position_embeddings: PositiveInt = UNLIMITED
    rope_parameters: dict[str, Any] | None = None
    rope_scaling: dict[str, Any] | None = None  # This and the next two are transformers 4's names.
    rope_theta: PositiveFloat = 10000.0
    partial_rotary_factor: float = 1.0
    rope_is_neox_style: bool = True

    @property
    def sliding(self) -> list[bool]:
        count = self.num_hidden_layers
        if self.layer_types is None:
            first = self.max_window_layers if self.use_sliding_window else count
            return [layer >= first for layer in range(count)]
        if len(self.layer_types) != count:
            raise SpecdecError(f"lists {len(self.layer_types)} layer_types for {count} layers.")
        return [kind == "sliding_attention" for kind in self.layer_types]

    @property
    def context(self) -> int:
        return min(context_length(self._rotary_config(2)), UNLIMITED)

    def layers(self, partial_rope: bool = False, **style: Any) -> Layers:
        heads = self.num_attention_heads
        kv_heads = self.num_key_value_heads or heads
        if heads % kv_heads:
            raise SpecdecError(f"has {heads} attention heads, which {kv_heads} cannot share.")
        head_dim = self.head_dim or (
            128 if self.model_type == "qwen3" else self.hidden_size // heads
        )
        share = self._rope.get("partial_rotary_factor", self.partial_rotary_factor)
        if share != 1 and not partial_rope:  # Its makers train one way, and engines serve another.
            raise unknown_option("partial_rotary_factor", share)
        window = None if self.use_sliding_window is False else self.sliding_window
        return Layers(
            width=self.hidden_size,
            intermediate=self.intermediate_size,
            heads=heads,
            kv_heads=kv_heads,
            head_dim=head_dim,
            epsilon=self.rms_norm_eps,
            rope=self._rotation(int(head_dim * share)),
            windows=tuple(window if sliding else None for sliding in self.sliding),
            attention_bias=self.attention_bias,
            **style,
        )

    @property
    def _rope(self) -> dict[str, Any]:
        stated = self.rope_scaling or self.rope_parameters or {}
        if any(isinstance(part, dict) for part in stated.values()):
            raise unknown_option("rope_parameters", "one for each kind of layer")
        kind = stated.get("rope_type", stated.get("type", "default"))
        if kind not in FIXED_ROPE:
            raise unknown_option("rope_type", kind)
        return {"rope_theta": self.rope_theta, **stated, "rope_type": kind}

    def _rotary_config(self, channels: int) -> Any:
        # For text alone, the sections of a multimodal RoPE all have the same position.
        rope = {key: value for key, value in self._rope.items() if not key.startswith("mrope")}
        rope.pop("partial_rotary_factor", None)
        return transformers.LlamaConfig(
            head_dim=channels,
            max_position_embeddings=self.max_position_embeddings,
            rope_parameters=rope,
        )

    def _rotation(self, channels: int) -> Rope:
        rope, adjacent = self._rope, not self.rope_is_neox_style
        try:
            config = self._rotary_config(channels)
            if rope["rope_type"] == "default":
                powers = (-i / channels for i in range(0, channels, 2))
                return Rope(tuple(float(rope["rope_theta"] ** p) for p in powers), 1.0, adjacent)
            frequencies, gain = ROPE_INIT_FUNCTIONS[rope["rope_type"]](config)
        except Exception as error:  # transformers' checks raise many types, some of their own.
            raise SpecdecError(f"has RoPE settings that fail: {first_line(error)}") from None
        return Rope(tuple(frequencies.tolist()), float(gain), adjacent)


class BlockKeys(pydantic.BaseModel):
    block_size: int = Field(ge=1, le=256)
    mask_token_id: NonNegativeInt
    target_layer_ids: Ids | None = None
    num_target_layers: PositiveInt | None = None
    is_causal: bool | None = None
    sample_from_anchor: bool | None = None
    input_embedding_scale: float = 1.0
    output_multiplier: float = 1.0
    final_logit_softcapping: float = 0.0
    markov_rank: NonNegativeInt = 0
    markov_head_type: Literal["vanilla", "gated", "rnn"] = "vanilla"
    enable_confidence_head: bool | None = None
    confidence_head_alpha: float = 0.0  # It weighs the loss, so it implies the head.
    confidence_head_with_markov: bool = False
    projector_type: Literal["dspark"] | None = None
    attention_mode: Literal["gqa", "mha"] | None = None


class SpeculatorsBlockKeys(BlockKeys):
    aux_hidden_state_layer_ids: Ids
    draft_vocab_size: PositiveInt = 32000
    sliding_window_non_causal: bool = False


class EagleKeys(pydantic.BaseModel):
    eagle_aux_hidden_state_layer_ids: Ids | None = None
    target_layer_ids: Ids | None = None
    num_target_layers: PositiveInt | None = None
    draft_vocab_size: PositiveInt | None = None
    target_hidden_size: PositiveInt | None = None
    use_aux_hidden_state: Literal[True] = True
    embed_requires_grad: bool = False
    norm_before_residual: bool = True  # Without the key, this is how vLLM serves a head.
    norm_before_fc: bool = False
    fc_norm: bool = False
    norm_output: bool | None = None  # Its meaning and its default are the layout's.


def parse(keys: type[_Keys], *parts: Mapping[str, Any]) -> _Keys:
    """Later parts override earlier ones, and a null counts as absent."""
    stated = {key: value for part in parts for key, value in part.items() if value is not None}
    try:
        return keys.model_validate(stated)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
    key = str(fault["loc"][0])
    if fault["type"] == "missing":
        raise SpecdecError(f"has no {key} in its config.")
    raise unknown_option(key, fault["input"])


def section(config: Mapping[str, Any], key: str, known: Iterable[str] | None = None) -> Any:
    """Returns a nested part of a config. Any option in it but the `known` must be switched off."""
    part = config.get(key) or {}
    if not isinstance(part, dict):
        raise unknown_option(key, part)
    if known is not None:
        refuse_options(part, part.keys() - set(known))
    return part


def refuse_options(config: Mapping[str, Any], keys: Iterable[str]) -> None:
    for key in sorted(keys):
        if config.get(key):
            raise unknown_option(key, config[key])


def unknown_option(key: str, value: Any) -> SpecdecError:
    return SpecdecError(f"sets {key:.60} to {value!r:.60}, which specdec cannot run.")
