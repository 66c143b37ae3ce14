import asyncio
import json
import re
import threading
from collections import Counter
from types import SimpleNamespace

import pytest

from specdec.tools.bench.load import figures, tables, traffic
from specdec.tools.bench.load.run import shares
from tests.mock_servers import mock_pair, plain, vllm


def flags(mocks):
    return "--server", mocks[0].url, "--baseline-server", mocks[1].url


@pytest.mark.parametrize("prompts", [1, 5, 18, 1000])
@pytest.mark.parametrize("load", [1, 4, 16])
def test_each_load_has_enough_requests_and_the_same_mix_of_prompts(load, prompts):
    parts = shares(load, prompts)
    asked = Counter(number % prompts for part in parts for number in part)
    assert (len(asked), len(set(asked.values()))) == (prompts, 1)
    assert min(map(len, parts)) >= 2 * load


def test_the_load_is_held_to_the_end_and_only_tokens_in_time_count(monkeypatch):
    """Four readers share an imagined server, which ends one answer of ten tokens each second."""
    clock, waiting, loads = [0], [], []
    monkeypatch.setattr(traffic, "time", SimpleNamespace(perf_counter=lambda: clock[0]))

    async def ask(number):
        begun = clock[0]
        waiting.append(end := asyncio.Future())
        ended = await end
        return SimpleNamespace(
            number=number, begun=begun, tokens_by=lambda at: 10 * (begun + at >= ended)
        )

    async def serve():
        turn = asyncio.ensure_future(traffic.keep_busy(ask, range(8, 16), 4, lambda: None))
        while not turn.done():
            for _ in range(9):
                await asyncio.sleep(0)
            if waiting:
                clock[0] += 1
                loads.append(len(waiting))
                waiting.pop(0).set_result(clock[0])
        return turn.result()

    turn = asyncio.run(serve())
    assert [answer.number for answer in turn.answers] == list(range(8, 16))
    assert (loads, turn.tokens, turn.seconds) == ([4] * 8 + [3, 2, 1], 80, 8)


@pytest.mark.parametrize(
    ("speedups", "gone", "words"),
    [
        ([2, 1.3, 0.9], 16, "is gone at a load of 16 (0.90×). It last held at a load of 4 (1.30×)"),
        ([2, 1.02, 0.9], 4, "is gone at a load of 4"),
        ([2, 1.1, 0.9], 4, "is lost in the noise at a load of 4"),
        ([2, 0.9, 1.3], None, "still a gain at a load of 16"),
        ([0.6, 0.9, 2.3], None, "no clear gain at a load of 1 (0.60×), but there is one at"),
        ([0.9, 0.8, 0.7], 1, "no clear gain, even at a load of 1"),
        ([None] * 3, None, "no speed could be measured"),
    ],
)
def test_the_verdict_names_the_load_at_which_the_gain_is_gone(speedups, gone, words):
    loads = [
        {
            "concurrency": load,
            "total_speedup": gain,
            "total_speedup_range": gain and [gain - 0.15, gain],
        }
        for load, gain in zip([1, 4, 16], speedups, strict=True)
    ]
    assert figures.gone_at(loads, "total") == gone
    assert words in tables._verdict(loads, "total", gone)


def test_servers_take_turns_and_no_prompt_can_come_from_a_cache(run, prompts, tmp_path):
    with mock_pair(owner="acme") as mocks:
        more = "--concurrency", "1,3", "--prompts", prompts, "--html", tmp_path / "load.html"
        status, out, _ = run("bench", *flags(mocks), *more)
    assert status == 0
    assert ("For one reader, " in out, "In total throughput, " in out, "18/18" in out) == (
        True,
    ) * 3
    page = (tmp_path / "load.html").read_text(encoding="utf-8")
    assert re.search(r"(?s)^<!doctype.*</h1><p>[^<]*big.*<h3>In total throughput, ", page)
    ours, theirs = ([body["messages"][0]["content"] for body in mock.bodies] for mock in mocks)
    assert (len(set(ours)), len(set(theirs))) == (len(ours), len(theirs))
    assert len(set(ours) & set(theirs)) >= 6 + 18
    assert all(a[1] <= b[0] or b[1] <= a[0] for a in mocks[0].spells for b in mocks[1].spells)


def test_a_server_that_queues_is_noticed(run, prompts):
    slot = threading.Lock()

    def one_at_a_time(body):
        with slot:
            yield from vllm(body)

    with mock_pair(one_at_a_time, pause=0.01) as mocks:
        mocks[1].pause = 0.03  # Its four answers then overlap, even on a busy machine.
        more = "--concurrency", "4", "--prompts", prompts, "--json"
        (warning,) = json.loads(run("bench", *flags(mocks), *more)[1])["warnings"]
    assert warning.startswith("At a load of 4, the speculative server wrote at most")


def test_a_failure_keeps_the_loads_that_are_done(run, prompts):
    with mock_pair() as mocks:
        mocks[1].reply = lambda body: plain(body) if len(mocks[1].bodies) < 9 else (429, {}, b"")
        more = "--concurrency", "1,4", "--prompts", prompts, "--json"
        status, out, err = run("bench", *flags(mocks), *more)
    (load,) = json.loads(out)["loads"]
    assert (status, load["concurrency"], load["speculative"]["accepted"]) == (2, 1, 6 * 5)
    assert "The baseline server refused the request with status 429" in err
    assert "127.0.0.1" not in out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("bench --concurrency 4", "--concurrency needs --server"),
        ("app --at-once", "--at-once needs --server"),
        ("app --server URL", "Give both --server"),
        ("app --server URL --baseline-server URL/v1/", "the same server"),
        ("app --server URL --baseline-server LocalHost:PORT", "the same server"),
        ("app BOTH --target gpt2", "--target has no effect with --server"),
        ("app BOTH --gamma 3", "--gamma has no effect with --server"),
        ("app BOTH --seed 4294967295", "a seed of at most"),
        ("bench BOTH --batch-size 4", "--batch-size has no effect with --server"),
        ("bench BOTH --method tree", "--method has no effect with --server"),
        ("bench BOTH --concurrency 1,0", "--concurrency cannot be '0'"),
        ("bench BOTH --server-timeout nan", "--server-timeout is more than 0"),
        (
            "bench BOTH --server-model small",
            "has no model small. Name one of its own. (/models/big)",
        ),
    ],
)
def test_flags_that_cannot_work_are_refused(run, command, message):
    with mock_pair() as mocks:
        words = command.replace("URL", mocks[0].url).replace("BOTH", " ".join(flags(mocks)))
        status, _, err = run(*words.replace("PORT", str(mocks[0].server_port)).split())
    assert (status, message in err, mocks[0].bodies) == (2, True, []), err
