"""The controls as a visitor uses them: the second lane, their words, taking turns, and a phone."""

from unittest import mock

import pytest
from playwright.sync_api import expect

from specdec.loading.pairs import Pair
from specdec.settings import Settings
from specdec.ui.access import Login
from specdec.ui.page.pair_control import OWN
from tests.ui.drawing import listen
from tests.ui.serving import Visitor, app_thread, await_state, start

# Lists what a visitor would find too small to touch, or could not read to its end.
FAULTS = """() => [...document.querySelectorAll("#controls :is(button, input, textarea, p, span)")]
  .filter((part) => part.checkVisibility() && !part.closest("[data-testid=status-tracker]"))
  .filter((part) => {
    const box = (part.matches("[type=radio], [type=checkbox]") ? part.closest("label") : part)
      .getBoundingClientRect();
    const isSmall = !part.matches("p, span") && Math.min(box.width, box.height) < 24;
    const turns = part.closest("#more > button"); // Its arrow sticks out as it turns.
    return isSmall || box.right > innerWidth || (!turns && part.scrollWidth > part.clientWidth + 1);
  }).map((part) => part.outerHTML)"""


def echo(tokens, gamma, tokenizer):
    return [tokens[-1]] * gamma


@pytest.fixture(scope="module")
def tiny(folders):
    return Pair(target=folders[0], draft=folders[1], device="cpu", runner="reference")


@pytest.fixture(scope="module")
def server(tiny):
    pairs = {"tiny": tiny, "alone": tiny.changed({"draft": None})}
    with (
        mock.patch("huggingface_hub.constants.HF_HUB_OFFLINE", True),
        app_thread(pairs, settings=Settings(method=echo, max_new_tokens=4)) as url,
    ):
        Visitor(url).await_models()
        yield url


def choose(page, control, option):
    page.click(f"#{control} input")
    page.get_by_role("option", name=option).click()


def number(page, name):
    return page.locator(f"#{name} input[type=number]")


def test_the_controls_say_what_will_run_and_the_second_lane_runs_it(open_page):
    page = open_page()
    listen(page)
    method, rival = page.locator("#method :checked"), page.locator("#rival input")
    expect(rival).to_have_value("plain decoding")
    expect(page.locator("#rival_gamma")).to_be_hidden()
    expect(page.locator("#gamma-hint")).to_contain_text("auto means 4")
    number(page, "gamma").fill("9")
    expect(page.locator("#gamma-hint")).to_contain_text("in each round")
    page.check("#auto input")
    expect(number(page, "gamma")).to_have_value("4")

    page.check("#method [value=tree]")
    expect(page.locator("#method-hint")).to_contain_text("several choices")
    expect(page.locator("#gamma-hint")).to_contain_text("Auto picks")
    choose(page, "rival", "chain")
    choose(page, "pair", "Your own models")
    expect(method).to_have_value("lookup")
    expect(rival).to_have_value("lookup")
    choose(page, "pair", "tiny")
    expect(method).to_have_value("tree")
    expect(rival).to_have_value("chain")

    for name, typed, kept, words in [
        ("temperature", "3", "2", "range is 0 to 2"),
        ("top_k", "500", "200", "range is 0 to 200"),
        ("top_p", "", "1", "empty"),
    ]:
        number(page, name).fill(typed)
        number(page, name).blur()
        expect(number(page, name)).to_have_value(kept)
        expect(page.locator(f"#{name}-hint")).to_contain_text(words)

    page.check("#method [value=echo]")
    start(page, rival_gamma=2, max_new_tokens=6)
    await_state(page, "done")
    about, *events = page.evaluate("told")
    assert about["method"] == {"name": "echo", "gamma": 4}
    assert about["rival"] == {"name": "chain", "gamma": 2}
    assert [about["settings"][name] for name in ("temperature", "top_k", "top_p")] == [2, 200, 1]
    second = [event["step"] for event in events if event.get("lane") == "baseline"]
    assert max(sum(node["source"] == "model" for node in step["nodes"]) for step in second) == 2
    expect(page.locator("#run")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollHeight") == 720

    page.keyboard.press("1")
    expect(rival).to_have_value("plain decoding")
    expect(page.locator("#temperature-hint")).to_contain_text("Randomness")


def test_the_second_lane_takes_the_servers_drafter_and_is_named_when_it_cannot_run(server):
    visitor = Visitor(server)
    assert visitor.race(rival="echo")[0]["rival"] == {"name": "echo", "gamma": 4}
    sampling = {"verifier": "rejection", "temperature": 1}
    (refusal,) = visitor.race(rival="tree", **sampling)
    assert refusal["message"].startswith("The second lane cannot run. This verifier")


def test_a_sweep_waits_for_ones_race_and_run_is_heard_right_after_stop(open_page, gate):
    page = open_page()
    listen(page)
    start(page, max_new_tokens=100)
    page.wait_for_function("window.told?.some(({ step }) => step)")
    page.click("[data-tab=exactness]")
    page.click("[data-do=sample]")
    expect(page.locator("#exactness .findings")).to_contain_text("when your race has ended")
    expect(page.locator("#speculative")).to_have_attribute("data-state", "running")

    number(page, "max_new_tokens").fill("3")
    page.evaluate("['stop', 'run'].forEach((id) => document.getElementById(id).click())")
    await_state(page, "done")
    assert page.evaluate("told[0].limit") == 3
    expect(page.locator("#exactness")).to_have_attribute("data-state", "stopped")

    start(page, max_new_tokens=100)
    page.wait_for_function("told[0]?.limit === 100")
    page.click("[data-tab=compare]")
    page.click("[data-do=sweep]")
    expect(page.locator("#gamma-sweep")).to_contain_text("when your race has ended")
    number(page, "max_new_tokens").fill("3")
    gate.set()
    page.wait_for_selector("#gamma-sweep[data-state=done]")
    assert "end" in page.evaluate("told.map(({ type }) => type)")


def test_the_advisor_tries_its_candidates_though_the_draft_is_misspelt(server, folders):
    visitor = Visitor(server)
    typed = {"pair": OWN, "target": folders[0], "draft": "./misspelt", "runner": "reference"}
    visitor.press("advise", **typed, **{"asked-drafts": folders[1], "asked-prompts": "one"})
    advice = visitor.events()[-1]["advice"]
    tried = {entry["draft"] for entry in advice["ranking"] if not entry["problem"]}
    assert tried == {folders[1], "lookup"}
    assert "misspelt" in advice["notes"][-1]


def test_on_a_phone_a_swipe_scrolls_and_run_brings_the_race_into_view(open_page):
    page = open_page()
    page.set_viewport_size({"width": 320, "height": 720})
    choose(page, "rival", "tree")
    choose(page, "pair", "Your own models")
    page.click("#more > button")
    expect(page.locator("#runner")).to_be_visible()
    expect(page.locator("#min_p-hint")).to_contain_text("share of the likeliest")
    expect(page.locator("#more .block:has([type=range]):not(:has(.hint))")).to_have_count(0)
    assert page.evaluate(FAULTS) == []

    page.set_viewport_size({"width": 390, "height": 720})
    device = page.context.new_cdp_session(page)
    device.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    slider = page.locator("#temperature [type=range]")

    def swipe(across, down):
        slider.scroll_into_view_if_needed()
        box = slider.bounding_box()
        x, y = box["x"] + 0.7 * box["width"], box["y"] + 12
        for share in range(5):
            point = {"x": x + across * share / 4, "y": y + down * share / 4}
            kind = "touchMove" if share else "touchStart"
            device.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
        device.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    swipe(80, 0)
    expect(number(page, "temperature")).to_have_value("2")
    number(page, "temperature").fill("0")
    before = page.evaluate("scrollY")
    swipe(0, -120)
    page.wait_for_function("(before) => scrollY > before", arg=before)
    expect(slider).to_have_value("0")
    expect(number(page, "temperature")).to_have_value("0")
    device.detach()

    page.emulate_media(reduced_motion="reduce")
    page.click("#run")
    expect(page.locator(".banner")).to_contain_text("The target is empty")
    expect(page.locator(".banner")).to_be_in_viewport(ratio=1)
    expect(page.locator("#speculative")).to_be_in_viewport(ratio=0.9)


def test_a_tab_that_the_server_has_forgotten_asks_to_log_in_and_keeps_the_prompt(open_page, tiny):
    with app_thread({"tiny": tiny}, login=Login(None, "open sesame")) as url:
        page = open_page(url=url, ready="input[type=password]")

        def log_in():
            page.fill("input[type=password]", "open sesame")
            page.fill("input[type=text]", "Ada")
            page.press("input[type=password]", "Enter")
            page.wait_for_selector("#gamma-hint")

        log_in()
        page.context.clear_cookies()  # A restarted server knows none of them.
        start(page, prompt="Typed before", max_new_tokens=3)
        expect(page.locator(".banner")).to_contain_text("log in again")
        page.locator("#log-in").get_by_role("button", name="Log in").click()
        log_in()
        expect(page.locator("#prompt textarea")).to_have_value("Typed before")
        expect(number(page, "max_new_tokens")).to_have_value("3")
