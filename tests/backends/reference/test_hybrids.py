"""Hybrids decode as transformers does, however often their recurrent state is rolled back."""

import random

import numpy as np
import pytest
import torch
import transformers

from specdec import SpecdecError
from specdec.backends.reference import hybrids, linear_layers, narrow
from specdec.core.tree import Tree
from specdec.loading import hub
from specdec.loading.planning import plan_pair
from specdec.settings import MAX_GAMMA, LoadOptions
from tests.chatting import letters
from tests.engine.test_exactness import p_value
from tests.hybrids import HYBRIDS, IS_TOO_OLD, hybrid, hybrid_config, publish
from tests.support import (
    PROMPT,
    VERIFIERS,
    always_wrong,
    blurred,
    costed,
    decoder,
    loaded,
    logits_of,
    plain,
    slow,
)
from tests.tapping import TAPS, states_of

QWEN, LFM2 = "qwen3_5_text", "lfm2"
EVERY_KIND = [kind if kind in (QWEN, LFM2) else slow(kind) for kind in HYBRIDS]
DRAFTS = {
    "always": (lambda model: model, lambda alpha: alpha == 1),
    "sometimes": (lambda model: blurred(model, 0.02), lambda alpha: 0 < alpha < 1),
    "never": (always_wrong, lambda alpha: alpha == 0),
}


def rounds(result):
    return [[(node.token, node.verdict) for node in step.nodes] for step in result.steps]


@pytest.mark.parametrize("right", DRAFTS)
@pytest.mark.parametrize("kind", EVERY_KIND)
def test_a_hybrid_equals_transformers_however_often_its_draft_is_right(kind, right):
    model, (draft_of, is_as_meant) = hybrid(kind), DRAFTS[right]
    expected = plain(model, PROMPT, 14)
    result = decoder(model, draft_of(model)).generate(PROMPT, gamma=3, max_new_tokens=14)
    assert len(set(expected)) > 4
    assert result.token_ids == expected
    assert is_as_meant(result.stats.alpha)


@pytest.mark.parametrize("kind", HYBRIDS)
def test_after_any_calls_the_logits_are_those_of_the_text_read_whole(kind):
    """Chains grow over several passes, as a draft's do, and any part of them is kept."""
    model, luck, text = hybrid(kind), random.Random(0), []
    runner = loaded(model).target.runner(1, 640)

    def some(most):
        return [luck.randrange(100) for _ in range(luck.randint(1, most))]

    for turn in range(12):
        if turn % 4 == 3:
            asked = luck.randint(len(text) // 2, len(text))
            del text[runner.rewind(0, asked) :]
            assert len(text) <= asked
        if turn % 3 == 2:
            runner.prefill({0: (tokens := some(80))})
            text += tokens
        chain, logits = [], []
        for _ in range(luck.randint(1, 3)):
            chain += some(3)
            logits += list(runner.extend({0: Tree.chain(chain)})[0])
        np.testing.assert_allclose(logits, logits_of(model, text + chain)[len(text) :], atol=1e-3)
        if turn % 4 == 1:  # The copy goes on, whatever becomes of the runner that it came from.
            runner, left = runner.fork(), runner
            left.commit({0: range(len(chain))})
            left.prefill({0: [1, 2]})
        kept = luck.randint(0, len(chain)) if turn else 0
        runner.commit({0: range(kept)})
        text += chain[:kept]


@pytest.mark.parametrize("kind", [QWEN, LFM2, slow("qwen3_5")])
def test_a_head_gets_the_hidden_states_of_the_kept_tokens_alone(kind):
    model, text = hybrid(kind), [*range(20), 50, 51]
    runner = loaded(model).target.runner(1, 64)
    runner.tap(TAPS)
    runner.prefill({0: text[:20]})
    runner.extend({0: Tree.chain([50, 9, 9])})
    runner.commit({0: [0]})
    runner.prefill({0: text[runner.rewind(0, 15) :]})
    start, states = runner.features(0)
    assert start == 0
    torch.testing.assert_close(states, states_of(model, text), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("kind", [QWEN, LFM2])
def test_a_hybrid_draft_guesses_as_transformers_would_after_any_round(kind):
    draft = blurred(target := hybrid(kind), 0.03)
    result, text = decoder(target, draft).generate(PROMPT, gamma=3, max_new_tokens=12), PROMPT
    for step in result.steps:
        guesses = [node.token for node in step.nodes if node.source == "model"]
        assert guesses == logits_of(draft, text + guesses)[len(text) - 1 : -1].argmax(1).tolist()
        text = text + step.token_ids
    assert 0 < result.stats.alpha < 1


@pytest.mark.parametrize("kind", [QWEN, slow(LFM2)])
def test_every_method_but_tree_gives_the_same_text_in_a_race(kind, steady_costs):
    model, prompt = hybrid(kind), [*range(100), *PROMPT]
    pair = costed(decoder(model, blurred(model)))
    for settings in {"method": "lookup", "gamma": 3}, {"temperature": 1, "seed": 1}:
        race = pair.race(prompt, max_new_tokens=10, **settings)
        assert race.same_text
        assert race.speculative.stats.drafted
        assert "seed" in settings or race.baseline.token_ids == plain(model, prompt, 10)
    with pytest.raises(SpecdecError, match="cannot take a tree"):
        pair.generate(PROMPT, method="tree")


@pytest.mark.parametrize("kind", [QWEN, slow(LFM2)])
def test_each_text_of_a_batch_is_as_it_would_be_alone(kind, target):
    model, prompts = hybrid(kind), [PROMPT, [4], list(range(20))]
    for large, small in (model, target), (target, model):
        pair, settings = decoder(large, small), {"gamma": 2, "max_new_tokens": 5}
        results = pair.generate_batch(prompts, batch_size=2, **settings)
        assert [r.token_ids for r in results] == [plain(large, p, 5) for p in prompts]
        assert rounds(results[2]) == rounds(pair.generate(prompts[2], **settings))


@pytest.mark.slow
@pytest.mark.parametrize("verifier", VERIFIERS)
@pytest.mark.parametrize("kind", HYBRIDS)
def test_samples_follow_the_enumerated_distribution(kind, verifier):
    assert p_value(verifier, hybrid(kind, vocab_size=5), temperature=2) > 1e-3


@pytest.mark.parametrize("kind", ["qwen3_5", slow("qwen3_5_moe")])
def test_a_callers_multimodal_model_is_decoded_as_text(kind):
    model = hybrid(kind)
    result = decoder(model, blurred(model)).generate(PROMPT, gamma=3, max_new_tokens=10)
    assert result.token_ids == plain(model, PROMPT, 10)


@pytest.mark.parametrize("kind", ["qwen3_5", LFM2, slow("qwen3_5_moe"), slow("qwen3_next")])
def test_a_checkpoint_keeps_its_16_bits_on_our_kernel(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(linear_layers, "LARGE", 512)
    model = hybrid(kind, intermediate_size=64)
    model.bfloat16().save_pretrained(tmp_path) if kind in HYBRIDS else publish(model, tmp_path)
    wide = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    pair = decoder(tmp_path, blurred(wide))
    assert (pair._pair.plan.dtype, pair._pair.plan.linear_dtype) == ("float32", "bfloat16")
    assert pair._pair.target.memory_bytes < 0.7 * wide.get_memory_footprint()
    monkeypatch.setattr(narrow, "tree_map_only", None)  # No pass may widen a whole weight.
    assert pair.generate(PROMPT, gamma=3, max_new_tokens=10).token_ids == plain(wide, PROMPT, 10)


def test_qwen3_5_ends_its_turn_though_its_config_names_only_the_end_of_a_text(tmp_path):
    tokenizer = letters()
    tokenizer.eos_token = "<|end|>"
    tokenizer.save_pretrained(publish(hybrid("qwen3_5"), tmp_path, eos=7))
    assert loaded(tmp_path).eos == (7, 99)


@pytest.mark.parametrize("kind", [QWEN, LFM2])
def test_half_precision_is_not_taken_for_a_fault(kind):
    """Each CPU rounds bfloat16 in its own way, so a token may be the best only within rounding."""
    model, text = hybrid(kind), PROMPT
    pair = decoder(model, model, dtype="bfloat16")
    result = pair.generate(PROMPT, gamma=2, max_new_tokens=12)
    for step in result.steps:
        judged = [node for node in step.nodes if node.verdict != "discarded"]
        for node in judged:
            logits = logits_of(model, text)[-1]
            assert logits[node.token] > logits.max() - 0.5
            text = text if node.verdict == "rejected" else [*text, node.token]
    assert result.stats.accepted
    assert not pair._pair.plan.repeatable


def held_bytes(cache):
    """Counts all the memory that the cache's tensors keep alive."""
    tensors = [part for snapshot in cache.snapshots.values() for s in snapshot for part in s]
    tensors += [getattr(layer, name, None) for layer in cache.layers for name in ("keys", "values")]
    stores = (tensor.untyped_storage() for tensor in tensors if tensor is not None)
    return sum({store.data_ptr(): store.nbytes() for store in stores}.values())


@pytest.mark.parametrize("kind", [QWEN, LFM2])
def test_the_size_of_a_cache_counts_its_snapshots(kind):
    model = loaded(hybrid(kind)).target
    runner = model.runner(1, 200)
    for length in range(0, 180, 20):
        runner.rewind(0, length)
        runner.prefill({0: range(20)})
    runner.extend({0: Tree.chain(range(MAX_GAMMA + 1))})
    held = held_bytes(runner._places[0][0])
    assert 0.7 * model.cache_bytes(200) < held <= model.cache_bytes(200)


@pytest.mark.skipif(IS_TOO_OLD, reason="A delta net needs transformers 5.25.")
def test_the_check_before_loading_counts_the_snapshots(tmp_path):
    transformers.Qwen3_5Config().save_pretrained(tmp_path)  # 24 layers with 32 heads of 128 × 128
    (planned,) = plan_pair(tmp_path, None, LoadOptions(device="cpu"), must_fit=False)
    for_snapshots = planned.needs_bytes - 1.15 * 4 * planned.source.parameters
    assert 17 * 48 * 2**20 < for_snapshots < 24 * 48 * 2**20


@pytest.mark.parametrize("kind", ["qwen3_5", "qwen3_5_moe", "qwen3_next"])
def test_an_old_transformers_is_named_before_weights_are_fetched(kind, tmp_path, monkeypatch):
    hybrid_config(kind).save_pretrained(tmp_path)
    asked = []
    monkeypatch.setattr(hub, "download", lambda _, files, __: asked.append(files) or tmp_path)
    if not IS_TOO_OLD:
        monkeypatch.setattr(hybrids, "_hands_over_each_state", lambda: False)
    with pytest.raises(SpecdecError, match=rf"\({kind}\) needs transformers 5.25 or later"):
        decoder("someone/hybrid")
    assert asked
    assert not any("safetensors" in file for files in asked for file in files)
