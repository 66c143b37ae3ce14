"""Every method gives the target's text, and is refused by name where it could not."""

import itertools

import numpy as np
import pytest

from specdec import SpecdecError
from specdec.backends.reference.runner import UNWINDOWED, WINDOWED
from specdec.drafters.planner.costs import Costs
from tests.support import (
    FUSED,
    OTHERS,
    PROMPT,
    RUNNERS,
    TREE,
    blurred,
    costed,
    decoder,
    loaded,
    logits_of,
    plain,
    tiny,
)

METHODS = list(itertools.product(["auto", "chain", "tree", "lookup"], ["auto", 1, 5, 16]))
SAMPLING = [
    {"temperature": 1},
    {"temperature": 0.7, "top_k": 9, "top_p": 0.9, "repetition_penalty": 1.2},
    {"temperature": 1e-40},
]


@pytest.fixture(scope="module", params=RUNNERS)
def pair(request, target, draft):
    return decoder(target, draft, runner=request.param)


def depth(step):
    depths = {-1: 0}
    for index, node in enumerate(step.nodes):
        depths[index] = depths[node.parent] + (node.source != "target")
    return max(depths.values())


def is_chain(step):
    return depth(step) == sum(node.source != "target" for node in step.nodes)


def test_greedy_equals_transformers(pair, target):
    expected = plain(target, PROMPT * 2, 40)
    for method, gamma in METHODS:
        result = pair.generate(PROMPT * 2, method=method, gamma=gamma, max_new_tokens=40)
        assert result.token_ids == expected
        assert max(map(depth, result.steps)) <= (16 if gamma == "auto" else gamma)
        assert result.stats.drafted > result.stats.accepted or method == "auto"


@pytest.mark.usefixtures("steady_costs")
@pytest.mark.parametrize("sampling", SAMPLING)
@pytest.mark.parametrize("runner", RUNNERS)
def test_sampling_gives_the_baselines_ids(runner, sampling):
    """With so few tokens, even lookup guesses some of a random text."""
    model, prompt = tiny(vocab_size=10), [5, 7, 3, 4, 9, 1, 2] * 2
    pair = costed(decoder(model, blurred(model, 0.04), runner=runner))
    settings = {"max_new_tokens": 30, "seed": 7, **sampling}
    expected = pair.generate(prompt, method="baseline", **settings).token_ids
    for method, gamma in itertools.product(["auto", "chain", "tree", "lookup"], ["auto", 4]):
        result = pair.generate(prompt, method=method, gamma=gamma, **settings)
        assert result.token_ids == expected
        assert 0 < result.stats.alpha < 1, "Some drafts must be accepted, and some rejected."


def with_free_rows(pair):
    """A tree's size follows the costs, which for a tiny model are mostly noise."""
    pair._pair.assume_costs(Costs.flat(6))
    return pair


@pytest.mark.parametrize(
    ("name", "runner"), [*itertools.product(FUSED, RUNNERS), ("gpt2", "reference")]
)
def test_a_tree_keeps_second_choices_on_each_architecture(name, runner):
    model = tiny(name)
    pair = with_free_rows(decoder(model, blurred(model, 0.05), runner=runner))
    result = pair.generate(PROMPT, method="tree", gamma=3, max_new_tokens=40)
    assert result.token_ids == plain(model, PROMPT, 40)
    assert any(
        node.verdict == "accepted" and node.parent in [other.parent for other in step.nodes[:index]]
        for step in result.steps
        for index, node in enumerate(step.nodes)
    )


def of_kind(monkeypatch, kind, **changes):
    sizes = {"hidden_size": 32, "intermediate_size": 48, "ffn_dim": 48, "moe_intermediate_size": 16}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8}
    counts = {"num_hidden_layers": 2, "num_experts": 2, "num_experts_per_tok": 2, "init_std": 0.3}
    monkeypatch.setitem(OTHERS, "any", (kind, sizes | heads | counts))
    return tiny("any", **changes)


@pytest.mark.parametrize("kind", sorted({*WINDOWED, *UNWINDOWED} - {*FUSED, "gpt2"}))
def test_a_tree_equals_transformers_on_each_model_that_is_said_to_take_one(monkeypatch, kind):
    window = {"sliding_window": 6, "use_sliding_window": True} if kind in WINDOWED else {}
    model = of_kind(monkeypatch, kind, **window)
    runner = loaded(model, runner="reference").target.runner(1, 40)
    runner.prefill({0: PROMPT * 2})
    for node, logits in enumerate(runner.extend({0: TREE})[0]):
        text = [*PROMPT * 2, TREE.tokens[0], *TREE.branch(node)]
        np.testing.assert_allclose(logits, logits_of(model, text)[-1], atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("gemma", {"sliding_window": 6}),
        ("llama4_text", {"attention_chunk_size": 8, "intermediate_size_mlp": 48}),
    ],
)
def test_attention_of_an_unknown_form_gets_no_tree(monkeypatch, kind, changes):
    model = of_kind(monkeypatch, kind, **changes)
    with pytest.raises(SpecdecError, match="cannot take a tree"):
        decoder(model, model).stream(PROMPT, method="tree")


def test_a_tree_keeps_its_second_choices_when_sampling_cuts_them_off(target):
    pair = with_free_rows(decoder(target, blurred(target, 0.05)))
    settings = {"method": "tree", "gamma": 2}
    result = pair.generate(PROMPT, temperature=1, top_k=1, max_new_tokens=60, **settings)
    chain = pair.generate(PROMPT, gamma=2, max_new_tokens=60)
    assert result.stats.target_passes < chain.stats.target_passes


@pytest.mark.filterwarnings("ignore:Drafting stopped", "ignore:The text ends here")
@pytest.mark.parametrize("positions", [(32, 128), (128, 32)])
def test_a_tree_at_the_end_of_either_context(positions):
    large, small = (tiny("gpt2", seed, n_positions=n) for seed, n in enumerate(positions))
    prompt = list(range(22))
    expected = plain(large, prompt, min(30, positions[0] - 22))
    for method, gamma in [("tree", 5), ("auto", "auto"), ("lookup", 16)]:
        result = decoder(large, small).generate(
            prompt, method=method, gamma=gamma, max_new_tokens=30
        )
        assert result.token_ids == expected


def test_a_tree_of_a_models_own_drafts_grows_to_its_greatest_depth(target):
    pair = with_free_rows(decoder(target, target))
    result = pair.generate(PROMPT, method="tree", gamma=4, max_new_tokens=60)
    assert result.stats.alpha == 1
    assert [len(step.token_ids) for step in result.steps[-5:-1]] == [5] * 4


@pytest.mark.parametrize("method", ["chain", "tree", "lookup"])
def test_nothing_learnt_in_one_run_speeds_the_next(pair, method):
    first, *again = (
        [
            step.nodes
            for step in pair.generate(PROMPT, method=method, gamma=4, max_new_tokens=40).steps
        ]
        for _ in range(3)
    )
    assert again == [first, first]


def test_the_ratio_test_refuses_a_tree_unless_greedy(pair, target):
    settings = {"method": "tree", "verifier": "rejection", "max_new_tokens": 9}
    with pytest.raises(SpecdecError, match="cannot check a tree exactly"):
        pair.stream(PROMPT, temperature=1, **settings)
    assert pair.generate(PROMPT, **settings).token_ids == plain(target, PROMPT, 9)


@pytest.mark.usefixtures("steady_costs")
@pytest.mark.parametrize("names", [("gpt_neo", "gpt2"), ("gpt2", "gpt_neo")])
def test_a_model_that_takes_no_tree_gets_chains(names):
    large, small = map(tiny, names)
    pair = decoder(large, small)
    with pytest.raises(SpecdecError, match=r"(?i)neo.* cannot take a tree"):
        pair.stream(PROMPT, method="tree")
    result = costed(pair).generate(PROMPT * 3, max_new_tokens=40)
    assert result.token_ids == plain(large, PROMPT * 3, 40)
    assert all(is_chain(step) for step in result.steps)
    assert any(sum(node.source == "model" for node in step.nodes) > 1 for step in result.steps)
    # At the same costs, models that can take a tree do get one.
    others = costed(decoder(tiny("gpt2"), tiny("gpt2", seed=1)))
    assert not all(is_chain(step) for step in others.generate(PROMPT * 3, max_new_tokens=40).steps)


@pytest.mark.parametrize("method", ["chain", "tree"])
def test_a_method_that_needs_a_draft_model_says_so(target, method):
    with pytest.raises(SpecdecError, match=f"A {method} needs a draft model"):
        decoder(target).stream(PROMPT, method=method)
