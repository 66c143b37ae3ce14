"""Whatever a server does, a race ends in a clear message that holds no key."""

import base64
import itertools
import json
import socket
import time
from types import SimpleNamespace

import pytest

from specdec import SpecdecError
from specdec.remote.pair import ServerPair
from specdec.remote.race import race
from specdec.remote.server import Server
from specdec.settings import Settings
from tests.mock_servers import Mock, delta, mock_pair, raced

KEY = "sk-secret-0123456789"
JSON = {"Content-Type": "application/json"}
CHUNKED = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
)

MISHAPS = {
    "refusal": (
        (400, JSON, {"error": {"message": f"Too long, {KEY}."}}),
        r"400\. \(Too long, \[hidden\]\.\)",
    ),
    "sglang's refusal": ((400, JSON, {"object": "error", "message": "No."}), r"400\. \(No\.\)"),
    "long refusal": ((500, JSON, {"error": "x" * 290 + KEY * 99}), r"x\[hidden\]\[h…\)$"),
    "key": ((401, JSON, {"error": f"Bad key {KEY[:12]}***"}), "refused the key .* SPECDEC_API_KEY"),
    "gateway": ((502, {}, b"<html>Bad Gateway</html>"), r"with status 502\.$"),
    "web page": ((200, {"Content-Type": "text/html"}, b"<html>"), "did not stream its answer"),
    "no stream": ((200, JSON, {"choices": []}), "did not stream its answer"),
    "no HTTP": (f"SSH-2.0 {KEY}\r\n\r\n".encode(), "does not speak HTTP"),
    "hang-up": (b"", "hung up"),
    "no JSON": ([delta("a"), "{oops"], "does not answer as an OpenAI-compatible"),
    "other JSON": ([{"type": "message_start"}], "does not answer as an OpenAI-compatible"),
    "wrong type": ([delta(["a"])], "does not answer as an OpenAI-compatible"),
    "deep JSON": (["[" * 100_000], "does not answer as an OpenAI-compatible"),
    "cut": ([delta("a"), delta("b")], "broke off in the middle"),
    "cut chunk": (CHUNKED + b"ff\r\ndata", "broke off in the middle"),
    "early end": ([delta("a"), "[DONE]"], "broke off in the middle"),
    "error": (
        [delta("a"), {"error": {"message": "Out of memory"}}],
        r"failed .* \(Out of memory\)",
    ),
    "abort": ([delta("a"), delta("", "abort")], r"gave up its answer\. \(abort\)"),
    "empty": ([delta("", "stop"), "[DONE]"], "answer is empty"),
    "endless text": (itertools.repeat(delta("a")), "far beyond the 8 tokens"),
    "endless count": ([delta("a", tokens=2**31)], "far beyond the 8 tokens"),
    "endless line": (itertools.repeat(b"x" * 2**16), "far more than an answer needs"),
    "endless comments": (itertools.repeat(b": ping\n" * 9999), "far more than an answer needs"),
}


@pytest.fixture(autouse=True)
def key(monkeypatch, no_keys):
    monkeypatch.setenv("SPECDEC_API_KEY", f" {KEY}\n")


@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_bad_reply_is_named(mishap):
    reply, message = MISHAPS[mishap]
    with (
        mock_pair(lambda _: reply, pause=0) as (ours, theirs),
        pytest.raises(SpecdecError, match=message) as refused,
    ):
        raced(ours.url, theirs.url, max_new_tokens=8)
    assert KEY[:12] not in str(refused.value)


@pytest.mark.parametrize(
    "reply", [[None], itertools.repeat(b": ping\n\n"), itertools.repeat(delta(""))]
)
def test_a_server_that_sends_no_token_times_out(reply, monkeypatch):
    def clock():
        """It starts once the server has the request, which on a busy machine may take long."""
        return time.monotonic() - ours.spells[0][0] if ours.spells else 0

    for module in ("answer", "client"):
        monkeypatch.setattr(f"specdec.remote.{module}.time", SimpleNamespace(perf_counter=clock))
    with mock_pair(lambda _: reply, pause=0.01) as (ours, theirs):
        pair = ServerPair.parse((ours.url, theirs.url), patience=0.5)
        with pytest.raises(SpecdecError, match=r"speculative server sent no token for 0\.5 s"):
            list(race(pair, "Why?", Settings(), {}))
        assert ours.hung_up.wait(20)


def test_an_answer_counts_though_its_stream_is_never_closed(monkeypatch):
    monkeypatch.setattr("specdec.remote.client._COUNTS_SECONDS", 0.1)
    with mock_pair(lambda _: [delta("a", "stop", 1), None]) as (ours, theirs):
        outcome = raced(ours.url, theirs.url)[-1]["outcome"]
    assert "arrived in one piece" in outcome["notes"][0]


@pytest.mark.parametrize(
    ("listing", "message"),
    [
        ((404, {}, b""), "has no list of models"),
        ((200, {}, b"<html>"), "does not answer as an OpenAI-compatible"),
        ((200, {}, {"data": []}), "lists no model"),
        ((503, {}, {"error": {"message": "Loading model"}}), r"503\. \(Loading model\)"),
        ([None], r"did not list its models within 0\.5 s"),
    ],
)
def test_a_bad_list_of_models_is_named(listing, message, monkeypatch):
    if listing == [None]:
        monkeypatch.setattr("specdec.remote.client._LISTING_SECONDS", 0.5)
    with mock_pair() as (ours, theirs):
        theirs.listing = listing
        with pytest.raises(SpecdecError, match=f"server .*{message}"):
            raced(ours.url, theirs.url)


def test_a_server_that_is_down_is_named():
    with Mock() as ours, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(SpecdecError, match="baseline server cannot be reached"):
            raced(ours.url, f"127.0.0.1:{deaf.getsockname()[1]}")


def test_the_key_goes_to_no_redirect_and_no_proxy(monkeypatch):
    with Mock() as elsewhere, mock_pair() as (ours, theirs):
        for name in ("HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, elsewhere.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        ours.reply = lambda _: (307, {"Location": f"{elsewhere.url}/v1/chat/completions"}, b"")
        with pytest.raises(SpecdecError, match="redirects"):
            raced(ours.url, theirs.url)
    assert (elsewhere.heard, ours.heard[-1]) == ([], ("/v1/chat/completions", f"Bearer {KEY}"))


def test_a_key_inside_a_url_is_sent_but_never_shown():
    login = base64.b64encode(b"me:pass/word").decode()

    def echo(body):
        return [delta(f"{login} pass/word query-secret {KEY}", "stop")]

    with mock_pair(echo) as (ours, theirs):
        url = ours.url.replace("//", "//me:pass%2Fword@") + "/path-secret/v1?key=query-secret"
        events = raced(url, theirs.url)
        assert ours.heard[-1] == (
            "/path-secret/v1/chat/completions?key=query-secret",
            f"Basic {login}",
        )
        ours.reply = lambda _: (404, {}, {"detail": f"No {ours.heard[-1]}"})
        pair = ServerPair.parse((url, theirs.url)).with_addresses()
        with pytest.raises(SpecdecError, match=f"at {ours.url} refused") as refused:
            list(race(pair, "Why?", Settings(), {}))
    for secret in ("secret", "pass/word", "pass%2Fword", login):
        assert secret not in f"{json.dumps(events)} {refused.value} {pair}"
    assert "127.0.0.1" not in json.dumps(events)


@pytest.mark.parametrize("query", ["key=top+secret%2f==", "v=1&key=top+secret%2f", "top+secret%2f"])
def test_a_key_in_a_query_is_hidden_however_a_server_spells_it(query):
    tail = "==" * query.endswith("==")
    words = " or ".join(key + tail for key in ("top+secret%2f", "top+secret/", "top secret/"))
    refusal = Server.parse("It", f"box?{query}").refusal("refused.", words)
    assert str(refusal) == "It refused. ([hidden] or [hidden] or [hidden])"


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/", "/v1/chat/completions", "/v1/models"])
@pytest.mark.parametrize("start", ["box:8000", " http://box:8000", "https://[::1]/llm"])
def test_an_address_may_be_typed_in_any_usual_way(start, ending):
    root = start.strip() if "://" in start else f"http://{start}"
    assert Server.parse("It", start + ending).url("models") == f"{root}/v1/models"


@pytest.mark.parametrize("url", ["", "ftp://box", "http://", "box:port", "a b", "me:12/secret@box"])
def test_a_bad_address_is_refused_and_not_repeated(url):
    with pytest.raises(
        SpecdecError, match=r"^It's address is not an http or https URL, such as \S+$"
    ):
        Server.parse("It", url)


def test_a_key_that_no_header_can_carry_is_refused():
    with pytest.raises(SpecdecError, match=r"^It's key has a line break [a-zA-Z ]+\.$"):
        Server.parse("It", "box", "sk-1\nsk-2")


@pytest.mark.parametrize("at_once", [False, True])
def test_stop_closes_a_request_that_is_silent(at_once):
    class Stopped(BaseException):
        pass

    def report(*_):
        if ours.spells and (theirs.spells or not at_once):
            raise Stopped

    with mock_pair() as (ours, theirs):
        ours.reply = theirs.reply = lambda _: [None]
        pair = ServerPair.parse((ours.url, theirs.url), at_once=at_once)
        with pytest.raises(Stopped):
            list(race(pair, "Why?", Settings(), {}, report))
        assert ours.hung_up.wait(20)
        assert theirs.hung_up.wait(20) if at_once else not theirs.bodies
