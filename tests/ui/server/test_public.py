"""Public mode, on loopback."""

import http.client
import json
import os
import shutil
from pathlib import Path
from unittest import mock

import pytest

from specdec.loading.pairs import Pair
from specdec.race.live import LiveRace
from specdec.ui.page.pair_control import OWN
from tests.ui.serving import PATIENCE, Visitor, app_thread, free_port

TOKEN = "made-up-token-of-no-known-shape"
PRIVATE = "not for visitors"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The host's files. Gradio would serve them all: this is its cache, and an allowed path."""
    home = tmp_path_factory.mktemp("host") / "my files"
    (home / "deep_links" / "abcdefgh").mkdir(parents=True)
    (home / "deep_links" / "abcdefgh" / "state.json").write_text(json.dumps([{"id": PRIVATE}]))
    (home / "notes.txt").write_text(PRIVATE)
    return home


@pytest.fixture(scope="module")
def server(folders, home):
    shutil.copy(
        Path(folders[0], "config.json"), home / "deep_links"
    )  # so it fails only when picked
    pairs = {
        folders[0]: Pair(target=folders[0], draft=folders[1], device="cpu"),  # as from --target
        "broken": Pair(target=str(home / "deep_links")),
        "absent": Pair(target=str(home)),
    }
    environment = {"GRADIO_TEMP_DIR": str(home), "GRADIO_ALLOWED_PATHS": str(home)}
    with (
        mock.patch.dict(os.environ, environment, HF_TOKEN=TOKEN, GRADIO_ROOT_PATH="/demo"),
        app_thread(pairs, declared_public=True) as url,
    ):
        yield url


@pytest.fixture
def visitor(server):
    return Visitor(server)


def failure(events):
    assert events[-1]["type"] == "failed", events[-1]
    return events[-1]["message"]


def test_the_method_is_checked_and_auto_is_never_a_fixed_chain(visitor):
    assert "method cannot be 'beam'" in failure(visitor.race(method="beam"))
    start, *_ = visitor.race(method="auto", auto=False, gamma=3, max_new_tokens=1)
    assert start["method"] == {"name": "auto", "gamma": "auto"}


@pytest.mark.parametrize("end", ["minimum", "maximum"])
def test_the_sliders_run_at_either_end_whatever_type_of_number_they_send(visitor, end):
    sliders = {f["elem_id"]: f[end] for f in visitor.fields.values() if end in f and "step" in f}
    assert len(sliders) == 8
    sliders |= {"gamma": float(sliders["gamma"]), "temperature": int(sliders["temperature"])}
    events = visitor.race(auto=False, **sliders, **{"stop-strings": "e"})
    assert (events[0]["method"]["gamma"], events[-1]["type"]) == (sliders["gamma"], "end")


def test_only_the_configured_pairs_run_and_only_as_configured(visitor, folders):
    for stranger in (folders[1], "openai-community/gpt2", "absent", OWN):
        assert "There is no pair called" in failure(visitor.race(pair=stranger))
    offered = {field.get("elem_id") for field in visitor.fields.values()}
    assert "verifier" in offered
    assert not offered & {"runner", "precision", "target", "draft"}
    assert OWN not in str(visitor.field("pair")["choices"])
    event = visitor.event("run")
    event["data"] += ["reference", "float16", "4bit"]
    assert visitor.post(event).status_code == 400


def test_the_advisor_is_refused(visitor, folders):
    visitor.press("advise", **{"asked-drafts": folders[1]})
    assert "a public server does not offer it" in failure(visitor.events())


@pytest.mark.parametrize(
    ("most", "too_much", "refusal"),
    [
        ({"prompt": " word" * 800}, {"prompt": " word" * 800 + "s"}, "4,001 characters"),
        ({"prompt": " a" * 1024}, {"prompt": " a" * 1025}, "1,025 tokens"),
        ({"max_new_tokens": 512, "stop-strings": "e"}, {"max_new_tokens": 513}, "at most 512"),
        ({"stop-strings": ("x" * 64 + "\n") * 8}, {"stop-strings": "x\n" * 9}, "8 stop strings"),
        ({}, {"stop-strings": "x" * 65}, "of 64 characters"),
    ],
)
def test_a_limit_can_be_reached_but_not_passed(visitor, most, too_much, refusal):
    assert refusal in failure(visitor.race(**too_much))
    assert visitor.race(**most)[-1]["type"] == "end"


def test_a_large_body_is_refused_with_or_without_its_length(visitor):
    body = json.dumps(visitor.event("run", prompt="x" * 256_000)).encode()
    for content in (body, iter([body[:200_000], body[200_000:]])):
        assert visitor.http.post("/gradio_api/queue/join", content=content).status_code == 413


def test_a_full_queue_says_busy_and_then_drains(server, gate):
    running, *waiting, late = (Visitor(server) for _ in range(10))
    running.press("run", max_new_tokens=100, gamma=2)
    assert gate.reached.wait(PATIENCE)
    streams = []
    for place, visitor in enumerate(waiting, 1):
        visitor.press("run", max_new_tokens=1, gamma=2)
        streams.append(visitor.messages())
        first = next(message for message in streams[-1] if "output" in message)
        assert f"number {place} in" in first["output"]["data"][0]["status"]["activity"]
    assert "The server is busy" in failure(late.race())
    gate.set()
    assert running.events()[-1]["type"] == "end"
    for stream in streams:
        assert '"type": "end"' in list(stream)[-2]["output"]["data"][0]["log"]
    assert late.race()[-1]["type"] == "end"


def test_a_visitor_can_neither_stop_nor_see_the_race_of_another(server, gate):
    owner, other = Visitor(server), Visitor(server)
    event = owner.event("run", max_new_tokens=100, gamma=2)
    event_id = owner.post(event).json()["event_id"]
    assert gate.reached.wait(PATIENCE)

    other.press("run")
    stream = other.messages()
    seen = [next(message for message in stream if "output" in message)]
    other.press("stop")
    seen += stream
    assert "Waiting for another race" in str(seen)
    assert not [word for word in ("Held", "lane", owner.key, event_id) if word in str(seen)]

    # Gradio's own ways, even for one who knew the race's id and the tab's key.
    for route in ("cancel", "reset", f"stream/{event_id}/close"):
        sent = other.http.post(f"/gradio_api/{route}", json=event | {"event_id": event_id})
        assert sent.status_code == 404
    for route in (f"call/run/{owner.key}", f"deep_link?session_hash={owner.key}", "queue/status"):
        assert other.http.get(f"/gradio_api/{route}").status_code == 404
    gate.set()
    assert owner.events()[-1]["type"] == "end"


def test_no_file_of_the_host_is_served_or_taken(server, visitor, home):
    notes, up = str(home / "notes.txt").replace(" ", "%20"), "../" * 20
    proxied = f"http://127.0.0.1:{free_port()}/"
    for path in [
        *(f"/gradio_api/file{way}{file}" for way in "=/" for file in (notes, "app.py")),
        *(f"/{folder}/{up}{notes}" for folder in ("specdec", "static", "assets", "svelte")),
        *(f"/{folder}/{notes}" for folder in ("specdec", "static", "assets", "svelte")),
        "/specdec/%2e%2e/server.py",
        f"/static/../gradio_api/file={notes}",
        "/config?deep_link=abcdefgh",
        "/?deep_link=abcdefgh",
        f"/gradio_api/proxy={proxied}",
        "/monitoring",
        "/monitoring/summary",
        "/gradio_api/vibe-code",
    ]:
        connection = http.client.HTTPConnection(server.removeprefix("http://"))  # it keeps ".."
        connection.request("GET", path)
        assert connection.getresponse().status in (403, 404), path
    before = sorted(home.rglob("*"))
    assert visitor.http.post("/gradio_api/upload", files={"files": b"x"}).status_code == 404
    file = {"path": str(home / "notes.txt"), "meta": {"_type": "gradio.FileData"}}
    assert visitor.post(visitor.event("run", prompt=file)).status_code == 400
    assert sorted(home.rglob("*")) == before


@pytest.mark.parametrize("prefix", ["", "/demo"])
def test_a_proxy_may_keep_its_prefix_or_cut_it_off(visitor, home, prefix):
    paths = "/", "/config", "/specdec/stage.js", f"/gradio_api/file={home}/notes.txt"
    assert [visitor.http.get(prefix + path).status_code for path in paths] == [200, 200, 200, 404]


@pytest.mark.parametrize(
    "change",
    [{"fn_index": 999}, {"fn_index": []}, {"session_hash": None}, {"session_hash": "k" * 65}],
)
def test_a_malformed_event_is_refused(visitor, change):
    assert visitor.post(visitor.event("run") | change).status_code == 400


def test_visitors_are_shown_no_path_and_no_foreign_error(visitor, folders, monkeypatch, caplog):
    events = visitor.race()
    assert [model["name"] for model in events[0]["models"]] == ["target", "draft"]
    shown = str([events, visitor.config, visitor.http.get("/").text])
    assert str(Path(folders[0]).parent) not in shown
    assert os.getcwd() not in shown

    def fall_over(_race):
        raise OSError(PRIVATE)

    monkeypatch.setattr(LiveRace, "result", fall_over)
    assert failure(visitor.race()) == "OSError: the server's log has the details."
    assert PRIVATE in caplog.text
    assert failure(visitor.race(pair="broken")).startswith("deep_links has no weights")


def test_a_token_that_another_library_quotes_is_not_shown(visitor, monkeypatch):
    def refuse(*_arguments, **_options):
        raise ValueError(f"Illegal header value b'Bearer {TOKEN}'")

    failure(visitor.race(pair="broken"))  # so that the next race has to load
    monkeypatch.setattr("transformers.AutoConfig.from_pretrained", refuse)
    assert "Illegal header value b'Bearer [hidden]'" in failure(visitor.race())
