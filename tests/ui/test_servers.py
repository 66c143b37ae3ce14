"""The page as a user starts it for two servers, in a process that cannot import torch."""

import contextlib
import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from specdec import SpecdecError
from specdec.remote.recording import ServerRecording, read_any
from specdec.ui import standalone
from specdec.ui.export import figure, table
from tests import llama_servers
from tests.mock_servers import PASSES, TEXT, delta, mock_pair, plain, sglang, stream, vllm
from tests.ui.drawing import serious
from tests.ui.serving import Visitor, await_state, free_port, start, wait_until

KEY = llama_servers.KEY
STORED = Path(__file__).parents[1] / "data/recording-servers.json"
# An import that is tried and forgiven would cost nothing here, but seconds for a user.
PROGRAM = """
import os, sys

class Watch:
    def find_spec(self, name, *_):
        if name in ("torch", "transformers", "numba"):
            print("It imported", name, flush=True)
            os._exit(1)

sys.meta_path.insert(0, Watch())
from specdec.cli import main
main()
"""


@contextlib.contextmanager
def app(folder, urls, *flags):
    port, log = free_port(), folder / "log"
    flags = "--server", urls[0], "--baseline-server", urls[1], "--port", str(port), *flags
    with log.open("w") as output:
        command = [sys.executable, "-u", "-c", PROGRAM, "app", *flags]
        environment = os.environ | {"SPECDEC_API_KEY": KEY}
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
    try:
        wait_until(lambda: process.poll() is not None or "Running on" in log.read_text())
        assert process.poll() is None, log.read_text()
        yield f"http://127.0.0.1:{port}"
        assert process.poll() is None, log.read_text()
    finally:
        process.kill()
        process.wait()
    assert KEY not in log.read_text()
    assert "Traceback" not in log.read_text()


@pytest.fixture(scope="module")
def standing():
    with mock_pair() as mocks:
        yield mocks


@pytest.fixture
def mocks(standing):
    standing[0].reply, standing[1].reply = vllm, plain
    for mock in standing:
        mock.hung_up.clear()
    return standing


@pytest.fixture(scope="module")
def server(standing, tmp_path_factory):
    with app(tmp_path_factory.mktemp("app"), [mock.url for mock in standing]) as url:
        yield url


def raced(page, **values):
    start(page, **values)
    page.wait_for_selector("[data-tile=speedup]")
    await_state(page, "done")


def verdicts(page):
    return page.eval_on_selector_all(
        "#speculative .words [data-verdict]", "all => all.map((it) => it.dataset.verdict)"
    )


def saved(page, kind):
    if kind:
        page.click("[data-do=formats]")
    with page.expect_download() as download:
        page.click(f"[data-do=save{kind}]")
    return Path(download.value.path())


def test_real_servers_race_on_a_public_page(open_page, tmp_path):
    with (
        llama_servers.llama_pair(tmp_path) as urls,
        app(tmp_path, urls, "--public", "--at-once") as url,
    ):
        page = open_page(url=url)
        raced(page, prompt="why is the sky blue", max_new_tokens=40)
        recording = saved(page, "")
        figures = read_any(recording).outcome.speculative
        assert verdicts(page).count("accepted") == figures.accepted > 0
        expect(page.locator(".banner")).to_contain_text(f"{figures.accepted} of {figures.drafted}")
        expect(page.locator("#baseline .match")).to_have_text("same in both lanes")

        visitor = Visitor(url)
        events = visitor.race(prompt="x" * 3000, pair=urls[1])
        # Both servers refuse, and at once either may be the first.
        assert re.match("The (speculative|baseline) server refused the req", events[-1]["message"])
        told = json.dumps([visitor.config, events]) + recording.read_text(encoding="utf-8")
        assert [secret for secret in (KEY, *urls) if secret in told] == []
        page.goto("about:blank")


def test_only_what_applies_and_is_reported_is_shown(open_page, mocks):
    page = open_page()
    expect(page.locator("footer .of-servers")).to_contain_text("Speculative: big on vLLM")
    raced(page)
    assert verdicts(page) == ["plain", "round"] * 2 + ["plain"]
    for lane in ("speculative", "baseline"):
        expect(page.locator(f"#{lane} .words")).to_have_text(TEXT)
    drawn = "document.querySelector('#acceptance-plot').data[1].y.join() === '2,0,3,0'"
    page.wait_for_function(drawn)
    page.click("#speculative [data-verdict=round]")
    page.keyboard.press("i")
    unfit = "#pair, #method, #gamma, #rival, #inspector, .wall, .strip, #every-draft"
    unfit += ", [data-tab=exactness], [data-tab=advisor], [data-do=inspect], [data-figure=passes]"
    expect(page.locator(unfit).filter(visible=True)).to_have_count(0)
    assert serious(page) == []
    page.keyboard.press("ArrowRight")
    expect(page.locator("#speculative .words")).to_have_text("The")

    mocks[0].reply, mocks[1].reply = sglang, lambda body: stream(body, [*PASSES[:2], [" at"]])
    mocks[0].listing[2]["data"][0]["owned_by"] = "sglang"
    raced(page)
    mocks[0].listing[2]["data"][0]["owned_by"] = "vllm"
    assert set(verdicts(page)) == {"unknown"}
    expect(page.locator(".banner")).to_contain_text("5 of 12")
    expect(page.locator(".lack")).to_have_text("The server reported no rounds.")
    expect(page.locator(".match")).to_have_text(
        ["first difference: “by”", "first difference: “at”"]
    )

    page.click("[data-tab=compare]")
    expect(page.locator(".races tbody tr").first).to_contain_text("SGLang")
    expect(page.locator("#gamma-sweep")).to_be_hidden()
    page.click("[data-tab=talk]")
    page.click("#talk .recordings button")
    expect(page.locator(".wall")).to_be_visible()


def test_a_conversation_and_its_settings_reach_both_servers(open_page, mocks):
    page = open_page()
    page.click("#more > button")
    page.fill("#system textarea", "Be brief.")
    page.check("#thinking input")
    raced(page, prompt="Why?", min_p=0.2)
    page.click("#follow-up")
    page.fill("#follow-up-text", "And then?")
    page.keyboard.press("Enter")
    expect(page.locator("#earlier summary")).to_contain_text("Turn 2")
    page.wait_for_selector("[data-tile=speedup]")
    said = ["system", "Be brief.", "user", "Why?", "assistant", TEXT, "user", "And then?"]
    for body in (mock.bodies[-1] for mock in mocks):
        assert [word for message in body["messages"] for word in message.values()] == said
        assert (body["min_p"], body["chat_template_kwargs"]) == (0.2, {"enable_thinking": True})
    assert len(read_any(saved(page, "")).race.earlier) == 3


def test_stop_closes_the_request_and_a_failure_keeps_the_text(open_page, mocks):
    page = open_page()
    mocks[0].reply = lambda _: [delta("So far", tokens=2), None]
    start(page)
    expect(page.locator("#speculative .words")).to_have_text("So far")
    page.click("#stop")
    assert mocks[0].hung_up.wait(20)
    await_state(page, "stopped")
    assert read_any(saved(page, "")).outcome is None

    mocks[0].reply = lambda _: [delta("Then"), {"error": {"message": f"<i>{KEY}</i>"}}]
    start(page)
    failure = (
        f"The speculative server at {mocks[0].url} failed during its answer. (<i>[hidden]</i>)"
    )
    expect(page.locator(".banner .failure")).to_have_text(failure)
    expect(page.locator("#speculative .words")).to_have_text("Then")


@pytest.mark.parametrize("button", ["sample", "ask-sweep", "advise"])
def test_what_needs_local_models_is_refused_by_the_server_too(server, button):
    visitor = Visitor(server)
    visitor.press(button)
    assert "which a server does not share" in visitor.events()[-1]["message"]


def test_the_page_and_the_command_save_the_same_files(open_page, mocks, tmp_path):
    page = open_page()
    raced(page)
    file = saved(page, "")
    recording = read_any(file)
    assert recording.model_dump() == json.loads(file.read_bytes())
    assert saved(page, "Svg").read_bytes().decode() == figure.svg(recording)
    assert "42% of the guesses were kept" in figure.svg(recording)
    assert saved(page, "Csv").read_bytes().decode() == table.csv(recording)
    rows = list(csv.DictReader(table.csv(recording).lstrip("\ufeff").splitlines()))
    assert [row["accepted"] for row in rows[:6]] == ["", "2", "0", "3", "0", ""]

    page.click("[data-tab=talk]")
    page.set_input_files("#open-recording", file)
    expect(page.locator(".recorded")).to_contain_text("big on vLLM · two servers, in turn")
    (tmp_path / "race.html").write_text(standalone.render(recording), encoding="utf-8")
    page = open_page("race.html", tmp_path.as_uri())
    expect(page.locator("[data-tile=speedup] strong")).to_have_text(
        f"{recording.outcome.speedup:.2f}×"
    )
    assert verdicts(page) == ["plain", "round"] * 2 + ["plain"]


def test_a_stored_recording_opens_whole_and_a_spoilt_one_is_refused(tmp_path):
    data = json.loads(STORED.read_bytes())
    assert isinstance(read_any(STORED), ServerRecording)
    assert read_any(STORED).model_dump() == data
    data["lanes"]["speculative"][1]["rounds"][0]["accepted"] = 99
    (tmp_path / "race.json").write_text(json.dumps(data))
    with pytest.raises(SpecdecError, match=r"speculative\.1 does not fit together"):
        read_any(tmp_path / "race.json")
