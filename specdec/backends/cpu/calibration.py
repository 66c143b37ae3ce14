"""Finds how large each input of a model's linear layers usually is, so that its weights round well.

The same few inputs are large whatever the text, so random tokens serve. They need no tokenizer,
and favour no language or task.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_TOKENS = 128


@torch.no_grad()
def usual_inputs(
    skeleton: Any, read: Callable[[str], Tensor], on_progress: Callable[[float], None]
) -> dict[str, Tensor]:
    """Returns the mean square of each input, by the linear layer's name.

    One decoder layer at a time gets its weights, so this takes less memory than the packed model.
    """
    config, layers = skeleton.config, skeleton.model.layers
    tokens = torch.randint(
        config.vocab_size, (1, _TOKENS), generator=torch.Generator().manual_seed(0)
    )
    hidden = read("model.embed_tokens.weight")[tokens].float()
    rope = type(skeleton.model.rotary_emb)(config)(hidden, torch.arange(_TOKENS)[None])
    mask = torch.full((1, 1, _TOKENS, _TOKENS), -torch.inf).triu(1)
    usual: dict[str, Tensor] = {}

    def note(name: str, _linear: Any, inputs: tuple[Tensor]) -> None:
        usual[name] = inputs[0][0, 1:].square().mean(0)  # The first token's are unlike any other's.

    for number, empty in enumerate(layers):
        layer, prefix = copy.deepcopy(empty).eval(), f"model.layers.{number}"
        weights = {name: read(f"{prefix}.{name}").float() for name in layer.state_dict()}
        layer.load_state_dict(weights, assign=True)
        for name, part in layer.named_modules(prefix=prefix):
            if isinstance(part, torch.nn.Linear):
                part.register_forward_pre_hook(functools.partial(note, name))
        hidden = layer(hidden, attention_mask=mask, position_embeddings=rope)
        del layer, weights, part
        on_progress((number + 1) / len(layers))
    norm = copy.deepcopy(skeleton.model.norm)
    norm.load_state_dict({"weight": read("model.norm.weight").float()}, assign=True)
    note("lm_head", None, (norm(hidden),))
    return usual
