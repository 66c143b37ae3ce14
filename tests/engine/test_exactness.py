"""The output is the target's: token for token when greedy, in distribution when sampling."""

import itertools
from collections import Counter

import numpy as np
import pytest
import torch
import transformers
from scipy.stats import chisquare

from specdec.core import verifiers
from tests.support import (
    DISTILGPT2,
    FUSED,
    GPT2,
    OTHERS,
    PROMPT,
    RUNNERS,
    SMOL,
    VERIFIERS,
    blurred,
    decoder,
    kept,
    logits_of,
    plain,
    processed,
    slow,
    tiny,
)


@pytest.mark.parametrize(
    ("runner", "verifier"),
    [
        *itertools.product(["fused"], VERIFIERS),
        ("reference", "coupled"),
        slow("reference", "rejection"),
    ],
)
def test_greedy_equals_transformers_at_every_gamma(target, draft, runner, verifier):
    pair, expected = decoder(target, draft, runner=runner), plain(target, PROMPT, 40)
    settings = {"max_new_tokens": 40, "verifier": verifier}
    assert pair.generate(PROMPT, method="baseline", **settings).token_ids == expected
    for gamma in [*range(1, 17), "auto"]:
        result = pair.generate(PROMPT, method="chain", gamma=gamma, **settings)
        assert result.token_ids == expected
        assert 0 < result.stats.alpha < 1


@pytest.mark.parametrize("length", [slow(1), 5, 20])
@pytest.mark.parametrize(
    ("name", "runner"),
    [*itertools.product(FUSED, RUNNERS), *itertools.product(OTHERS, ["reference"])],
)
def test_each_architecture_equals_transformers(name, runner, length):
    model, prompt = tiny(name), list(range(17, 17 + length))
    pair = decoder(model, blurred(model, 0.04), runner=runner)
    result = pair.generate(prompt, gamma=4, max_new_tokens=40)
    assert result.token_ids == plain(model, prompt, 40)
    assert 0 < result.stats.alpha < 1


@pytest.mark.parametrize("runner", RUNNERS)
def test_repetition_penalty_sees_the_drafts_before_it(target, draft, runner):
    pair = decoder(target, draft, runner=runner)
    result = pair.generate(PROMPT, gamma=5, max_new_tokens=60, repetition_penalty=1.8)
    assert result.token_ids == plain(target, PROMPT, 60, repetition_penalty=1.8)
    assert result.token_ids != plain(target, PROMPT, 60)


@pytest.mark.parametrize(
    ("target", "draft", "runner"), [(GPT2, DISTILGPT2, "reference"), (SMOL, SMOL, "fused")]
)
@pytest.mark.parametrize("length", [16, slow(40)])
def test_real_models_equal_transformers(target, draft, runner, length):
    tokenizer = transformers.AutoTokenizer.from_pretrained(target)
    model = transformers.AutoModelForCausalLM.from_pretrained(target, dtype=torch.float32)
    prompt = "Why do leaves change colour in autumn?"
    ids = tokenizer(prompt).input_ids
    if tokenizer.chat_template:
        messages = [{"role": "user", "content": prompt}]
        ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    expected = plain(model, ids, length)
    pair = decoder(target, draft, dtype="float32", runner=runner, draft_quantize="auto")
    result = pair.generate(prompt, gamma=4, max_new_tokens=length)
    assert result.token_ids == expected
    assert result.text == tokenizer.decode(expected, skip_special_tokens=True)
    assert result.stats.tokens_per_pass > 1.5


@pytest.mark.parametrize("length", [32, slow(128)])
def test_both_lanes_give_the_same_ids_in_bfloat16(length):
    # Rounding alone may leave a draft right throughout, on a CPU that rounds finely.
    draft = blurred(transformers.AutoModelForCausalLM.from_pretrained(SMOL), 0.015)
    pair = decoder(SMOL, draft, dtype="bfloat16", runner="fused", draft_quantize="auto")
    for sampling in ({}, {"temperature": 0.5, "seed": 3}):
        settings = {"max_new_tokens": length, "eos_token_id": [], **sampling}
        baseline = pair.generate("Tell me a story.", method="baseline", **settings)
        chains = [pair.generate("Tell me a story.", gamma=gamma, **settings) for gamma in (3, 13)]
        for chain in chains:
            assert chain.token_ids == baseline.token_ids
            assert kept(chain) == kept(baseline)  # So no near-tie could part the lanes either.
            assert 0.15 < chain.stats.alpha < 0.9


SAMPLES, LENGTH, VOCAB = 1500, 3, 5
SAMPLING = {
    "whole": {"temperature": 1},
    "top-k": {"temperature": 0.8, "top_k": 3},
    "top-p": {"temperature": 1.3, "top_p": 0.8},
    "min-p": {"temperature": 1.3, "min_p": 0.3},
}


def p_value(verifier, model=None, **sampling):
    """Of sampled sequences, against the target's probability of every possible one."""
    model, prompt = model or tiny(vocab_size=VOCAB, initializer_range=0.15), [1, 2]
    pair = decoder(model, blurred(model, 0.12))
    settings = {"gamma": 2, "max_new_tokens": LENGTH, "verifier": verifier, **sampling}
    results = [pair.generate(prompt, seed=seed, **settings) for seed in range(SAMPLES)]
    assert 0.1 < np.mean([result.stats.acceptance_rate for result in results]) < 0.9
    seen = Counter(tuple(result.token_ids) for result in results)

    expected = {}
    for sequence in itertools.product(range(VOCAB), repeat=LENGTH):
        tokens = [*prompt, *sequence]
        logits = logits_of(model, tokens)
        steps = range(len(prompt), len(tokens))
        chances = [processed(logits[i - 1], tokens[:i], **sampling)[tokens[i]] for i in steps]
        expected[sequence] = SAMPLES * np.prod(chances)
    assert all(expected[sequence] > 0 for sequence in seen)
    bins = [[sequence] for sequence, count in expected.items() if count >= 5]
    rare = [sequence for sequence, count in expected.items() if 0 < count < 5]
    bins += [rare] if rare else []
    assert len(bins) > 5
    counts = [
        [sum(table[sequence] for sequence in group) for group in bins] for table in (seen, expected)
    ]
    # A mixture routes in float32, so its chances add up less closely than SciPy asks.
    assert sum(counts[1]) == pytest.approx(SAMPLES, rel=1e-5)
    return chisquare(counts[0], np.multiply(counts[1], SAMPLES / sum(counts[1]))).pvalue


@pytest.mark.parametrize(
    ("cut", "verifier"),
    [
        *itertools.product(["whole"], VERIFIERS),
        ("top-k", "coupled"),
        ("top-p", "rejection"),
        slow("top-k", "rejection"),
        slow("top-p", "coupled"),
        *(slow("min-p", verifier) for verifier in VERIFIERS),
    ],
)
def test_samples_follow_the_enumerated_distribution(verifier, cut):
    assert p_value(verifier, **SAMPLING[cut]) > 1e-3


def test_the_same_test_rejects_resampling_from_p(monkeypatch):
    monkeypatch.setattr(verifiers, "residual", lambda p, q: p)
    assert p_value("rejection", temperature=1) < 1e-6
