"""Finds how large each input of a model's linear layers usually is, for rounding its weights.

The same few inputs are large whatever the text, so random tokens serve. They need no tokenizer,
and favour no task.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_TOKENS = 128
_COMMONEST = 20  # Tokenizers number common tokens first, so past these the odds fall as 1 / id.
_SAMPLED = "q_proj", "o_proj", "gate_proj", "down_proj"  # The others share these layers' inputs.


@torch.no_grad()
def usual_inputs(
    skeleton: Any, read: Callable[[str], Tensor], on_progress: Callable[[float], None]
) -> dict[str, Tensor]:
    """Returns each input's mean share of a token's squares, by the linear layer's name.

    One decoder layer at a time gets its weights, so this takes less memory than the packed model.
    """
    config, layers, usual = copy.deepcopy(skeleton.config), skeleton.model.layers, {}
    config._attn_implementation = "sdpa"  # A caller's model may name one that needs a GPU.
    # Each dtype is named, since a caller may have changed torch's default.
    draws = torch.rand(1, _TOKENS, generator=torch.Generator().manual_seed(0), dtype=torch.float32)
    tokens = _COMMONEST * (((config.vocab_size - 1) / _COMMONEST + 1) ** draws - 1)
    hidden = read("model.embed_tokens.weight")[tokens.long()].float()
    rope = type(skeleton.model.rotary_emb)(config)(hidden, torch.arange(_TOKENS)[None])
    mask = torch.full((1, 1, _TOKENS, _TOKENS), -torch.inf, dtype=torch.float32).triu(1)

    def note(name: str, _linear: Any, inputs: tuple[Tensor]) -> None:
        # A few tokens, such as the first, have huge inputs, and would drown out all the others.
        usual[name] = torch.nn.functional.normalize(inputs[0][0], dim=1).square().mean(0)

    def run(empty: Any, prefix: str, **options: Any) -> Tensor:
        module = copy.deepcopy(empty, {id(skeleton.config): config}).eval()
        weights = {name: read(f"{prefix}.{name}").float() for name in module.state_dict()}
        module.load_state_dict(weights, assign=True)
        for name, part in module.named_modules(prefix=prefix):
            if name.endswith(_SAMPLED):
                part.register_forward_pre_hook(functools.partial(note, name))
        return module(hidden, **options)

    for number, layer in enumerate(layers):
        hidden = run(layer, f"model.layers.{number}", attention_mask=mask, position_embeddings=rope)
        on_progress((number + 1) / len(layers))
    note("lm_head", None, (run(skeleton.model.norm, "model.norm"),))
    return usual
