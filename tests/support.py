"""Tiny random models, and transformers as the oracle."""

import copy

import numpy as np
import pytest
import torch
import transformers

from specdec import Decoder
from specdec.core.sampling import Sampler
from specdec.core.sequence import TokenSequence
from specdec.core.text import TextStream
from specdec.core.tree import Tree
from specdec.drafters.planner.costs import Costs
from specdec.loading.loaded_pair import LoadedPair
from specdec.settings import LoadOptions

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2, DISTILGPT2 = "openai-community/gpt2", "distilbert/distilgpt2"
RUNNERS = ["fused", "reference"]
VERIFIERS = ["coupled", "rejection"]
PROMPT = [5, 17, 3, 44, 9, 21, 2]
TREE = Tree((3, 8, 9, 10, 11, 12, 13, 14), (-1, 0, 0, 2, 1, 3, 3, 6), ("model",) * 8, (None,) * 8)

_LLAMA = {
    "hidden_size": 48,
    "intermediate_size": 77,  # fills no whole panel
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 640,
}
_LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
_YARN = {
    "rope_type": "yarn",
    "rope_theta": 10000.0,
    "factor": 4.0,
    "original_max_position_embeddings": 160,
}
_SOME_WINDOWS = {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1}
# SmolLM3 gives its window to the layers without RoPE.
_FIRST_WITHOUT_ROPE = {"no_rope_layers": [0, 1], "use_sliding_window": True, "sliding_window": 6}
FUSED = {
    "llama": ("llama", _LLAMA),
    "llama2": ("llama", _LLAMA | {"num_key_value_heads": 4}),
    "llama3": ("llama", _LLAMA | {"rope_parameters": _LLAMA3_ROPE, "tie_word_embeddings": True}),
    "biased": ("llama", _LLAMA | {"attention_bias": True, "mlp_bias": True}),
    "mistral": ("mistral", _LLAMA | {"sliding_window": 8}),
    "qwen2": ("qwen2", _LLAMA | _SOME_WINDOWS | {"rope_parameters": _YARN}),
    "qwen3": ("qwen3", _LLAMA | {"head_dim": 40}),
    "smollm3": ("smollm3", _LLAMA | _FIRST_WITHOUT_ROPE | {"rope_parameters": _YARN}),
}
OTHERS = {
    "gpt2": ("gpt2", {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 128}),
    "gpt_neo": (
        "gpt_neo",
        {
            "hidden_size": 32,
            "num_layers": 2,
            "num_heads": 4,
            "window_size": 8,
            "attention_types": [[["global", "local"], 1]],
        },
    ),
}


def slow(*values):
    """Parameters that add too little to the others to be worth CI's time."""
    return pytest.param(*values, marks=pytest.mark.slow)


def tiny(name="llama", seed=0, **changes):
    kind, sizes = (FUSED | OTHERS)[name]
    no_specials = {"bos_token_id": None, "eos_token_id": None, "pad_token_id": None}
    values = {"vocab_size": 100, "initializer_range": 0.3, **no_specials, **sizes, **changes}
    config = transformers.AutoConfig.for_model(kind, **copy.deepcopy(values))
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    for parameter in model.parameters():  # norms of 1 and biases of 0 would hide mistakes
        if parameter.ndim == 1:
            parameter.data += 0.2 * torch.randn_like(parameter)
    return model


def blurred(model, amount=0.02):
    """A draft that is right some of the time."""
    draft = copy.deepcopy(model)
    torch.manual_seed(1)
    for parameter in draft.parameters():
        parameter.data += amount * torch.randn_like(parameter)
    return draft


def always_wrong(model):
    """A draft whose best token is the model's worst."""
    draft = copy.deepcopy(model)
    draft.lm_head.weight.data *= -1
    return draft


def padded_differently():
    """One model with 128 ids, fond of 125, and the same with 120."""
    larger = tiny(vocab_size=128)
    larger.lm_head.weight.data[125] *= 4
    smaller = copy.deepcopy(larger)
    smaller.resize_token_embeddings(120)
    return larger, smaller


def decoder(target, draft=None, **options):
    return Decoder.load(target, draft, **{"device": "cpu", "draft_quantize": None, **options})


def loaded(target, draft=None, **options):
    parsed = LoadOptions.parse({"device": "cpu", "draft_quantize": None, **options})
    return LoadedPair.load(target, draft, None, parsed)


def costed(pair, passes=(1.0,) * 8, draft_step=0.01):
    """With these costs, so that auto drafts whatever this machine does."""
    pair._pair._costs = pair._pair._batch_costs = Costs(passes, draft_step)
    return pair


def kept(result):
    """Returns each new token with its margin, which changes with the last bit of a logit."""
    nodes = (node for step in result.steps for node in step.nodes)
    return [(n.token, n.margin) for n in nodes if n.verdict not in ("rejected", "discarded")]


def plain(model, prompt, new_tokens, **settings):
    """What transformers' greedy `generate` adds."""
    ids = torch.tensor([prompt])
    output = model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=new_tokens,
        do_sample=False,
        **settings,
    )
    return output[0, len(prompt) :].tolist()


@torch.no_grad()
def logits_of(model, tokens):
    return model(torch.tensor([tokens])).logits[0].float().numpy()


def processed(
    logits, context, temperature=1.0, top_k=0, top_p=1.0, repetition_penalty=1.0, min_p=0.0
):
    """The distribution that transformers would sample from."""
    steps = [
        transformers.RepetitionPenaltyLogitsProcessor(float(repetition_penalty)),
        transformers.TemperatureLogitsWarper(float(temperature)),
        *([transformers.TopKLogitsWarper(top_k)] if top_k else []),
        *([transformers.TopPLogitsWarper(top_p)] if top_p < 1 else []),
        *([transformers.MinPLogitsWarper(min_p)] if min_p else []),
    ]
    scores = torch.from_numpy(np.array([logits], np.float64))
    for step in steps:
        scores = step(torch.tensor([context]), scores)
    return scores.softmax(-1)[0].numpy()


def row(prompt, limit, eos=(), tokenizer=None, stops=(), **sampling):
    sampler = Sampler(**{"seed": 0, **sampling})
    return TokenSequence(prompt, limit, eos, sampler, TextStream(tokenizer, stops))


class SecondChoice:
    """Its first choice is wrong, its second right, and that one's children are both wrong."""

    def __init__(self, answer):
        self.answer = answer

    def propose(self, rows):
        right, then = self.answer[len(rows[0].tokens) :][:2]
        tree = Tree.chain(rows[0].tokens[-1:])
        for parent, token in [(0, right + 1), (0, right), (1, then), (2, then + 1), (2, then + 2)]:
            tree = tree.grow(parent, token % 100, "model")
        return {0: tree}

    def observe(self, verdicts):
        pass
