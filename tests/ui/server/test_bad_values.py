"""What no control would send, posted as the page posts it, locally and in public mode."""

import math
from unittest import mock

import pytest

from specdec.loading.pairs import Pair
from specdec.ui.page.pair_control import OWN
from tests.ui.serving import Visitor, app_thread

LONG, BROKEN = "x" * 100_000, "\ud800"
# By element id: a word of the refusal, and values that must draw it.
BAD = {
    "pair": ("pair", ["absent", None, math.nan, LONG]),
    "prompt": ("prompt", [" ", None, 7, BROKEN, " a" * 9000]),
    "system": ("system", [7, BROKEN]),
    "method": ("method", ["beam", None, LONG]),
    "gamma": ("gamma", [0, 17, 2.5, math.nan, True]),
    "auto": ("auto", ["perhaps", math.nan]),
    "rival": ("rival", ["beam", None, BROKEN, LONG]),
    "rival_gamma": ("rival_gamma", [0, 17, 2.5, "auto", True]),
    "rival_auto": ("rival_auto", ["perhaps", math.nan]),
    "temperature": ("temperature", [-1, math.nan, math.inf, "NaN", 10**400, None]),
    "top_k": ("top_k", [-1, 0.5, "many"]),
    "top_p": ("top_p", [1.01, math.nan]),
    "min_p": ("min_p", [1.01, math.nan]),
    "thinking": ("enable_thinking", ["perhaps", None]),
    "max_new_tokens": ("max_new_tokens", [0, math.inf, None]),
    "seed": ("seed", ["-1", str(2**64), "9" * 100_000, "1.5", False, BROKEN]),
    "verifier": ("verifier", ["lenient", 1]),
    "repetition_penalty": ("repetition_penalty", [0, -math.inf]),
    "stop-strings": ("stop", [7, BROKEN]),
    "chat": ("chat", ["perhaps", None]),
}
BAD_LOCALLY = {
    "target": ("target", ["", 7, BROKEN, LONG]),
    "draft": ("draft", [math.nan, True, LONG]),
    "runner": ("runner", ["quick", 0]),
    "precision": ("precision", ["int3", math.nan, 4, None, LONG]),
}
BAD_QUESTIONS = {
    "asked-drafts": ("drafts", [7, math.nan, BROKEN, LONG, "\n".join("abcdefghijklmnopq")]),
    "asked-prompts": ("prompt", [True, BROKEN]),
    "asked-file_name": ("file_name", [7, LONG]),
    "asked-file": ("file", [math.nan]),
}


@pytest.fixture(scope="module", params=[False, True], ids=["local", "public"])
def public(request):
    return request.param


@pytest.fixture(scope="module")
def server(folders, public):
    pair = Pair(target=folders[0], draft=folders[1], device="cpu", runner="reference")
    with (
        mock.patch("huggingface_hub.constants.HF_HUB_OFFLINE", True),
        app_thread({"tiny": pair}, declared_public=public) as url,
    ):
        yield url


@pytest.fixture
def visitor(server, capfd, caplog):
    yield Visitor(server)
    assert "Traceback" not in capfd.readouterr().err + caplog.text


def refusal(visitor, button, **values):
    visitor.press(button, **{"auto": False, "max_new_tokens": 2, **values})
    *_, last = visitor.events()
    assert last["type"] == "failed", f"{values!r:.200}"
    assert len(last["message"]) < 300
    return last["message"]


def test_every_field_has_bad_values(visitor, public):
    sent = visitor.event("advise")["data"]
    assert len(sent) == len(BAD | BAD_QUESTIONS | ({} if public else BAD_LOCALLY))


@pytest.mark.parametrize("button", ["run", "sample", "advise"])
def test_a_bad_setting_is_refused_by_name(visitor, public, folders, button):
    for field, (name, values) in (BAD | ({} if public else BAD_LOCALLY)).items():
        if (button, field) == ("advise", "prompt"):  # the advisor has prompts of its own
            continue
        if field.startswith("rival") and button != "run":  # Only a race has a second lane.
            continue
        own = {"pair": OWN, "target": folders[0]} if field in BAD_LOCALLY else {}
        for value in values if button == "run" else values[-1:]:
            assert name in refusal(visitor, button, **own | {field: value})


def test_a_bad_question_for_the_advisor_is_refused_by_name(visitor):
    for field, (name, values) in BAD_QUESTIONS.items():
        for value in values:
            assert name in refusal(visitor, "advise", **{field: value})


@pytest.mark.parametrize(
    "values",
    [
        {"temperature": 1.7e308},
        {"temperature": 5e-324, "top_p": 0},
        {"temperature": 1, "top_k": 10**30, "repetition_penalty": 1e30, "seed": str(2**64 - 1)},
    ],
)
def test_the_ends_of_the_ranges_give_a_race_that_a_browser_can_read(visitor, values):
    events = visitor.race(**values, auto=False, max_new_tokens=3)
    assert events[-1]["outcome"]["same_text"]


@pytest.mark.parametrize(
    "change",
    [
        {"fn_index": math.nan},
        {"data": "x"},
        {"session_hash": [math.nan]},
        {"session_hash": BROKEN},
        {"trigger_id": math.nan},
        {"event_id": math.inf},
        {"simple_format": True},  # the whole log in every update
    ],
    ids=ascii,
)
def test_a_malformed_event_is_refused(visitor, change):
    for button in ("run", "sample", "ask-sweep", "advise", "stop", "leave"):
        assert visitor.post(visitor.event(button) | change).status_code == 400


def test_the_other_routes_survive_bad_values(visitor):
    for value in ("", "NaN", "\0", "x" * 10_000):
        query = dict.fromkeys(("__theme", "view", "v", "all_endpoints"), value)
        for path in ("/", "/config", "/theme.css", "/gradio_api/info"):
            assert visitor.http.get(path, params=query).status_code < 500
        form = {"username": value, "password": value}
        assert visitor.http.post("/login", data=form).status_code < 500
        assert visitor.http.post("/login", content=value).status_code == 422
        assert visitor.http.post("/gradio_api/queue/join", content=value).status_code == 400
