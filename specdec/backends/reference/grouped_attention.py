"""Lets several queries read one head of keys and values where it lies, on a CPU.

Under a mask, transformers first copies them for every query head, since CUDA needs that. Only a
pass of several rows has a mask, so in a long text, checking drafts would cost several plain passes.
"""

from typing import Any

from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface

_NAME, _USUAL = "specdec_sdpa", "sdpa"


def install(config: Any) -> None:
    """Takes the text config of a model that specdec loaded, and whose attention it knows."""
    if config._attn_implementation == _USUAL:
        AttentionInterface.register(_NAME, _attend)
        AttentionMaskInterface.register(_NAME, AttentionMaskInterface()[_USUAL])
        config._attn_implementation = _NAME


def _attend(
    layer: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **more: Any
) -> tuple[Tensor, None]:
    if attention_mask is None or query.shape[1] == key.shape[1] or more.get("softcap"):
        return AttentionInterface()[_USUAL](layer, query, key, value, attention_mask, **more)
    mixed = scaled_dot_product_attention(
        query, key, value, attention_mask, scale=more.get("scaling"), enable_gqa=True
    )
    return mixed.transpose(1, 2).contiguous(), None
