"""A tiny target, a text that it wrote, and the loop that overfits a head to that text.

In a real model each layer changes the hidden state a little, so a head that reads the wrong layer
still half works. Here each layer's output drowns what came before. The text has few different
tokens and does not repeat itself, so a head cannot learn it from the anchor alone.
"""

from dataclasses import dataclass
from pathlib import Path

import torch
import transformers

from tests.support import plain

LAYERS, WIDTH, GROWTH = 8, 64, 2.5
VOCABULARY, MASK = 48, 0
SPOKEN = 24  # The target writes only odd ids, so a reduced vocabulary's offsets all differ.
# A head is taught only the answer's first part, so that the rest is full of rejections.
PROMPT_TOKENS, TAUGHT_TOKENS, TOKENS = 8, 128, 160
BLOCK = 4  # It is a block's slots, and the depth to which other heads are trained.
STEPS = 100
ANCHORS = range(PROMPT_TOKENS, TOKENS - BLOCK)
ANSWER = (torch.arange(TOKENS) >= PROMPT_TOKENS)[None]

SHAPES = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": 128,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 256,
    "tie_word_embeddings": False,
    "bos_token_id": None,
    "eos_token_id": None,
    "pad_token_id": None,
}
_HYBRID = {
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "mtp_num_hidden_layers": 1,
}


@dataclass(frozen=True)
class Lesson:
    target: transformers.PreTrainedModel
    folder: Path  # the target's
    ids: torch.Tensor  # [1, TOKENS]: the prompt and the target's greedy answer
    states: tuple[torch.Tensor, ...]  # H, each [1, TOKENS, WIDTH]
    unnormed: torch.Tensor  # This leaves the last layer, before the final norm.


@dataclass(frozen=True)
class Trained:
    """A head that its makers' code has trained, measured and saved."""

    target: Path
    draft: Path | str
    text: list[int]
    # These are their drafts after each anchor's position, each given the true tokens before it.
    guesses: dict[int, list[int]]
    accuracy: float | None  # This is the share of right guesses, if their own metrics report it.
    in_a_row: bool = False  # That share leaves out every guess after an anchor's first wrong one.


@torch.no_grad()
def lesson(folder, hybrid=False):
    kind, extras = ("qwen3_5_text", _HYBRID) if hybrid else ("qwen3", {})
    config = transformers.AutoConfig.for_model(
        kind, num_hidden_layers=LAYERS, initializer_range=WIDTH**-0.5, **SHAPES, **extras
    )
    torch.manual_seed(0)
    target = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    body, first = target.model, GROWTH**-5  # The deepest tap is of about size 1.
    body.embed_tokens.weight.normal_(0, first)
    for index, layer in enumerate(body.layers):
        size = first * GROWTH ** (index + 1)
        for name, weight in layer.named_parameters():
            if name.endswith("down_proj.weight"):
                weight *= 1.6 * size
            elif name.endswith(("o_proj.weight", "out_proj.weight")):
                weight *= 0.3 * size  # With more attention, the text settles into a loop.
    body.norm.weight += 0.5 * torch.randn(WIDTH)
    target.lm_head.weight *= 4
    target.lm_head.weight[::2] = 0
    target.save_pretrained(folder)

    prompt = (2 * torch.randint(SPOKEN, (PROMPT_TOKENS,)) + 1).tolist()
    ids = torch.tensor([prompt + plain(target, prompt, TOKENS - PROMPT_TOKENS)])
    unnormed = []
    with body.norm.register_forward_pre_hook(lambda _, inputs: unnormed.extend(inputs)):
        states = target(ids, output_hidden_states=True).hidden_states
    return Lesson(target, folder, ids, states, unnormed[0])


def muffle_tokens(norm, offset=0.0):
    """A head that reads every token could learn the text from them. This norm scales them down."""
    norm.weight.requires_grad_(False).fill_(1 / 16 - offset)


def overfit(head, loss, steps=STEPS):
    """Takes a function from a mask of the positions that count to the makers' loss."""
    taught = ANSWER & (torch.arange(TOKENS) < TAUGHT_TOKENS)
    weights = [weight for weight in head.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=3e-3)
    for _ in range(steps):
        optimizer.zero_grad()
        loss(taught).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
    for weight in weights:  # Exporters may round them, so they are measured rounded.
        weight.data = weight.data.bfloat16().float()
    head.eval()
