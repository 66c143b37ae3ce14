"""Races two real llama-server processes, and compares with their own unstreamed replies."""

import json
import subprocess
import sys

import httpx
import pytest

from specdec import SpecdecError
from specdec.events import quiet
from specdec.remote.pair import ServerPair
from specdec.remote.race import race
from specdec.settings import Settings
from tests.llama_servers import CONTEXT, KEY, llama_pair
from tests.mock_servers import chunks_of, raced
from tests.ui.serving import wait_until

PROMPT = "why is the sky blue"


@pytest.fixture(scope="module")
def urls(tmp_path_factory):
    with llama_pair(tmp_path_factory.mktemp("llama")) as urls:
        yield urls


@pytest.fixture(autouse=True)
def key(monkeypatch, no_keys):
    monkeypatch.setenv("SPECDEC_API_KEY", KEY)


def asked(url, route, body=None):
    options = {"headers": {"Authorization": f"Bearer {KEY}"}, "trust_env": False, "timeout": 60}
    method = "POST" if body else "GET"
    return httpx.request(method, url + route, json=body, **options).raise_for_status().json()


def text_of(events, lane="speculative"):
    return "".join(chunk["text"] for chunk in chunks_of(events, lane))


@pytest.mark.parametrize("chat", [True, False])
def test_the_text_and_the_counts_are_the_servers_own(urls, chat):
    events = raced(
        f"{urls[0]}/v1/",
        urls[1].removeprefix("http://"),
        prompt=PROMPT,
        chat=chat,
        max_new_tokens=40,
    )
    route = "/v1/chat/completions" if chat else "/v1/completions"
    said = {"messages": [{"role": "user", "content": PROMPT}]} if chat else {"prompt": PROMPT}
    said |= {"chat_template_kwargs": {"enable_thinking": False}}
    whole = asked(urls[0], route, said | {"max_tokens": 40, "temperature": 0})
    choice, timings = whole["choices"][0], whole["timings"]
    assert text_of(events) == (choice["message"]["content"] if chat else choice["text"])
    assert events[0]["servers"] == [{"software": "llama.cpp", "model": "tiny.gguf"}] * 2

    outcome, chunks = events[-1]["outcome"], chunks_of(events)
    drafted, accepted = timings["draft_n"], timings["draft_n_accepted"]
    assert 0 < accepted < drafted
    assert (outcome["speculative"]["drafted"], outcome["speculative"]["accepted"]) == (
        drafted,
        accepted,
    )
    assert sum(each["drafted"] for chunk in chunks for each in chunk["rounds"]) == drafted
    writers = [chunk["writer"] for chunk in chunks]
    assert (writers.count("draft"), writers.count("target")) == (accepted, 40 - accepted)
    assert (outcome["baseline"]["tokens"], outcome["baseline"]["drafted"]) == (40, None)
    assert (outcome["same_text"], outcome["warnings"]) == (True, [])


def test_a_repeated_prompt_is_read_again(urls):
    body = {"messages": [{"role": "user", "content": PROMPT}], "max_tokens": 1}
    cached = [asked(urls[1], "/v1/chat/completions", body)["timings"]["cache_n"] for _ in "12"]
    assert cached[1] > 0
    assert raced(*urls, prompt=PROMPT, max_new_tokens=20)[-1]["outcome"]["warnings"] == []


def test_the_settings_reach_the_sampler_and_the_template(urls):
    def text(**settings):
        return text_of(raced(*urls, prompt=PROMPT, max_new_tokens=24, **settings), "baseline")

    greedy, hot = text(), {"temperature": 8, "seed": 5, "top_k": 3}
    assert greedy != text(**hot) == text(**hot) != text(**hot | {"seed": 6})
    assert greedy == text(**hot, min_p=1) == text(**hot | {"top_k": 1}) == text(**hot, top_p=0)
    assert greedy != text(repetition_penalty=2)
    assert greedy != text(chat_template_kwargs={"enable_thinking": True})
    assert text(stop=" and") == greedy.partition(" and")[0] != greedy


def test_swapped_addresses_are_noticed(urls):
    warnings = raced(*reversed(urls), max_new_tokens=20)[-1]["outcome"]["warnings"]
    assert "reported no drafts" in warnings[0]
    assert "baseline server drafted too" in warnings[1]


def test_an_answer_that_is_too_short_for_drafts_does_not_blame_the_servers_flags(urls):
    (warning,) = raced(*urls, max_new_tokens=1)[-1]["outcome"]["warnings"]
    assert warning.endswith("no drafts. It wrote too little to need any.")


def test_a_wrong_key_and_a_long_prompt_are_refused(urls, monkeypatch):
    with pytest.raises(SpecdecError, match=r"speculative server refused .* 400\. .*context"):
        raced(*urls, prompt="x" * 2 * CONTEXT)
    monkeypatch.setenv("SPECDEC_BASELINE_API_KEY", "sk-wrong-0123456789")
    with pytest.raises(SpecdecError, match="baseline server refused the key"):
        raced(*urls, max_new_tokens=2)


def test_closing_a_race_frees_the_servers_slot(urls):
    endless = Settings(max_new_tokens=10**9)
    events = race(ServerPair.parse(urls), PROMPT, endless, {}, quiet)
    assert [next(events)["type"] for _ in "12"] == ["start", "step"]

    def is_busy():
        return any(slot["is_processing"] for slot in asked(urls[0], "/slots"))

    assert is_busy()
    events.close()
    wait_until(lambda: not is_busy())


def test_the_benchmark_runs_every_load_without_torch(urls, tmp_path):
    (tmp_path / "prompts.txt").write_text("why is the sky blue\nwe see the sun by day\n")
    program = """
import atexit, sys
heavy = {"torch", "transformers", "gradio"}
atexit.register(lambda: print(heavy & {*sys.modules}, file=sys.stderr))
from specdec.cli import main
main()
"""
    flags = "--server", urls[0], "--baseline-server", urls[1], "--concurrency", "4,1", "--json"
    flags += "--prompts", tmp_path / "prompts.txt", "--max-new-tokens", "12"
    done = subprocess.run(
        [sys.executable, "-c", program, "bench", *flags], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, "set()"), done.stderr
    assert KEY not in done.stdout + done.stderr
    result = json.loads(done.stdout)
    assert [(load["concurrency"], load["requests"]) for load in result["loads"]] == [
        (1, 6),
        (4, 24),
    ]
    for load in result["loads"]:
        assert load["speculative"]["tokens"] == load["baseline"]["tokens"] == 12 * load["requests"]
        assert 0 < load["speculative"]["accepted"] < load["speculative"]["drafted"]
    # So tiny a model may end an answer before the next one begins.
    assert [each for each in result["warnings"] if "at a time" not in each] == []
