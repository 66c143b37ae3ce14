"""Heads as drafts. With so few tokens, even a random head's guesses are often kept."""

import functools
import itertools
import json
from collections import Counter
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from specdec.backends.cpu.runner import FusedRunner
from specdec.backends.taps import Taps
from specdec.engine.caches import Caches
from specdec.engine.request import Request
from specdec.engine.session import Session
from specdec.engine.turns import open_lanes, take_turns
from specdec.events import Result
from specdec.heads.state import State
from specdec.methods import BASELINE, Method
from specdec.race.recording import Recording
from specdec.settings import Settings
from tests.support import costed, decoder, logits_of, plain, processed, slow, tiny
from tests.tiny_heads import FAMILIES, LAYOUTS, read_head, write_head

PROMPT = [5, 1, 3, 4, 0, 6, 2, 2, 5]
WARM = {"temperature": 3.0, "seed": 4}
METHODS = [("chain", 3), ("chain", 16), ("tree", 3), ("auto", "auto")]

pytestmark = pytest.mark.usefixtures("steady_costs")


@pytest.fixture(scope="module")
def target():
    return tiny(vocab_size=8, num_hidden_layers=4)


@pytest.fixture(scope="module")
def load(target, tmp_path_factory):
    @functools.cache
    def load(layout, runner="fused", **changes):
        folder = write_head(tmp_path_factory.mktemp("head"), layout, target.config, **changes)
        return costed(decoder(target, folder, runner=runner)), read_head(folder, target)

    return load


@torch.no_grad()
def afresh(head, target, text, branch):
    """Returns what a new head says after a branch, given transformers' states of the whole text."""
    hidden = target(torch.tensor([text[:-1]]), output_hidden_states=True).hidden_states
    state = head.state(len(text))
    state.read(text[:-1], torch.cat([hidden[tap][0] for tap in head.spec.taps], -1))
    guesses = state.begin(text[-1], len(branch) + 1)
    for parent, token in enumerate(branch):
        guesses = state.extend([token], [parent])
    return guesses


def check_drafts(result, head, target, prompt, **sampling):
    """Compares every q and every confidence with a head that has seen no rejected draft."""
    text, checked = list(prompt), 0
    for step in result.steps:
        branches = {-1: []}
        for index, (node, chance) in enumerate(zip(step.nodes, step.chances, strict=True)):
            branch = branches[node.parent]
            branches[index] = [*branch, node.token]
            if chance and chance.q is not None:
                guesses = afresh(head, target, text, branch)
                q = processed(guesses.logits[0].numpy(), text + branch, **sampling)
                assert chance.q == pytest.approx(q[node.token], abs=2e-4)
                is_first = all(each.parent != node.parent for each in step.nodes[:index])
                own = guesses.logits[0].softmax(-1)[node.token]
                own = guesses.confidence if head.spec.has_confidence and is_first else own
                own = None if node.source == "target" else pytest.approx(own.item(), abs=2e-4)
                assert step.head.confidences[index] == own
                checked += 1
        text += step.token_ids
    assert checked > len(result.steps) / 2


@pytest.mark.parametrize("runner", ["fused", slow("reference")])
@pytest.mark.parametrize("layout", [n if n in FAMILIES else slow(n) for n in LAYOUTS])
def test_every_method_gives_the_baselines_ids(load, target, layout, runner):
    pair, _ = load(layout, runner)
    sampled = pair.generate(PROMPT, method="baseline", max_new_tokens=24, **WARM).token_ids
    for method, gamma in METHODS:
        how = {"method": method, "gamma": gamma, "max_new_tokens": 24}
        assert pair.generate(PROMPT, **how).token_ids == plain(target, PROMPT, 24)
        result = pair.generate(PROMPT, **how, **WARM)
        assert result.token_ids == sampled
        assert 0 < result.stats.alpha < 1


@pytest.mark.parametrize("layout", [n if n in FAMILIES else slow(n) for n in LAYOUTS])
def test_drafts_after_rejections_are_those_of_a_new_head(load, target, layout):
    pair, head = load(layout)
    ways = [{"method": method, "gamma": gamma} for method, gamma in METHODS[1:]]
    for how in [*ways, {"verifier": "rejection"}]:
        result = pair.generate(PROMPT, max_new_tokens=20, **how, **WARM)
        check_drafts(result, head, target, PROMPT, temperature=3.0)
        assert 0 < result.stats.alpha < 1


@pytest.mark.parametrize("layout", ["speculators-dspark", slow("z-lab"), slow("specforge-eagle3")])
def test_the_p_q_test_keeps_the_targets_distribution(load, target, layout):
    """The first head has both a Markov term and a reduced vocabulary, each of which changes q."""
    (pair, _), sampling, count = load(layout), {"temperature": 2.0, "top_k": 5}, 600
    how = {"verifier": "rejection", "gamma": 2, "max_new_tokens": 3, **sampling}
    results = pair.generate_batch([PROMPT] * count, seed=0, **how)
    seen = Counter(tuple(result.token_ids[:2]) for result in results)

    def p(text):
        return processed(logits_of(target, text)[-1], text, **sampling)

    joint = np.array([share * p([*PROMPT, token]) for token, share in enumerate(p(PROMPT))])
    counts = np.array([seen[both] for both in np.ndindex(joint.shape)])
    expected = count * joint.ravel()
    common = expected >= 5
    assert not counts[expected == 0].any()
    pooled = (np.append(each[common], each[~common].sum() + 1e-9) for each in (counts, expected))
    assert chisquare(*pooled).pvalue > 0.001
    assert (
        0.1 < np.mean([result.steps[0].nodes[0].verdict == "accepted" for result in results]) < 0.9
    )


@pytest.mark.parametrize("layout", FAMILIES)
def test_a_batch_drafts_as_each_text_would_alone(load, target, layout):
    (pair, head), prompts = load(layout), [PROMPT, [3], PROMPT[::-1] * 2, [1, 2]]
    for how in ({"gamma": 3}, {}):
        how |= {"max_new_tokens": 10, "temperature": 3.0}
        results = pair.generate_batch(prompts, batch_size=2, seed=0, **how)
        for seed, (prompt, result) in enumerate(zip(prompts, results, strict=True)):
            alone = pair.generate(prompt, seed=seed, **how | {"method": "baseline"})
            assert result.token_ids == alone.token_ids
            check_drafts(result, head, target, prompt, temperature=3.0)


@pytest.fixture
def reads(monkeypatch):
    """Counts the positions that heads read."""
    counted, read = [], State.read

    def counting(state, tokens, features):
        counted.append(len(tokens))
        read(state, tokens, features)

    monkeypatch.setattr(State, "read", counting)
    return counted


def turn(pair, caches, prompt, **how):
    settings = Settings.parse({"gamma": 3, "max_new_tokens": 8, **WARM, **how})
    session = Session([Request(pair._pair, prompt, settings)], caches=caches)
    return Result.of(session.steps(chances=True))


@pytest.mark.parametrize("runner", ["fused", "reference"])
@pytest.mark.parametrize("layout", FAMILIES[1:])
def test_a_later_turn_reads_only_what_is_new(load, target, reads, layout, runner):
    (pair, head), caches = load(layout, runner), Caches()
    longer = [*PROMPT * 3, *turn(pair, caches, PROMPT * 3).token_ids, 1, 2, 3]
    for prompt in (longer, [*longer[:20], (longer[20] + 1) % 8, 7, 7]):
        reads.clear()
        result = turn(pair, caches, prompt)
        assert sum(reads) < 8 + 8
        check_drafts(result, head, target, prompt, temperature=3.0)


def test_the_target_reads_again_what_the_head_has_missed(load, target):
    (pair, head), caches = load("specforge-eagle3"), Caches()
    turn(pair, caches, PROMPT, method="lookup")
    check_drafts(turn(pair, caches, PROMPT * 2), head, target, PROMPT * 2, temperature=3.0)
    interrupted = mock.patch.object(State, "read", side_effect=KeyboardInterrupt)
    with interrupted, pytest.raises(KeyboardInterrupt):
        turn(pair, caches, PROMPT * 3)
    check_drafts(turn(pair, caches, PROMPT * 4), head, target, PROMPT * 4, temperature=3.0)


def test_states_do_not_pile_up_behind_an_idle_head(load, target, reads, monkeypatch):
    monkeypatch.setattr("specdec.drafters.head_model._MOST_WAITING", 10)
    pair = costed(decoder(target, load("z-lab")[0]._pair.draft.plan.name), draft_step=1e4)
    monkeypatch.setattr("specdec.drafters.planner.planner.Planner.takes_trial", lambda *_: False)
    reads.clear()
    result = pair.generate(PROMPT, max_new_tokens=60, **WARM)
    assert not any(step.head for step in result.steps)
    assert sum(reads) > len(PROMPT) + 40


@pytest.mark.filterwarnings("ignore:Drafting stopped")
@pytest.mark.parametrize("runner", ["fused", "reference"])
@pytest.mark.parametrize("context", [4096, 16])
def test_a_prompts_states_are_held_one_pass_at_a_time(load, target, monkeypatch, runner, context):
    pair, head = load("specforge-eagle3", runner, max_position_embeddings=context)
    held, commit, prompt = [], Taps.commit, PROMPT * 7

    def watched(taps, place, *rest):
        commit(taps, place, *rest)
        held.append(sum(len(part.states) for part in taps._kept.get(place, ())))

    monkeypatch.setattr(Taps, "commit", watched)
    monkeypatch.setattr(pair._pair.target, "prefill_chunk", 8)
    result = pair.generate(prompt, gamma=3, max_new_tokens=8, **WARM)
    assert max(held) == 8
    if context > len(prompt):
        check_drafts(result, head, target, prompt, temperature=3.0)


@pytest.mark.parametrize("runner", ["fused", "reference"])
@pytest.mark.parametrize("layout", FAMILIES[1:])
def test_lanes_with_a_head_share_one_reading_of_the_prompt(load, target, reads, layout, runner):
    (pair, head), prompt = load(layout, runner), PROMPT * 3
    request = Request(pair._pair, prompt, Settings.parse({"max_new_tokens": 12, **WARM}))
    methods, kind = [Method.of("chain", g) for g in (1, 2, 4)], type(pair._pair.target.runner(1, 1))
    reads.clear()
    with mock.patch.object(kind, "prefill", autospec=True, side_effect=kind.prefill) as prefill:
        _, *sessions = open_lanes([request], [BASELINE, *methods])
    read = len(prompt) - 1
    assert (sum(len(call.args[1][0]) for call in prefill.call_args_list), reads) == (
        2 * read,
        [read],
    )
    lanes = {lane: session.steps(chances=True) for lane, session in enumerate(sessions)}
    steps = list(take_turns(lanes, lambda step: len(step.token_ids)))
    results = [Result.of(step for lane, step in steps if lane == own) for own in lanes]
    for result in results:
        check_drafts(result, head, target, prompt, temperature=3.0)


@pytest.mark.parametrize("length", [9, 30])
def test_past_the_heads_context_the_target_goes_on_alone(load, target, length):
    (pair, _), prompt = load("z-lab", max_position_embeddings=16), (PROMPT * 4)[:length]
    with pytest.warns(UserWarning, match="Drafting stopped: the head reads only 16 tokens"):
        result = pair.generate(prompt, gamma=3, max_new_tokens=20)
    assert result.token_ids == plain(target, prompt, 20)


def test_a_conversation_past_the_heads_context_is_not_read_again_in_each_turn(load, target):
    (pair, head), caches = load("z-lab", max_position_embeddings=16), Caches()
    longer = [*PROMPT * 3, *turn(pair, caches, PROMPT * 3).token_ids, 1, 2, 3]
    with mock.patch.object(
        FusedRunner, "prefill", autospec=True, side_effect=FusedRunner.prefill
    ) as prefill:
        result = turn(pair, caches, longer)
    assert [len(call.args[1][0]) for call in prefill.call_args_list] == [3]
    assert result.token_ids == turn(pair, Caches(), longer, method="baseline").token_ids
    check_drafts(turn(pair, caches, PROMPT[:6]), head, target, PROMPT[:6], temperature=3.0)


def test_only_the_lane_with_the_head_pays_for_it(load, monkeypatch):
    (pair, _), clock, taps = load("z-lab"), SimpleNamespace(now=0), {}
    tap, prefill, read = FusedRunner.tap, FusedRunner.prefill, State.read

    def noting(runner, asked):
        taps[runner] = asked
        tap(runner, asked)

    def costing(work, seconds):
        def timed(owner, *arguments):
            clock.now += seconds(owner)
            work(owner, *arguments)

        return timed

    monkeypatch.setattr(FusedRunner, "tap", noting)
    monkeypatch.setattr(
        FusedRunner, "prefill", costing(prefill, lambda r: 100 + 10 * bool(taps[r]))
    )
    monkeypatch.setattr(State, "read", costing(read, lambda _: 1))
    monkeypatch.setattr("specdec.engine.session.perf_counter", lambda: clock.now)
    race = pair.race(PROMPT, gamma=3, max_new_tokens=6)
    assert (race.speculative.stats.prefill_seconds, race.baseline.stats.prefill_seconds) == (
        111,
        100,
    )
    assert race.same_text
    assert sorted(map(bool, taps.values())) == [False, True]
    request = Request(pair._pair, PROMPT, Settings(max_new_tokens=6))
    lanes = open_lanes([request], [Method.of("chain", 1), BASELINE, Method.of("chain", 2)])
    assert [next(lane.steps()).seconds.prefill for lane in lanes] == [111, 100, 111]


@pytest.mark.parametrize(
    ("layout", "kind", "block"),
    [("z-lab", "DFlash", 4), ("deepspec-dspark", "DSpark", 5), ("specforge-eagle3", "EAGLE-3", 0)],
)
def test_a_recording_says_what_the_head_did(load, tmp_path, layout, kind, block):
    pair, head = load(layout)
    race = pair.race(PROMPT, gamma=7, max_new_tokens=30, **WARM)
    race.save(tmp_path / "race.json")
    data = json.loads((tmp_path / "race.json").read_text())
    assert Recording.read(tmp_path / "race.json").model_dump() == data
    about = {"kind": kind, "taps": list(head.spec.taps), "layers": 4, "block": block}
    assert (data["version"], data["race"]["models"][1]["head"]) == (2, about)
    assert not any("head" in step for step in data["lanes"]["baseline"])
    for before, step in itertools.pairwise(race.speculative.steps[:4]):
        drafts = len(step.nodes) - 1
        assert (drafts, step.head.read) == (block or 7, len(before.token_ids))
        assert (step.head.block, step.head.passes) == ((True, 1) if block else (False, 7))
        given = [each is not None for each in step.head.confidences]
        assert given == [True] * drafts + [False]
