"""The planner with heads, on an imagined machine whose clock moves by what passes cost."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from specdec.backends.cpu.runner import FusedRunner
from specdec.drafters.acceptance import ModelAcceptance
from specdec.events import quiet
from specdec.heads.block import BlockState
from specdec.heads.protocol import Guesses
from tests.drafters.test_planner import CLIFF, sizes
from tests.support import PROMPT, decoder, tiny
from tests.tiny_heads import write_head

TOKENS, WORDS = 96, 3000


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    target = tiny(vocab_size=WORDS)
    folder = write_head(tmp_path_factory.mktemp("head"), "deepspec-dspark", target.config)
    pair = decoder(target, folder, runner="fused")
    pair._pair.target.pass_sizes = 1, 4, 5, 6, 7, 16
    answer = pair.generate(PROMPT, method="baseline", max_new_tokens=TOKENS + 8).token_ids
    return pair, PROMPT + answer


@pytest.fixture
def imagine(scene, monkeypatch):
    """Makes the head right at a share of positions. An `honest` one knows at which."""
    (pair, text), clock, read = scene, SimpleNamespace(now=0.0, passes=CLIFF), FusedRunner._pass

    def timed(runner, trees, logits):
        clock.now += clock.passes[sum(map(len, trees.values()))] if logits else 0
        return read(runner, trees, logits)

    monkeypatch.setattr(FusedRunner, "_pass", timed)
    for module in ("core.stopwatch", "drafters.planner.head_costs"):
        monkeypatch.setattr(f"specdec.{module}.perf_counter", lambda: clock.now)

    def imagine(block, share, honest=False, passes=CLIFF):
        clock.passes = passes
        is_right = np.random.default_rng(0).random(len(text) + 8) < share

        def guess(state, _tokens, depths, _memories):
            clock.now += 0.1 if any(depths) else block
            spots = [state.length + 1 + depth for depth in depths]
            logits = torch.zeros(len(spots), WORDS)
            for row, at in zip(logits, spots, strict=True):
                row[(text[at] + (not is_right[at])) % WORDS] = 9
            sure = [0.02 + 0.96 * is_right[at] if honest else 0.5 for at in spots]
            state._memories += [None] * len(spots)
            return Guesses(logits, torch.tensor(sure))

        monkeypatch.setattr(BlockState, "_guess", guess)
        pair._pair._costs = None
        return pair

    return imagine


def run(pair, **how):
    return pair.generate(PROMPT, max_new_tokens=TOKENS, **how)


def speedup(pair, **how):
    return run(pair, **how).stats.tokens_per_second * CLIFF[1]


def test_a_block_is_timed_apart_from_its_further_guesses(imagine):
    costs = imagine(block=40, share=1)._pair.costs(quiet)
    assert (costs.opening + costs.draft_step, costs.draft_step) == pytest.approx((40, 0.1))


def test_a_block_that_no_single_guess_would_repay_is_drafted_whole(imagine):
    pair = imagine(block=70, share=0.95)
    best = max(speedup(pair, gamma=gamma) for gamma in (3, 4, 5))
    assert speedup(pair) > 0.9 * best > 1.7


@pytest.mark.parametrize(("block", "share"), [(30, 0), (600, 0.8)])
def test_auto_backs_off_from_a_head_that_does_not_pay(imagine, block, share):
    pair = imagine(block, share)
    assert speedup(pair, gamma=4) < 0.8
    assert speedup(pair) > 0.92


def test_an_honest_confidence_ends_the_draft_before_its_first_mistake(imagine):
    dear_rows = 88.0 + 12 * np.arange(129)
    blind, honest = (run(imagine(10, 0.7, honest, dear_rows)) for honest in (False, True))
    assert honest.stats.acceptance_rate > blind.stats.acceptance_rate + 0.2
    assert honest.stats.tokens_per_second > blind.stats.tokens_per_second
    assert max(sizes(honest)) >= 4


def test_a_confidence_that_misleads_is_no_longer_trusted():
    acceptance, best = ModelAcceptance(confident=True), (np.array([7, 8]), np.array([9.0, 0.0]))
    first = acceptance.rate(*best, None, 0, 0.05)
    for _ in range(5):
        acceptance.observe(acceptance.rate(*best, None, 0, 0.05), 7)
    assert first.chances[0] < 0.6 < 0.9 < acceptance.rate(*best, None, 0, 0.05).chances[0]
