"""Drives a head through rounds with rejections, and holds every guess to an oracle's.

An oracle keeps no state. It takes the text up to the anchor, the features before the anchor and a
branch of drafts, and returns the logits after that branch, with a confidence or None.
"""

import math
import random

import torch
import transformers

from tests.support import tiny

# Each round names the parents of its nodes, a list for each call, and the node that is kept.
ROUNDS = [
    ([[0], [1], [2]], 3),  # a chain, all accepted
    ([[0], [1], [2]], 0),  # a chain, all rejected
    ([[0, 0], [2, 1, 2], [3]], 3),  # a tree, whose second branch wins
    ([[0, 1, 0, 3, 2]], 1),  # parents within one call
    ([], 0),
]


def qwen3():
    return tiny("qwen3", num_hidden_layers=6)


def qwen3_5(experts=False):
    sizes = {"intermediate_size": 56}
    if experts:
        sizes = {"num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 12}
        sizes["shared_expert_intermediate_size"] = 20
    config = transformers.AutoConfig.for_model(
        "qwen3_5_moe_text" if experts else "qwen3_5_text",
        vocab_size=100,
        hidden_size=48,
        num_hidden_layers=2,
        layer_types=["linear_attention", "full_attention"],
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=32,
        linear_key_head_dim=8,
        linear_value_head_dim=8,
        linear_num_key_heads=2,
        linear_num_value_heads=2,
        rope_parameters={
            "rope_type": "default",
            "rope_theta": 500.0,
            "partial_rotary_factor": 0.25,
            "mrope_section": [2, 1, 1],
            "mrope_interleaved": True,
        },
        mtp_num_hidden_layers=1,
        initializer_range=0.3,
        **sizes,
    )
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def randomised(module):
    """Norms of 1 and biases of 0 would hide mistakes."""
    torch.manual_seed(1)
    for parameter in module.parameters():
        noise = torch.randn_like(parameter)
        parameter.data = 0.2 * noise if parameter.ndim > 1 else 0.7 + 0.3 * noise
    return module.eval()


def spread(logits, members):
    """Places a reduced vocabulary's logits by `t2d`, which a head does not read."""
    if members is None:
        return logits
    return torch.full(members.shape, -math.inf).masked_scatter(members, logits)


@torch.no_grad()
def play(head, oracle, prompt=9):
    spec, draw = head.spec, random.Random(0)
    generator = torch.Generator().manual_seed(0)
    state = head.state(4)  # It has to grow.
    text, features = [], torch.empty(0, len(spec.taps) * spec.tap_width)

    def token():
        return draw.randrange(spec.vocab_size)

    def read(tokens):
        nonlocal features
        new = 2 * torch.randn(len(tokens), features.shape[1], generator=generator)
        state.read(tokens, new)
        text.extend(tokens)
        features = torch.cat([features, new])
        assert state.length == len(text)

    def check(guesses, anchor, branches):
        assert len(guesses.logits) == len(branches)
        for row, branch in enumerate(branches):
            logits, confidence = oracle([*text, anchor], features, branch)
            torch.testing.assert_close(guesses.logits[row], logits, atol=2e-4, rtol=1e-4)
            assert (confidence is None) == (guesses.confidence is None) != spec.has_confidence
            if confidence is not None:
                torch.testing.assert_close(guesses.confidence[row], confidence, atol=1e-4, rtol=0)

    def draft(calls, kept):
        anchor, branches = token(), [[]]
        check(state.begin(anchor, spec.block or len(calls) + 4), anchor, branches)
        for parents in calls:
            tokens = [token() for _ in parents]
            for parent, each in zip(parents, tokens, strict=True):
                branches.append([*branches[parent], each])
            check(state.extend(tokens, parents), anchor, branches[-len(parents) :])
        read([anchor, *branches[kept]])

    read([token()])
    draft([[0]], 0)
    read([token() for _ in range(prompt)])
    for calls, kept in ROUNDS:
        draft(calls, kept)
    state.rewind(6)  # A conversation goes back, and on with other tokens.
    text, features = text[:6], features[:6]
    draft([[node] for node in range((spec.block or 4) - 1)], 2)  # to the block's last slot
    draft([[0]], 1)


def unrolled(step, embed, project=lambda features: features):
    """Makes an oracle of a causal pass over rows, as an engine without a cache would run it.

    `step` takes embeddings and features, and returns the last row's logits and what it feeds back.
    """

    def oracle(text, features, branch):
        rows = project(features[None])
        for depth in range(len(branch) + 1):
            logits, fed_back = step(embed(torch.tensor([text[1:] + branch[:depth]])), rows)
            rows = torch.cat([rows, fed_back.view(1, 1, -1)], dim=1)
        return logits, None

    return oracle


def causal(rows):
    return torch.full((rows, rows), -math.inf).triu(1)[None, None]
