"""A pass of the reference runner does not copy the keys and values that came before it."""

import numpy as np
import pytest
import torch
import transformers
from transformers.integrations import sdpa_attention

from specdec.backends.reference import linear_layers, roomy_cache
from specdec.core.tree import Tree
from tests.architectures import build
from tests.support import PROMPT, loaded, logits_of, slow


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
