"""Packs a Llama-family checkpoint for the kernels, one tensor at a time."""

from collections.abc import Callable

import numpy as np
import torch

from ...errors import SpecdecError
from .. import llama_family
from ..model import Weights
from .calibration import usual_inputs
from .kernels import packing
from .kernels.forward import Network

_EMBEDDING, _HEAD = "model.embed_tokens.weight", "lm_head.weight"
_CALIBRATING = 0.25  # Calibrating takes about this share of the time to quantise.


def pack(weights: Weights, dtype: torch.dtype, on_progress: Callable[[float], None]) -> Network:
    """Names, shapes and RoPE come from transformers' own weightless model of the config."""
    config, shapes = weights.config, {n: t.shape for n, t in weights.skeleton.state_dict().items()}
    tensors, layers = weights.tensors(), config.num_hidden_layers
    # A base model is saved without the prefix, and tied weights under either of their names.
    tensors = {name if name in shapes else f"model.{name}": get for name, get in tensors.items()}
    if config.tie_word_embeddings and _HEAD in tensors:
        tensors.setdefault(_EMBEDDING, tensors[_HEAD])
    packed, parameters = 0, weights.skeleton.num_parameters()

    def read(name: str) -> torch.Tensor:
        tensor = tensors[name]() if name in tensors else None
        if tensor is None or tensor.shape != shapes[name]:
            raise SpecdecError(
                f"The weights of {weights.name} do not fit its config: {name} is missing or has "
                "the wrong shape. Download or save the model again."
            )
        return tensor

    def vectors(*names: str) -> np.ndarray:
        return np.array([read(name).float().numpy() for name in names], np.float32)

    def each_layer(name: str) -> list[str]:
        return [f"model.layers.{layer}.{name}" for layer in range(layers)]

    is_quantised = not dtype.is_floating_point
    usual, begun = {}, _CALIBRATING if is_quantised else 0
    if is_quantised:
        usual = usual_inputs(weights.skeleton, read, lambda done: on_progress(begun * done))

    def matrices(*stacked: list[str], dtype: torch.dtype = dtype) -> packing.Matrices:
        """Packs several linear maps of one input as a single map with all their outputs."""
        nonlocal packed
        outputs = sum(shapes[f"{names[0]}.weight"][0] for names in stacked)
        inputs = shapes[f"{stacked[0][0]}.weight"][1]
        result = packing.allocate(len(stacked[0]), outputs, inputs, dtype)
        for layer, names in enumerate(zip(*stacked, strict=True)):
            parts = [read(f"{name}.weight") for name in names]
            packing.fill(result, layer, *parts, usual=usual.get(names[0]))
            if f"{names[0]}.bias" in shapes:
                biases = torch.cat([read(f"{name}.bias") for name in names])
                result.bias[layer, :outputs] = biases.float().numpy()
            packed += outputs * inputs
            on_progress(begun + (1 - begun) * min(1.0, packed / parameters))
        return result

    if _HEAD in tensors:
        tied = torch.equal(read(_HEAD), read(_EMBEDDING))
    else:
        tied = config.tie_word_embeddings
    # The tables keep 8 bits, since their errors reach the logits at once.
    of_tables = torch.int8 if is_quantised else dtype
    if tied and usual:
        usual["model.embed_tokens"] = usual["lm_head"]
    embedding = matrices(["model.embed_tokens"], dtype=of_tables)
    rope = type(weights.skeleton.model.rotary_emb)(config)
    head_norms = np.empty((0, 2, 0), np.float32)
    if "model.layers.0.self_attn.q_norm.weight" in shapes:
        pair = [vectors(*each_layer(f"self_attn.{kind}_norm.weight")) for kind in "qk"]
        head_norms = np.stack(pair, axis=1)
    return Network(
        attention_norm=vectors(*each_layer("input_layernorm.weight")),
        qkv=matrices(*(each_layer(f"self_attn.{kind}_proj") for kind in "qkv")),
        head_norms=head_norms,
        output=matrices(each_layer("self_attn.o_proj")),
        mlp_norm=vectors(*each_layer("post_attention_layernorm.weight")),
        gate_up=matrices(each_layer("mlp.gate_proj"), each_layer("mlp.up_proj")),
        down=matrices(each_layer("mlp.down_proj")),
        final_norm=vectors("model.norm.weight")[0],
        embedding=embedding,
        head=embedding if tied else matrices(["lm_head"], dtype=of_tables),
        windows=np.array(llama_family.windows(config), np.int64),
        rotates=np.array(llama_family.rotates(config)),
        frequencies=rope.inv_freq.float().numpy(),
        rope_gain=float(rope.attention_scaling),
        epsilon=float(config.rms_norm_eps),
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads,
        intermediate=config.intermediate_size,
    )
