"""A pass of the reference runner does not copy the keys and values that came before it."""

import numpy as np
import pytest
import torch
import transformers
from transformers.integrations import sdpa_attention

from specdec.backends.reference import linear_layers, roomy_cache
from specdec.core.tree import Tree
from tests.architectures import build
from tests.support import PROMPT, decoder, loaded, logits_of, plain, slow


def test_the_cache_moves_only_when_it_is_full_and_a_fork_has_its_own(monkeypatch):
    monkeypatch.setattr(roomy_cache, "_SPARE_SLOTS", 2)
    module, tokens = build("llama"), list(range(2, 42))
    runner, homes = loaded(module, runner="reference").target.runner(1, 64), []
    for token, expected in zip(tokens, logits_of(module, tokens), strict=True):
        fork = runner.fork()
        np.testing.assert_allclose(
            runner.extend({0: Tree.chain([token, 1])})[0][0], expected, atol=2e-4
        )
        runner.commit({0: [0]})
        fork.extend({0: Tree.chain([3, 3])})
        homes.append(runner._places[0][0].layers[0].keys.data_ptr())
    assert 3 <= np.count_nonzero(np.diff(homes)) <= 8


def test_a_compiled_pass_writes_to_nothing_and_any_pass_may_follow_it(monkeypatch):
    """torch stops compiling a model whose shapes change too often, so the two kinds mix."""
    cache, states = roomy_cache.roomy_cache(), torch.arange(48.0).view(1, 2, 6, 4)
    for slot, compiles in enumerate([True, False, False, True, False, False]):
        monkeypatch.setattr(torch.compiler, "is_compiling", lambda answer=compiles: answer)
        before = cache.layers[0].keys if slot else states
        writes, added = before._version, states[:, :, slot : slot + 1]
        keys, values = cache.update(added, -added, 0)
        assert torch.equal(keys, states[:, :, : slot + 1])
        assert torch.equal(values, -keys)
        assert not compiles or before._version == writes


@pytest.mark.slow
def test_a_model_whose_forward_the_caller_compiled_gives_its_own_text():
    module = build("llama", num_hidden_layers=1)
    expected = plain(module, PROMPT, 12)
    module.forward = torch.compile(module.forward, backend="aot_eager")
    result = decoder(module, runner="reference").generate(PROMPT, max_new_tokens=12)
    assert result.token_ids == expected


@pytest.mark.parametrize("kind", ["llama", "gemma3_text", slow("qwen3"), slow("mistral")])
def test_shared_keys_are_not_repeated_under_a_chains_mask_or_a_trees(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(linear_layers, "LARGE", 512)
    build(kind, intermediate_size=64).bfloat16().save_pretrained(tmp_path)
    wide = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    assert wide.config.num_key_value_heads < wide.config.num_attention_heads
    expected = [logits_of(wide, [*PROMPT, 5, last])[-1] for last in (6, 7)]
    runner = loaded(tmp_path, runner="reference").target.runner(1, 64)
    runner.prefill({0: PROMPT})

    monkeypatch.setattr(sdpa_attention, "repeat_kv", None)
    chain = runner.fork().extend({0: Tree.chain([5, 6])})[0]
    tree = runner.extend({0: Tree((5, 6, 7), (-1, 0, 0))})[0]
    np.testing.assert_allclose([chain[1], *tree[1:]], [expected[0], *expected], atol=2e-4)
