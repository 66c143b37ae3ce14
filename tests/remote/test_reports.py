"""Checks that a race claims of each kind of server only what that server reports."""

import json
import threading
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specdec.remote.answer import unthought
from specdec.remote.chunks import Chunk, Round
from specdec.remote.pair import ServerPair
from specdec.remote.race import race
from specdec.remote.writers import RunningCounts, explain_afterwards
from specdec.settings import Settings
from tests.mock_servers import (
    KEPT,
    PASSES,
    TEXT,
    Mock,
    chunks_of,
    delta,
    mock_pair,
    plain,
    raced,
    sglang,
    stream,
    vllm,
)

# A pass is a round, or None if it had no draft.
passes = st.lists(st.none() | st.integers(0, 4).map(lambda kept: Round(4, kept)), max_size=12)


def tokens_of(passes):
    """Returns each token's true writer and the number of its pass. The prompt's pass is 0."""
    kept = [0, *(each.accepted if each else 0 for each in passes)]
    return [(who, at) for at, count in enumerate(kept) for who in [*["draft"] * count, "target"]]


def check_writers(chunks, truth):
    for low, chunk in zip([0, *(chunk.tokens for chunk in chunks)], chunks, strict=False):
        writers = [who for who, _ in truth[low : chunk.tokens]]
        if chunk.writer == "round":
            assert writers == ["draft"] * (len(writers) - 1) + ["target"]
        elif chunk.writer:
            assert set(writers) == {chunk.writer}


@given(passes, st.sets(st.integers(1, 30)))
def test_running_counts_never_name_the_wrong_writer(passes, silent):
    truth, counts, chunks = tokens_of(passes), RunningCounts(), []
    for token, (_, at) in enumerate(truth, 1):
        so_far = [each for each in passes[:at] if each]
        total = Round(4 * len(so_far), sum(each.accepted for each in so_far))
        if token not in silent:
            chunks.append(counts.explain(Chunk("x", 0, token), total))
    check_writers(chunks, truth)
    if not silent:
        assert [chunk.writer for chunk in chunks] == [who for who, _ in truth]


@given(passes.filter(any), st.sets(st.integers(0, 12), max_size=3), st.integers(0, 4))
def test_a_list_of_rounds_never_names_the_wrong_writer(passes, merged, cut):
    truth, rounds = tokens_of(passes), list(filter(None, passes))
    truth = truth[: len(truth) - min(cut, passes[-1].accepted if passes[-1] else 0)]
    ends = {at: token for token, (_, at) in enumerate(truth, 1) if at not in merged}
    chunks = [Chunk("x", 0, end) for end in sorted({*ends.values(), len(truth)})]
    explained = explain_afterwards(chunks, rounds)
    assert [each for chunk in explained for each in chunk.rounds] == rounds
    check_writers(explained, truth)
    assert merged or all(chunk.writer for chunk in explained)


def later_speed(chunks):
    first, *_, last = chunks
    return (last["tokens"] - first["tokens"]) / (last["clock"] - first["clock"])


def test_vllm_gives_rounds_but_not_where_their_last_token_begins():
    arrived, events = threading.Semaphore(0), []

    def one_by_one(reply, body):
        """A busy reader would otherwise get several chunks at one time, or even all."""
        for message in reply(body):
            yield message
            if message != "[DONE]" and any(each["delta"]["content"] for each in message["choices"]):
                assert arrived.acquire(timeout=60)

    with Mock(partial(one_by_one, vllm)) as ours, Mock(partial(one_by_one, plain)) as theirs:
        for event in race(ServerPair.parse((ours.url, theirs.url)), "Why?", Settings(), {}):
            events.append(event)
            if event["type"] == "step":
                arrived.release()
    chunks, outcome = chunks_of(events), events[-1]["outcome"]
    assert [chunk["text"] for chunk in chunks] == list(map("".join, PASSES))
    assert [chunk["writer"] for chunk in chunks] == ["target", "round"] * 2 + ["target"]
    assert [each["accepted"] for chunk in chunks for each in chunk["rounds"]] == KEPT
    assert events[0]["servers"] == [{"software": "vLLM", "model": "big"}] * 2
    assert (outcome["same_text"], outcome["warnings"], outcome["notes"]) == (True, [], [])
    ours, theirs = (chunks_of(events, lane) for lane in ("speculative", "baseline"))
    assert outcome["speculative"]["tokens_per_second"] == pytest.approx(later_speed(ours))
    assert outcome["speedup"] == pytest.approx(later_speed(ours) / later_speed(theirs))
    assert outcome["speedup_with_prefill"] == pytest.approx(theirs[-1]["clock"] / ours[-1]["clock"])


def test_sglang_gives_only_totals():
    with mock_pair(sglang, "sglang") as (ours, theirs):
        events = raced(ours.url, theirs.url)
    outcome = events[-1]["outcome"]
    assert not any(chunk["writer"] or chunk["rounds"] for chunk in chunks_of(events))
    assert (outcome["speculative"]["accepted"], outcome["speculative"]["drafted"]) == (5, 12)
    assert "only the totals" in outcome["notes"][0]


@pytest.mark.parametrize("counts", [True, False])
def test_an_unknown_server_is_sent_only_openais_fields(counts):
    with mock_pair(lambda body: stream(body if counts else {}, PASSES), "acme") as (ours, theirs):
        events = raced(ours.url, theirs.url)
    openai = "model stream stream_options max_tokens temperature top_p seed messages"
    assert ours.bodies[0].keys() == set(openai.split())
    outcome = events[-1]["outcome"]
    assert outcome["speculative"]["tokens"] == (10 if counts else None)
    assert ("characters a second" in "".join(outcome["notes"])) != counts
    assert "reported no drafts" in outcome["warnings"][0]


def test_both_servers_get_the_same_settings_and_a_cache_of_their_own():
    with mock_pair() as (ours, theirs):
        events = raced(ours.url, theirs.url, min_p=0.1, top_p=0, stop="\n")
        raced(ours.url, theirs.url)
    salts = [body.pop("cache_salt") for body in ours.bodies + theirs.bodies]
    body = ours.bodies[0]
    assert (len(set(salts)), body) == (4, theirs.bodies[0])
    assert (body["top_k"], body["min_p"], body["stop"]) == (-1, 0.1, ["\n"])
    assert (body["top_p"] > 0, str(body["seed"])) == (True, events[0]["seed"])
    assert body["chat_template_kwargs"] == {"enable_thinking": False}


@pytest.mark.parametrize("key", ["reasoning", "reasoning_content"])
def test_thinking_is_shown_and_not_sent_back(key):
    thinks = [delta("Hm", key=key), delta("m.", key=key), delta("The sky", "stop"), "[DONE]"]
    with mock_pair(lambda _: thinks) as (ours, theirs):
        events = raced(ours.url, theirs.url)
    text = "".join(chunk["text"] for chunk in chunks_of(events))
    assert text == "<think>\nHmm.</think>\n\nThe sky"
    assert unthought({"role": "assistant", "content": text})["content"] == "The sky"
    assert events[-1]["outcome"]["why_different"].startswith("They part at character 1.")


def test_events_may_be_cut_anywhere_and_end_in_either_way():
    def bytewise(body):
        events = (
            f": ping\r\ndata: {json.dumps(each, ensure_ascii=False)}\r\n\r\n"
            for each in (delta("é🦜"), delta(" ", "length"))
        )
        return [bytes([byte]) for byte in "".join(events).encode()]

    with Mock(bytewise, pause=0) as ours, Mock() as theirs:
        chunks = chunks_of(raced(ours.url, theirs.url))
    assert [(chunk["text"], chunk["finish_reason"]) for chunk in chunks] == [
        ("é🦜", None),
        (" ", "length"),
    ]


def test_servers_take_turns_unless_they_are_said_to_share_nothing():
    with mock_pair() as (ours, theirs):
        assert raced(ours.url, theirs.url)[0]["machine"] == "two servers, in turn"
        assert ours.spells[0][1] <= theirs.spells[0][0]
        both = threading.Barrier(2, timeout=20)
        ours.reply = theirs.reply = lambda body: (both.wait(), plain(body))[1]
        events = raced(ours.url, theirs.url, at_once=True)
    assert "".join(chunk["text"] for chunk in chunks_of(events)) == TEXT
