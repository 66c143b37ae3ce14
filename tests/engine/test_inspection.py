"""A Step's decisions hold the true p and q, and explain its tokens."""

import math

import pytest

from tests.support import PROMPT, RUNNERS, decoder, logits_of, processed

SAMPLING = {"temperature": 0.9, "top_p": 0.95, "min_p": 0.1, "repetition_penalty": 1.2}
CASES = [
    ({"method": "tree"}, {}),
    ({"method": "tree"}, SAMPLING),
    ({"method": "chain", "verifier": "rejection"}, SAMPLING),
    ({"method": "lookup", "verifier": "rejection"}, SAMPLING),
    ({"method": "baseline"}, SAMPLING),
]


def decided(result, prompt):
    """Each new token's context, decision and node, with the drafts at its position."""
    text = list(prompt)
    for step in result.steps:
        kept = [node for node in step.nodes if node.verdict not in ("rejected", "discarded")]
        for node, decision in zip(kept, step.decisions, strict=True):
            rivals = [n for n in step.nodes if n.parent == decision.after and n.source != "target"]
            assert node.parent == decision.after
            yield text[:], decision, node, rivals
            text.append(node.token)


def check(pair, target, draft, how, sampling):
    settings = {"gamma": 3, "max_new_tokens": 24, "seed": 2, **how, **sampling}
    result, rules = pair.generate(PROMPT * 2, inspect=True, **settings), set()
    for context, decision, node, drafts in decided(result, PROMPT * 2):
        options = {option.token: option for option in decision.options}
        p, q = (processed(logits_of(m, context)[-1], context, **sampling) for m in (target, draft))
        assert {p.argmax(), node.token, *(each.token for each in drafts)} <= set(options)
        for token, option in options.items():
            assert option.p == pytest.approx(p[token], abs=2e-4)
            if any(each.source == "model" for each in drafts):
                assert option.q == pytest.approx(q[token], abs=2e-4)
        rules.add(decision.rule)
        if decision.rule == "ratio":
            guess = options[drafts[0].token]
            assert (decision.random < guess.p / guess.q) == (node.verdict == "accepted")
            assert node.verdict == "accepted" or options[node.token].residual > 0 == guess.residual
        else:
            possible = [option for option in decision.options if option.p]
            best = max(possible, key=lambda option: math.log(option.p) + (option.noise or 0))
            assert best.token == node.token
    assert ("ratio" in rules, "greedy" in rules) == ("verifier" in how, not sampling)
    return result, settings


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(("how", "sampling"), CASES)
def test_decisions_equal_transformers_and_change_nothing(target, draft, runner, how, sampling):
    pair = decoder(target, draft, runner=runner)
    result, settings = check(pair, target, draft, how, sampling)
    unseen = pair.generate(PROMPT * 2, **settings)
    assert [step.nodes for step in unseen.steps] == [step.nodes for step in result.steps]
    assert not any(step.decisions for step in unseen.steps)
