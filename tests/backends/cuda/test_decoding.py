"""Whole texts through the graphs, on the fallbacks."""

import dataclasses
import gc
import itertools
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from specdec import Decoder, SpecdecError
from specdec.backends.cuda.graphs import Graphs
from specdec.backends.cuda.verifier import DeviceVerifier
from specdec.core.loop import decode
from specdec.core.tree import Tree
from specdec.core.verifiers import COUPLED
from specdec.engine.request import Request
from specdec.engine.session import Session
from specdec.events import Result
from specdec.methods import VERIFIERS
from specdec.settings import Settings
from tests.backends.cuda.emulation import Watch
from tests.support import (
    FUSED,
    PROMPT,
    SecondChoice,
    blurred,
    decoder,
    loaded,
    padded_differently,
    plain,
    row,
    tiny,
)

SAMPLING = [
    {"temperature": 1},
    {"temperature": 0.8, "top_k": 7, "top_p": 0.9, "min_p": 0.4, "repetition_penalty": 1.3},
    {"repetition_penalty": 1.8},
]


@pytest.fixture
def pair(old_card, target, draft):
    return decoder(target, draft, device=old_card)


@pytest.fixture
def on_host(target, draft):
    return decoder(target, draft, runner="reference")


def rounds(result):
    return [[(node.token, node.verdict) for node in step.nodes] for step in result.steps]


@pytest.mark.parametrize("name", FUSED)
def test_each_architecture_equals_transformers(old_card, name):
    model = tiny(name)
    pair = decoder(model, blurred(model, 0.04), device=old_card)
    assert str(pair).count("fused runner (plain torch in CUDA graphs)") == 2
    result = pair.generate(PROMPT, gamma=3, max_new_tokens=24)
    assert result.token_ids == plain(model, PROMPT, 24)
    assert 0 < result.stats.alpha < 1


def test_any_gamma_prompt_and_limit_equals_transformers(pair, target):
    for gamma, prompt, limit in [
        (16, PROMPT, 20),
        (2, [4], 20),
        (4, PROMPT, 1),
        (4, PROMPT, 3),
    ]:
        result = pair.generate(prompt, gamma=gamma, max_new_tokens=limit)
        assert result.token_ids == plain(target, prompt, limit)
    long = [token % 100 for token in range(600)]  # two chunks, and a larger cache
    assert pair.generate(long, gamma=2, max_new_tokens=9).token_ids == plain(target, long, 9)


def test_repetition_penalty_sees_the_drafts_before_it(old_card, target):
    pair = decoder(target, target, device=old_card)
    result = pair.generate(PROMPT, gamma=7, max_new_tokens=60, repetition_penalty=1.8)
    assert result.token_ids == plain(target, PROMPT, 60, repetition_penalty=1.8)


def test_a_model_accepts_every_draft_of_its_own(old_card, target):
    pair = decoder(target, target, device=old_card)
    for settings in ({}, SAMPLING[1], SAMPLING[1] | {"verifier": "rejection"}):
        result = pair.generate(PROMPT, gamma=3, max_new_tokens=24, seed=0, **settings)
        assert (result.stats.acceptance_rate, result.stats.tokens_per_pass) == (1, 4)


@pytest.mark.parametrize("verifier", VERIFIERS)
def test_every_draft_and_verdict_equals_the_hosts(pair, on_host, verifier):
    assert str(pair).count("in CUDA graphs") == 2  # or the self-check has hidden a fault
    for sampling, seed in itertools.product(SAMPLING, (0, 2**64 - 1)):
        settings = {
            "gamma": 3,
            "max_new_tokens": 20,
            "seed": seed,
            "verifier": verifier,
            **sampling,
        }
        ours = pair.generate(PROMPT, **settings)
        assert rounds(ours) == rounds(on_host.generate(PROMPT, **settings))
        assert ours.stats.alpha < 1
        if verifier == "coupled":
            assert pair.generate(PROMPT, method="baseline", **settings).token_ids == ours.token_ids


@pytest.mark.parametrize("in_graphs", ["target", "draft"])
@pytest.mark.parametrize("verifier", VERIFIERS)
def test_either_model_may_run_elsewhere(pair, on_host, in_graphs, verifier):
    first, second = (pair, on_host) if in_graphs == "target" else (on_host, pair)
    mixed = Decoder(dataclasses.replace(first._pair, draft=second._pair.draft))
    settings = {"gamma": 2, "max_new_tokens": 20, "seed": 0, "temperature": 1, "verifier": verifier}
    assert rounds(mixed.generate(PROMPT, **settings)) == rounds(
        on_host.generate(PROMPT, **settings)
    )


def test_vocabularies_with_different_padding(old_card):
    larger, smaller = padded_differently()
    assert 125 in plain(larger, PROMPT, 40)
    for models in [(larger, smaller), (smaller, larger)]:
        ours, theirs = (
            decoder(*models, **options).generate(PROMPT, gamma=2, max_new_tokens=40)
            for options in ({"device": old_card}, {"runner": "reference"})
        )
        assert rounds(ours) == rounds(theirs)


def test_a_tree_is_checked_in_one_pass_and_its_path_kept(old_card, target):
    expected = plain(target, PROMPT, 20, repetition_penalty=1.5)
    runner = loaded(target, device=old_card).target.runner(1, 40)
    runner.prefill({0: PROMPT[:-1]})
    verify = DeviceVerifier(COUPLED)
    rows = {0: row(PROMPT, 20, repetition_penalty=1.5)}
    result = Result.of(s[0] for s in decode(runner, SecondChoice(PROMPT + expected), verify, rows))
    assert (result.token_ids, result.stats.target_passes) == (expected, 10)


@pytest.mark.parametrize("settings", [{}, SAMPLING[1], SAMPLING[1] | {"verifier": "rejection"}])
def test_a_round_replays_three_graphs_and_reads_the_device_once(pair, graph_runs, settings):
    steps, reads = pair.stream(PROMPT, gamma=3, max_new_tokens=20, **settings), []
    next(steps)
    graph_runs.clear()
    with Watch(reads.append):
        rest = list(steps)
    assert len(reads) == len(rest) > 3
    assert [key[0] for key, _ in graph_runs[:6]] == ["draft", "pass", "verify"] * 2
    assert not any(captured for _, captured in graph_runs)  # never on the clock
    assert all(min(s.seconds.target, s.seconds.verify) > 0 for s in rest)


def test_the_next_text_captures_nothing_and_inherits_nothing(pair, target, graph_runs):
    pair.generate(PROMPT, gamma=3, max_new_tokens=9)
    with torch.inference_mode():
        for idle in pair._pair.target._idle:
            idle.workspaces[0].cache.fill_(torch.nan)
    graph_runs.clear()
    assert pair.generate([8, 9], gamma=3, max_new_tokens=12).token_ids == plain(target, [8, 9], 12)
    assert not any(captured for _, captured in graph_runs)


def test_graphs_outlive_others_and_the_callers_inference_mode(pair, target, draft, old_card):
    settings = {"gamma": 2, "max_new_tokens": 6, "temperature": 1, "seed": 0}
    with torch.inference_mode():
        first = pair.generate(PROMPT, **settings)
    decoder(target, device=old_card)  # its self-check makes graphs, and destroys them
    torch.cuda.empty_cache()
    assert rounds(pair.generate(PROMPT, **settings)) == rounds(first)


def test_a_capture_that_ran_out_of_memory_is_made_again_off_the_clock(
    pair, graph_runs, monkeypatch
):
    def run_out(*args):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    with monkeypatch.context() as patch:
        patch.setattr(Graphs, "_capture", run_out)
        with pytest.raises(SpecdecError, match="Memory ran out"):
            pair.generate(PROMPT, gamma=2)
    request = Request(pair._pair, PROMPT, Settings(gamma=2, max_new_tokens=9))
    lane = Session([request]).steps()
    graph_runs.clear()
    assert len(Result.of(lane).token_ids) == 9
    assert not any(captured for _, captured in graph_runs)


def test_threads_that_share_a_decoder_get_their_solo_results(pair, target):
    prompts = [[token] for token in range(4)]
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda p: pair.generate(p, gamma=2, max_new_tokens=12), prompts)
    assert [result.token_ids for result in results] == [plain(target, p, 12) for p in prompts]


def test_a_decoder_frees_its_caches_without_the_collector(old_card, target, draft):
    pair = decoder(target, draft, device=old_card)
    gc.disable()
    try:
        pair.generate(PROMPT, gamma=2, max_new_tokens=5)
        caches = [
            weakref.ref(m._idle[0].workspaces[0].cache)
            for m in (pair._pair.target, pair._pair.draft.model)
        ]
        del pair
        assert [cache() for cache in caches] == [None, None]
    finally:
        gc.enable()


def test_logits_that_are_not_finite_stop_a_target_and_only_slow_a_draft(pair, target):
    def spoil(model):
        model.network.final_norm = model.network.final_norm * np.inf
        model._idle.clear()

    spoil(pair._pair.draft.model)
    assert pair.generate(PROMPT, gamma=2, max_new_tokens=6).token_ids == plain(target, PROMPT, 6)
    spoil(pair._pair.target)
    for settings in ({}, SAMPLING[1], SAMPLING[0] | {"verifier": "rejection"}):
        with pytest.raises(SpecdecError, match="not finite"):
            pair.generate(PROMPT, gamma=2, max_new_tokens=6, **settings)


def test_a_full_cache_raises_rather_than_overruns(pair):
    with pytest.raises(IndexError, match="holds only 4"):
        pair._pair.target.runner(1, 4).extend({0: Tree.chain([1] * 5)})
