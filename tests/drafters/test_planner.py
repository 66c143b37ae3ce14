"""Real decoding on an imagined machine, whose clock moves only by what its passes cost."""

import itertools

import numpy as np
import pytest

from specdec.backends.cpu.runner import FusedRunner
from specdec.drafters.planner.costs import Costs
from specdec.events import quiet
from tests.support import PROMPT, always_wrong, blurred, decoder, tiny

CLIFF = np.interp(range(129), [1, 5, 6, 7, 128], [100, 105, 125, 200, 2620])  # by rows
# Quantised weights are read so quickly that each row of the tile costs something.
EIGHT_BITS = np.interp(range(129), [*range(1, 8), 128], [58, 59, 61, 64, 68, 72, 100, 1600])
FOUR_BITS = np.interp(range(129), [*range(1, 8), 128], [31, 32, 34, 37, 41, 45, 60, 1000])
WIDE_TILE = np.interp(range(129), [1, 6, 12, 13, 128], [100, 102, 120, 190, 1400])
TILED = {"bfloat16": CLIFF, "8 bits": EIGHT_BITS, "4 bits": FOUR_BITS}
FLAT = np.full(129, 100.0)


class Machine:
    def __init__(self, monkeypatch):
        self.now, self.stalls, self.passes = 0.0, iter(()), CLIFF
        self.rows = []  # of each of the target's passes
        read = FusedRunner._pass

        def timed(runner, trees, logits):
            rows = sum(len(tree) - runner._slots[i].tentative for i, tree in trees.items())
            if runner._model is not self.pair._pair.target:
                self.now += self.step * (0.9 + 0.1 * rows)
            elif logits:
                self.rows.append(rows)
                self.now += self.passes[rows] + next(self.stalls, 0)
            return read(runner, trees, logits)

        self.start = lambda: monkeypatch.setattr(FusedRunner, "_pass", timed)
        monkeypatch.setattr("specdec.core.stopwatch.perf_counter", lambda: self.now)

    def load(self, target, draft, step):
        self.pair, self.step = decoder(target, draft, runner="fused"), step
        self.pair._pair.target.pass_sizes = 1, 4, 5, 6, 7, 16
        self.start()

    def run(self, prompt=PROMPT, **settings):
        return self.pair.generate(prompt, max_new_tokens=128, **settings)

    def speedup(self, **settings):
        return self.run(**settings).stats.tokens_per_second * self.passes[1]

    def batch_speedup(self, texts, size, **settings):
        def seconds(**how):
            started = self.now
            self.pair.generate_batch(prompts, batch_size=size, max_new_tokens=48, **how)
            return self.now - started

        prompts = [list(range(text, 20 + 2 * text)) for text in range(texts)]
        self.pair._pair.costs(quiet, size)
        return seconds(method="baseline") / seconds(**settings)


@pytest.fixture
def machine(monkeypatch):
    return Machine(monkeypatch)


@pytest.fixture(scope="module")
def wide():
    """With so many tokens, its text hardly repeats, and lookup saves nothing."""
    return tiny(vocab_size=3000)


def sizes(result):
    return [sum(node.source != "target" for node in step.nodes) for step in result.steps]


def test_costs_are_the_machines_despite_a_busy_moment(machine, target):
    machine.load(target, target, step=10)
    machine.stalls = iter([0, 900, 0, 40])
    costs = machine.pair._pair.costs(quiet)
    np.testing.assert_allclose(costs.target_pass, CLIFF[1:17])
    assert (costs.draft_step, costs.draft_token) == pytest.approx((10, 1), rel=0.1)
    assert costs.budget == 5
    assert Costs((1.0,)).budget == 0


@pytest.mark.parametrize("step", [1, 5, 20, 100])
@pytest.mark.parametrize("passes", [CLIFF, FLAT], ids=["cliff", "flat"])
def test_auto_backs_off_from_a_useless_draft(machine, wide, step, passes):
    machine.passes = passes
    machine.load(wide, always_wrong(wide), step)
    assert machine.speedup() > 0.95


@pytest.mark.parametrize("step", [5, 20])
def test_auto_takes_the_draft_up_again_when_it_gets_better(machine, wide, monkeypatch, step):
    machine.load(wide, wide, step)
    vocabulary, steps = machine.pair._pair.draft.vocabulary, machine.pair.stream(PROMPT)
    with monkeypatch.context() as patch:
        patch.setattr(vocabulary, "to_target", np.negative)
        bad = list(itertools.islice(steps, 40))
    assert sum(each.seconds.draft == 0 for each in bad[20:]) > 10
    assert len(list(steps)) < 88 / 2


@pytest.mark.parametrize("blur", [0, 0.005, 0.015])
def test_auto_is_as_fast_as_the_best_fixed_setting(machine, wide, blur):
    machine.load(wide, blurred(wide, blur), step=5)
    fixed = itertools.product(["chain", "tree"], range(1, 7))
    best = max(machine.speedup(method=method, gamma=gamma) for method, gamma in fixed)
    assert machine.speedup() > 0.95 * best > 1.3


def test_drafts_stop_where_a_pass_gets_dearer(machine, wide):
    machine.load(wide, blurred(wide, 0.01), step=5)
    assert 4 <= max(sizes(machine.run())) <= 5


@pytest.mark.parametrize("listed", [(1, 4, 5, 6, 7, 12), (1, 2, 4, 8, 16)])
@pytest.mark.parametrize("name", TILED)
def test_costs_follow_a_curve_or_a_step_between_the_listed_sizes(machine, target, name, listed):
    machine.passes = TILED[name]
    machine.load(target, target, step=4)
    machine.pair._pair.target.pass_sizes = listed
    costs = machine.pair._pair.costs(quiet)
    np.testing.assert_allclose(costs.target_pass[:6], TILED[name][1:7], rtol=0.02)


@pytest.mark.parametrize("passes", [EIGHT_BITS, FOUR_BITS], ids=["8 bits", "4 bits"])
def test_auto_is_as_fast_as_the_best_chain_where_each_row_costs(machine, wide, passes):
    machine.passes = passes
    machine.load(wide, blurred(wide, 0.005), step=4)
    best = max(machine.speedup(gamma=gamma) for gamma in (2, 3, 5))
    assert machine.speedup() > 0.95 * best > 1.3


@pytest.mark.parametrize("gamma", [5, 16])
@pytest.mark.parametrize(("passes", "tile"), [(CLIFF, 6), (EIGHT_BITS, 6), (WIDE_TILE, 12)])
def test_a_numeric_gamma_keeps_a_tree_on_the_tile(machine, wide, passes, tile, gamma):
    machine.passes = passes
    machine.load(wide, blurred(wide, 0.01), step=4)
    machine.pair._pair.target.pass_sizes = 1, tile, tile + 1, 2 * tile
    assert max(sizes(machine.run(method="tree", gamma=gamma))) == tile - 1


@pytest.mark.parametrize(("size", "rows"), [(2, 6), (3, 6), (4, 8)])
def test_a_batch_of_trees_shares_the_tile_or_has_one_draft_each(machine, wide, size, rows):
    machine.load(wide, blurred(wide, 0.01), step=4)
    machine.pair._pair.costs(quiet, size)
    machine.rows.clear()
    prompts = [[*PROMPT, text] for text in range(size)]
    machine.pair.generate_batch(prompts, batch_size=size, method="tree", gamma=4, max_new_tokens=32)
    assert max(machine.rows) == rows


def test_a_tree_with_a_numeric_gamma_takes_the_same_passes_on_a_busy_machine(machine, wide):
    machine.passes = FOUR_BITS
    machine.load(wide, blurred(wide, 0.01), step=4)
    calm = sizes(machine.run(method="tree", gamma=4))
    machine.stalls = iter(np.random.default_rng(0).exponential(25, 999))
    assert sizes(machine.run(method="tree", gamma=4)) == calm


def test_a_chain_is_shorter_where_the_draft_is_unsure(machine, wide):
    machine.passes = FLAT
    machine.load(wide, blurred(wide, 0.01), step=8)
    result = machine.run(method="chain")
    assert len(set(sizes(result))) > 2
    assert all(
        node.parent == i - 1 for step in result.steps for i, node in enumerate(step.nodes[:-1])
    )


def test_the_rounds_correct_a_cost_that_no_longer_holds(machine, wide):
    machine.load(wide, blurred(wide, 0.005), step=2)
    before = machine.run().steps[-10:]
    machine.step = 50  # as a small model's attention does, late in a long text
    after = machine.run().steps[-10:]
    assert sum(s.seconds.draft / 50 for s in after) < 0.7 * sum(s.seconds.draft / 2 for s in before)


def test_noise_does_not_shrink_the_drafts(machine, wide):
    machine.passes = FLAT
    machine.load(wide, blurred(wide, 0.015), step=2)
    calm = sizes(machine.run())
    machine.stalls = iter(np.random.default_rng(0).exponential(25, 999))
    assert np.mean(sizes(machine.run())[-20:-2]) > 0.6 * np.mean(calm[-20:-2])


def test_a_first_pass_that_also_captures_its_graph_is_not_its_cost(machine, target):
    machine.passes = FLAT
    machine.load(target, target, step=10)
    machine.stalls = iter([0, *[1000] * 5])
    assert machine.pair._pair.costs(quiet).target_pass == (100,) * 16


def test_auto_merges_both_sources_and_starts_each_text_afresh(machine):
    model = tiny(vocab_size=12)
    machine.load(model, blurred(model, 0.03), step=5)
    first = machine.run([1, 2, 3])
    assert any(len({node.source for node in step.nodes}) == 3 for step in first.steps)
    machine.run([4, 4])
    assert sizes(machine.run([1, 2, 3])) == sizes(first)


@pytest.mark.parametrize(("texts", "size"), [(2, 2), (4, 4), (8, 8), (12, 3)])
@pytest.mark.parametrize("passes", [CLIFF, FLAT], ids=["cliff", "flat"])
def test_auto_in_a_batch_backs_off_from_a_useless_draft(machine, wide, passes, texts, size):
    machine.passes = passes
    machine.load(wide, always_wrong(wide), step=5)
    assert machine.batch_speedup(texts, size) > 0.95


@pytest.mark.parametrize(("passes", "size"), [(CLIFF, 2), (CLIFF, 4), (CLIFF, 12), (FLAT, 8)])
def test_auto_in_a_batch_is_as_fast_as_the_best_chain_or_none(machine, wide, passes, size):
    machine.passes = passes
    machine.load(wide, blurred(wide, 0.005), step=5)
    best = max(1, *(machine.batch_speedup(size, size, gamma=gamma) for gamma in (1, 2, 4)))
    assert machine.batch_speedup(size, size) > 0.95 * best
