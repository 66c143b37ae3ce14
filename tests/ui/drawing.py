"""Reads what the stage drew, and checks it against the Steps that it was given."""

import json
from collections import Counter

import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.recordings import VERSION_1

DROPPED = "rejected", "discarded"
WRITERS = {"model": "from the model", "lookup": "from lookup", "custom": "from the custom drafter"}

_LISTEN = """async () => {
  const { Stage } = await import("./specdec/stage.js");
  const { begin, add } = Stage.prototype;
  Stage.prototype.begin = function () { window.told = []; begin.call(this); };
  Stage.prototype.add = function (event) { window.told?.push(event); add.call(this, event); };
}"""
_SHOW = """async (events) => {
  const { Stage } = await import("./specdec/stage.js");
  const begun = new Promise((resolve) => {
    const { begin } = Stage.prototype;
    Stage.prototype.begin = function () { begin.call(this); resolve(this); };
  });
  specdecBridge.pressed();
  const stage = await begun;
  events.forEach((event) => stage.add(event));
  stage.drawLive();
}"""
_STILL = """() => {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync("* { animation: none !important; transition: none !important; }");
  document.adoptedStyleSheets.push(sheet);
}"""
_TOKENS = """(tokens) => tokens.map((token) => (
  { ...token.dataset, text: token.textContent, above: Boolean(token.closest(".fork")) }
))"""
_TRACES = """() => Object.fromEntries(document.querySelector("#acceptance-plot").data.map(
  ({ name, y, hovertext, marker }) => [name, { y, hovertext, opacity: marker?.opacity }]
))"""


def listen(page):
    """From now on, `steps_told` knows the page's latest race."""
    page.evaluate(_LISTEN)


def steps_told(page):
    events = page.evaluate("window.told")
    return [event["step"] for event in events if event.get("lane") == "speculative"]


def show(page, steps, name, gamma):
    """Draw these Steps, as dicts, in both lanes."""
    about = json.loads(VERSION_1.read_bytes())["race"]
    start = about | {"type": "start", "method": {"name": name, "gamma": gamma}, "limit": 99}
    lanes = "speculative", "baseline"
    told = [{"type": "step", "lane": lane, "step": step} for lane in lanes for step in steps]
    page.evaluate(_SHOW, [start, *told, {"type": "stopped"}])


def _depth(nodes, node):
    return 1 + (_depth(nodes, nodes[node["parent"]]) if node["parent"] >= 0 else 0)


def check_lane(page, steps):
    tokens = page.locator("#speculative [data-verdict]").evaluate_all(_TOKENS)
    nodes = [node for step in steps for node in step["nodes"]]

    def census(items):
        return Counter((i["verdict"], i["source"], i["text"].replace("\n", "↵")) for i in items)

    assert census(tokens) == census(nodes)
    kept = [token for token in tokens if token["verdict"] not in DROPPED]
    assert "".join(token["text"] for token in kept) == "".join(step["text"] for step in steps)
    assert {token["verdict"] for token in tokens if token["above"]} <= {"discarded"}


def check_plot(page, steps):
    traces, verdicts = page.evaluate(_TRACES), Counter()
    assert len(traces["drafted"]["y"]) == len(steps)
    for index, nodes in enumerate(step["nodes"] for step in steps):
        drafts = [node for node in nodes if node["source"] != "target"]
        accepted = [node for node in drafts if node["verdict"] == "accepted"]
        for name, among in (("drafted", drafts), ("accepted", accepted)):
            assert traces[name]["y"][index] == max((_depth(nodes, n) for n in among), default=0)
        assert traces["no draft"]["opacity"][index] == (not drafts)
        hover = traces["no draft"]["hovertext"][index]
        for source, words in WRITERS.items():
            count = sum(node["source"] == source for node in drafts)
            assert f" {count} {words}" in hover if count else words not in hover
        verdicts.update(node["verdict"] for node in nodes)
        judged = verdicts["accepted"] + verdicts["rejected"]
        alpha = pytest.approx(verdicts["accepted"] / judged) if judged else None
        assert traces["acceptance"]["y"][index] == alpha
    headline = page.inner_text("[data-tile=acceptance] strong")
    if judged:
        assert int(headline.rstrip("%")) == pytest.approx(100 * alpha.expected, abs=0.51)
    else:
        assert headline == "\N{EN DASH}"


def serious(page):
    """What axe-core holds against the stage as it is now, contrast included."""
    page.evaluate(_STILL)  # Whatever is still fading in has less contrast than it will keep.
    found = Axe().run(page, context=".stage").response["violations"]
    page.evaluate("void document.adoptedStyleSheets.pop()")
    return [
        (rule["id"], [node["html"][:120] for node in rule["nodes"][:3]])
        for rule in found
        if rule["impact"] in ("serious", "critical")
    ]
