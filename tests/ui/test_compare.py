"""The Compare tab, and what a replay says. The tests stand in for the server."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect

from specdec import theory
from specdec.race.recording import Recording
from specdec.ui import assets, standalone
from tests.recordings import VERSION_1
from tests.ui.drawing import serious
from tests.ui.made_up import BLOCK_HEAD, models_with

PROSE = json.loads(assets.recording("prose").read_bytes())
SMALL = json.loads(VERSION_1.read_bytes())
MARKUP = "<img src=x onerror=boom()>"
ROWS = "#compare tbody tr"
PASSES = {1: 0.1, 2: 0.08, 4: 0.11, 16: 0.3}  # A busy moment has slowed the first.
LOG_OUT = """() => {
  const submitter = Object.assign(document.createElement("button"), { id: "log-out" });
  dispatchEvent(new SubmitEvent("submit", { submitter }));
}"""
STAND_IN = """
import { Stage } from "stage.js";
const { recording, ...given } = JSON.parse(document.getElementById("given").textContent);
const server = new Proxy({}, { get: (_, name) => () => asked.push(name) });
const advises = !location.search.includes("public");
window.asked = [];
const served = { server, advises, scenes: [], recordings: [] };
window.stage = new Stage(document.getElementById("stage"), { ...given, ...served });
window.feed = (name, events, status) => {
  const part = name === "race" ? stage : stage.visit.sweep;
  for (const event of events) event === "begin" ? part.begin() : part.add(event);
  part.setStatus(status);
  name === "race" ? stage.drawLive() : part.draw();
};
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, page = tmp_path_factory.mktemp("compare"), standalone.render(Recording(**SMALL))
    page = page.replace('import "replay/standalone.js";', STAND_IN)
    (folder / "index.html").write_text(page, encoding="utf-8")
    return folder.as_uri()


@pytest.fixture
def page(open_page):
    page = open_page("index.html")
    yield page
    page.evaluate("stage.visit.history.clear()")


def feed(page, part, *events, status=None):
    # Playwright is slow to pass a large object, so the events go as one string.
    page.evaluate("all => feed(...JSON.parse(all))", json.dumps([part, events, status]))


def race(recording, rounds=None, **about):
    """Returns a race's events. It is stopped after so many `rounds` of each lane, if given."""
    steps = [
        {"type": "step", "lane": lane, "step": step}
        for lane, own in recording["lanes"].items()
        for step in own[:rounds]
    ]
    end = {"type": "end", "outcome": recording["outcome"]}
    start = recording["race"] | about | {"type": "start"}
    return ["begin", start, *steps, *([end] if rounds is None else []), {"type": "stopped"}]


def prompts(page):
    return page.locator(f"{ROWS} button").all_text_contents()


def point(gamma, alpha=0.75, cost=0.1, **changes):
    """What 1,000 rounds of a chain would measure where the paper's assumptions hold."""
    tokens = sum(alpha**depth for depth in range(gamma + 1))
    return {
        "gamma": gamma,
        "new_tokens": round(1000 * tokens),
        "target_passes": 1000,
        "tokens_per_pass": tokens,
        "accepted": 1000 * (tokens - 1),
        "rejections": 1000 * (1 - alpha**gamma),
        "drafted": 1000 * gamma,
        "depth": 1000 * gamma,
        "draft_seconds": 100 * gamma * cost,
        "decode_seconds": 100 * (gamma * cost + 1),
        "plain_pass_seconds": 0.1,
        "speedup": tokens / (gamma * cost + 1),
        "same_text": True,
    } | changes


def points(gammas=range(1, 17), **how):
    return {"type": "points", "points": [point(gamma, **how) for gamma in gammas]}


def sweep_start(**about):
    passes = [{"tokens": tokens, "seconds": seconds} for tokens, seconds in PASSES.items()]
    method = {"name": "chain", "gamma": "auto"}
    own = {"type": "start", "method": method, "passes": passes, "fixes_text": True}
    return PROSE["race"] | own | about


def test_races_are_listed_replayed_and_kept_over_a_reload_within_the_limits(page):
    feed(page, "race", *race(PROSE, prompt=MARKUP))
    feed(page, "race", *race(SMALL, 0, prompt="no rounds"))
    feed(page, "race", *race(SMALL, 1, prompt="stopped", rival={"name": "chain", "gamma": 12}))
    feed(page, "race", *race(SMALL, 1, prompt="x" * 2**21, seed="too large to store"))
    feed(page, "race", *race(SMALL, 1, prompt="cut off")[:-1])
    assert prompts(page) == ["x" * 200, "stopped", MARKUP]

    page.reload()
    page.click("[data-tab=compare]")
    expect(page.locator(f"{ROWS} button")).to_have_text(["cut off", "stopped", MARKUP])
    _, stopped, whole = page.locator(ROWS).all()
    expect(stopped.locator(".methods span")).to_have_text(["tree, gamma 3", "chain, gamma 12"])
    expect(stopped.locator(".result")).to_have_text("stopped")
    outcome = PROSE["outcome"]
    lanes = outcome["speculative"], outcome["baseline"]
    assert whole.locator(".figure > *").all_text_contents() == [
        *(f"{lane['tokens_per_second']:.1f}" for lane in lanes),
        *(f"{lanes[0]['alpha']:.0%}", "\N{EN DASH}"),
        *(f"{lane['tokens_per_pass']:.2f}" for lane in lanes),
        *(f"{outcome['speedup']:.2f}×", "same text"),
    ]

    whole.get_by_role("button").press("Enter")
    expect(page.locator(".recorded")).to_contain_text(MARKUP)
    assert (page.locator("img").count(), page.evaluate("asked")) == (0, [])
    shown = json.loads(page.evaluate("JSON.stringify([stage.race.steps, stage.race.outcome])"))
    assert shown == [PROSE["lanes"], outcome]

    feed(page, "race", *(e for number in range(11) for e in race(SMALL, 1, prompt=str(number))))
    assert prompts(page) == [str(number) for number in range(10, 0, -1)]
    page.evaluate(LOG_OUT)
    assert (prompts(page), page.evaluate("Object.values(sessionStorage).join('')")) == ([], "")


def test_a_replay_shows_its_whole_prompt_and_the_queue_until_ones_own_race_starts(page):
    page.set_viewport_size({"width": 1000, "height": 800})  # The controls leave this of 1280.
    prompt = " ".join(["Explain how the tides work, in plain words and at some length."] * 6)
    begin, start, *rest = race(SMALL)
    waiting = {"activity": "You are number 2 in the queue", "done": None}
    feed(page, "race", *race(SMALL, prompt=prompt), begin, status=waiting)
    page.click("[data-tab=compare]")
    page.click(f"{ROWS} .methods")
    notice, told = page.locator(".recorded span"), page.locator(".notices .loading")
    expect(notice).to_contain_text(f"not the one in the Prompt box: “{prompt}”")
    assert notice.evaluate(
        "e => e.scrollWidth <= e.clientWidth && e.scrollHeight <= e.clientHeight"
    )
    expect(told).to_be_visible()
    expect(told).to_have_text(waiting["activity"])

    feed(page, "race", start)
    expect(notice).to_be_hidden()
    expect(told).to_be_hidden()
    page.evaluate("stage.open(stage.visit.history.races[0])")
    feed(page, "race", *rest[:2])
    expect(told).to_contain_text("Your own race is running")
    feed(page, "race", {"type": "failed", "message": "Out of memory."})
    expect(page.locator(".banner")).to_contain_text("Out of memory.")


def test_a_sweep_draws_what_it_measures_over_the_formula_and_names_the_best_gamma(page):
    feed(page, "race", *race(PROSE))
    page.click("[data-tab=compare]")
    page.keyboard.press("Enter")
    told, caption = page.locator("#gamma-sweep .told"), page.locator(".swept")
    early = points(alpha=0.2, cost=0.5)
    feed(page, "sweep", "begin", sweep_start(prompt=MARKUP), early)
    expect(told).to_contain_text("Plain decoding beat every gamma")
    page.click("#gamma-sweep [data-do=stop]")
    assert page.evaluate("asked") == ["sweep", "stop"]

    feed(page, "sweep", points(range(1, 9)), points(range(9, 17)), {"type": "swept"})
    gammas = np.arange(1, 17)
    formula = [theory.speedup(0.75, gamma, 0.1) for gamma in gammas.tolist()]
    passes = np.interp(gammas + 1, list(PASSES), list(PASSES.values())).clip(PASSES[1]) / PASSES[1]
    costed = formula * (0.1 * gammas + 1) / (0.1 * gammas + passes)
    drawn = dict(page.locator("#sweep-plot").evaluate("p => p.data.map((t) => [t.name, t.y])"))
    assert drawn["measured"] == pytest.approx(formula) == drawn["formula"]
    assert drawn["with passes"] == pytest.approx([*costed[:-1], None])  # 17 tokens were not timed.
    expect(told).to_contain_text(
        f"Gamma {np.argmax(formula) + 1} was fastest, at {max(formula):.2f}×"
    )
    expect(told).to_contain_text("at gamma 16 a round wrote 1.2× the tokens, but took 1.7× as long")
    expect(told).to_contain_text("the same text")
    expect(caption).to_contain_text(MARKUP)
    expect(caption).not_to_contain_text("only a guide")
    for theme in ("", "dark"):
        page.evaluate("theme => document.body.className = theme", theme)
        assert serious(page) == []
    page.set_viewport_size({"width": 320, "height": 720})
    page.wait_for_function("compare.scrollWidth <= compare.clientWidth")

    tree = sweep_start(method={"name": "tree", "gamma": "auto"}, fixes_text=False)
    feed(page, "sweep", "begin", tree, points(), points([3], same_text=False), {"type": "stopped"})
    expect(told).to_contain_text("not all the same: gamma 3 parted")
    expect(told).to_contain_text("ended early")
    expect(caption).to_contain_text("only a guide")
    feed(page, "sweep", "begin", sweep_start(), points(drafted=5, new_tokens=6), {"type": "swept"})
    expect(told).to_contain_text("perhaps by chance")
    expect(told).to_contain_text("only 6 tokens")
    undrafted = points(accepted=0, rejections=0, depth=0, new_tokens=1)
    feed(page, "sweep", "begin", sweep_start(), undrafted, {"type": "swept"})
    expect(told).to_contain_text("Nothing was guessed")


def test_a_sweep_charges_a_block_head_once_a_round(page):
    page.click("[data-tab=compare]")
    depths = [min(gamma, BLOCK_HEAD["block"]) for gamma in range(1, 17)]
    told = [point(depth, draft_seconds=30) | {"gamma": at} for at, depth in enumerate(depths, 1)]
    start = sweep_start(models=models_with(BLOCK_HEAD))
    feed(page, "sweep", "begin", start, {"type": "points", "points": told}, {"type": "swept"})
    expect(page.locator(".swept")).to_contain_text("30% of a pass for a block of up to 7 guesses")
    drawn = dict(page.locator("#sweep-plot").evaluate("p => p.data.map((t) => [t.name, t.y])"))
    assert drawn["formula"] == pytest.approx([each["tokens_per_pass"] / 1.3 for each in told])


def test_a_public_server_says_that_it_offers_no_sweep(open_page):
    page = open_page("index.html?public")
    page.click("[data-tab=compare]")
    page.keyboard.press("Enter")
    expect(page.locator("#gamma-sweep .elsewhere")).to_be_visible()
    expect(page.locator("#gamma-sweep button:visible")).to_have_count(0)
    assert page.evaluate("asked") == []
