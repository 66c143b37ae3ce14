"""A Result's table holds the models' own p, q and log-probability, with or without `inspect`."""

import json
import pickle
from dataclasses import asdict, replace

import numpy as np
import pandas
import pytest
from scipy.special import log_softmax

from tests.chatting import chatty
from tests.support import PROMPT, RUNNERS, decoder, logits_of, processed

CUTS = {"temperature": 0.7, "top_k": 5, "top_p": 0.9}
CASES = [
    {"method": "chain"},
    {"method": "tree", **CUTS},
    {"method": "chain", "verifier": "rejection", "repetition_penalty": 1.3, **CUTS},
    {"method": "baseline", "repetition_penalty": 1.3},
    {"method": "lookup", "temperature": 2},
]
SHORT = {"gamma": 3, "max_new_tokens": 16, "seed": 1}


def check(result, prompt, target, draft, settings):
    """Compares every row with transformers' logits and processors."""
    rows, text = result.table(), prompt + result.token_ids
    sampling = {name: v for name, v in settings.items() if name not in ("method", "verifier")}
    p_logits, q_logits = logits_of(target, text), logits_of(draft, text)
    assert [row["token"] for row in rows if row["kept"]] == result.token_ids
    for row in rows:
        if row["kept_token"] is None:  # It follows a dropped draft.
            assert (row["verdict"], row["p"], row["logprob"]) == ("discarded", None, None)
            continue
        context = text[: len(prompt) + row["position"] - 1]
        at, token = len(context) - 1, row["token"]
        assert row["logprob"] == pytest.approx(log_softmax(p_logits[at])[token], abs=1e-4)
        p, q = (processed(each[at], context, **sampling)[token] for each in (p_logits, q_logits))
        assert row["p"] == pytest.approx(p, abs=1e-4)
        if row["source"] == "model" or row["q"] is not None:
            assert row["q"] == pytest.approx(q, abs=1e-4)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("settings", CASES)
def test_a_plain_generate_fills_the_table(target, draft, runner, settings):
    result = decoder(target, draft, runner=runner).generate(PROMPT, **SHORT, **settings)
    check(result, PROMPT, target, draft, settings)
    assert not any(step.decisions for step in result.steps)


def test_each_text_of_a_batch_gets_its_own_figures(target, draft):
    prompts, settings = [PROMPT, PROMPT[:2], PROMPT[1:]], CASES[2]
    results = decoder(target, draft).generate_batch(prompts, batch_size=2, **SHORT, **settings)
    for prompt, result in zip(prompts, results, strict=True):
        check(result, prompt, target, draft, settings)


def test_a_race_has_both_lanes_in_one_frame(target, draft):
    race = decoder(target, draft).race(PROMPT, method="chain", **SHORT, **CUTS)
    frame = pandas.DataFrame(pickle.loads(pickle.dumps(race)).table())
    ours, plain = (frame[frame.kept & (frame.lane == lane)] for lane in frame.lane.unique())
    check(race.baseline, PROMPT, target, draft, CUTS)
    np.testing.assert_allclose(ours[["position", "logprob"]], plain[["position", "logprob"]], 1e-4)
    assert (frame.verdict == "accepted").sum() == race.speculative.stats.accepted > 0
    assert frame[["p", "q", "logprob"]].dtypes.tolist() == [float] * 3


def test_a_conversations_later_turn_has_the_figures_of_a_whole_reading():
    pair = chatty()[0]
    chat = pair.conversation(method="chain", **SHORT)
    _, turn = chat.send("Who spoke?"), chat.send("Why?")
    whole = pair.generate(chat.messages[:-1], method="chain", **SHORT)
    ours, theirs = ([r["logprob"] for r in each.table() if r["kept"]] for each in (turn, whole))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_the_figures_are_gathered_off_the_clock(target, draft, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("specdec.core.stopwatch.perf_counter", lambda: now[0])

    def an_hour(scores, tokens):
        now[0] += 3600
        return [0.0] * len(tokens)

    monkeypatch.setattr("specdec.core.chances._log_softmax", an_hour)
    result = decoder(target, draft).generate(PROMPT, method="chain", **SHORT)
    assert result.stats.decode_seconds == 0 < now[0]


def test_a_results_steps_equal_a_streams_and_are_json_data(target, draft):
    pair, settings = decoder(target, draft), SHORT | CUTS | {"method": "chain"}
    steps = pair.generate(PROMPT, **settings).steps
    for step, streamed in zip(steps, pair.stream(PROMPT, **settings), strict=True):
        assert step == replace(streamed, seconds=step.seconds, clock=step.clock)
        assert json.loads(json.dumps(asdict(step), allow_nan=False))["chances"]
