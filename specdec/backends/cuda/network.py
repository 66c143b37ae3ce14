"""Holds a Llama-family model in the form that the operations take, and runs a pass through it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import llama_family
from .kernels.operations import POSITION, LayerKV, Linear, Operations, Rows


class Layer(NamedTuple):
    attention_norm: Tensor
    qkv: Linear
    head_norms: Tensor | None
    output: Linear
    mlp_norm: Tensor
    gate_up: Linear
    down: Linear
    window: int
    rotates: bool


class CudaNetwork:
    """It shares the module's matrices, so the reference runner stays at hand at no cost."""

    def __init__(self, module: Any) -> None:
        config, model = module.config, module.model
        self.embedding: Tensor = model.embed_tokens.weight.detach()
        each = zip(
            model.layers, llama_family.windows(config), llama_family.rotates(config), strict=True
        )
        self.layers = [_layer(layer, config, window, rotates) for layer, window, rotates in each]
        self.final_norm: Tensor = model.norm.weight.detach()
        self.head = _linear(module.lm_head)
        self.epsilon = float(config.rms_norm_eps)
        self._kv_heads: int = config.num_key_value_heads
        self._rope = type(model.rotary_emb)(config)  # The module's own may have been rounded.

    def allocate(self, slots: int) -> Tensor:
        """Returns a cache of keys and then values: [layers, 2, kv_heads, slots, head_dim]."""
        size = 2 * len(self._rope.inv_freq)
        return self.embedding.new_zeros((len(self.layers), 2, self._kv_heads, slots, size))

    def turns(self, positions: int) -> Tensor:
        """Returns RoPE's table, in the form that `Operations.rope` takes."""
        angles = torch.arange(positions)[:, None] * self._rope.inv_freq.float()
        cos, sin = angles.cos(), angles.sin()
        table = torch.stack([cos, cos, -sin, sin], dim=1) * self._rope.attention_scaling
        return table.view(positions, 2, -1).to(self.embedding.device)

    def read(
        self,
        ops: Operations,
        tokens: Tensor,
        layout: Rows,
        cache: Tensor,
        turns: Tensor,
        taps: Sequence[int] = (),
        tapped: Tensor | None = None,
    ) -> Tensor:
        """Adds the tokens to the cache, and returns their last hidden states.

        The states at the taps are written to `tapped`, which is [tokens, taps * width].
        """

        def tap(index: int, states: Tensor) -> Tensor:
            for column, wanted in enumerate(taps):
                if wanted == index and tapped is not None:
                    tapped.chunk(len(taps), 1)[column].copy_(states)
            return states

        residual = self.embedding.index_select(0, tokens).float()
        update = torch.zeros_like(residual)[None]
        turns = turns.index_select(0, layout.table[:, POSITION])
        by_rotates = {True: turns}
        if not all(layer.rotates for layer in self.layers):
            by_rotates[False] = torch.zeros_like(turns)
            by_rotates[False][:, 0].fill_(1)  # A layer without RoPE turns by an angle of zero.
        for index, (layer, both) in enumerate(zip(self.layers, cache, strict=True)):
            own, turns = LayerKV(*both), by_rotates[layer.rotates]
            residual, x = ops.add_norm(residual, update, layer.attention_norm, self.epsilon)
            tap(index, residual)
            qkv = ops.linear(x, layer.qkv)
            queries = ops.rope(qkv, layer.head_norms, self.epsilon, turns, layout, own)
            update = ops.linear(ops.attend(queries, layout, own, layer.window), layer.output)
            residual, x = ops.add_norm(residual, update, layer.mlp_norm, self.epsilon)
            update = ops.linear(ops.gated(x, layer.gate_up), layer.down)
        return tap(len(cache), ops.add_norm(residual, update, self.final_norm, self.epsilon)[1])

    def logits(self, ops: Operations, hidden: Tensor) -> Tensor:
        return ops.linear(hidden, self.head, split=False)[0].float()


def _layer(layer: Any, config: Any, window: int, rotates: bool) -> Layer:
    attention, mlp, head_norms = layer.self_attn, layer.mlp, None
    if hasattr(attention, "q_norm"):
        queries = attention.q_norm.weight.expand(config.num_attention_heads, -1)
        keys = attention.k_norm.weight.expand(config.num_key_value_heads, -1)
        head_norms = torch.cat([queries, keys]).detach().float()
    return Layer(
        attention_norm=layer.input_layernorm.weight.detach(),
        qkv=_linear(attention.q_proj, attention.k_proj, attention.v_proj),
        head_norms=head_norms,
        output=_linear(attention.o_proj),
        mlp_norm=layer.post_attention_layernorm.weight.detach(),
        gate_up=_linear(mlp.gate_proj, mlp.up_proj),
        down=_linear(mlp.down_proj),
        window=window,
        rotates=rotates,
    )


def _linear(*maps: Any) -> Linear:
    weights = tuple(part.weight.detach().contiguous() for part in maps)
    if maps[0].bias is None:
        return Linear(weights)
    return Linear(weights, torch.cat([part.bias.detach() for part in maps]))
