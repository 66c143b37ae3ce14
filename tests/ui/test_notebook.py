"""A Result and a Race draw themselves in a page that stands in for a notebook's."""

import dataclasses
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from specdec import Result
from tests.support import decoder
from tests.ui import made_up

MARKUP = '</script></iframe></pre><img src=x onerror="alert(1)"> &amp; $page'
HOST = """<textarea autofocus></textarea>
<script>window.keys = []; addEventListener("keydown", ({ key }) => keys.push(key));</script>"""


@pytest.fixture(scope="module")
def race(folders):
    return decoder(*folders, runner="reference").race("Hello", gamma=3, max_new_tokens=12)


@pytest.fixture(scope="module")
def result():
    (step,) = made_up.lane([1])
    nodes = (dataclasses.replace(step.nodes[0], text=MARKUP), *step.nodes[1:])
    return Result.of([dataclasses.replace(step, nodes=nodes, text=f"{MARKUP} keeper")])


@pytest.fixture(scope="module")
def notebook(window, race, result):
    """Holds three outputs. None may throw an error or ask the network for anything."""
    page, faults = window.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda sent: sent.url.startswith(("data:", "blob:")) or faults.append(sent))
    page.set_viewport_size({"width": 900, "height": 1500})
    page.set_content(HOST + "".join(each._repr_html_() for each in (race, result, race.baseline)))
    frames = [page.frame_locator("iframe").nth(index) for index in range(3)]
    for frame in frames:
        expect(frame.locator("#speculative")).to_have_attribute("data-state", "done")
    yield page, *frames
    assert faults == []


def test_the_outputs_leave_the_notebook_and_each_other_alone(notebook, race):
    page, first, second, _ = notebook
    page.keyboard.type("rip")
    expect(page.locator("textarea")).to_have_value("rip")
    assert page.evaluate("getComputedStyle(document.body).margin") == "8px"
    first.locator("#speculative .words [data-node]:visible").first.click()
    expect(first.locator("#inspector .options")).to_contain_text("big model's p")
    for key in ("Escape", "Home"):
        page.keyboard.press(key)
    expect(first.locator("#speculative [data-figure=passes]")).to_have_text("0")
    expect(second.locator("#speculative [data-figure=passes]")).to_have_text("1")
    assert page.evaluate("keys") == list("rip")
    page.keyboard.press("End")
    expect(first.locator("#baseline .words")).to_have_text(race.baseline.text)
    expect(first.locator("[data-tile=speedup] strong")).to_have_text(f"{race.speedup:.2f}×")


def test_a_result_has_one_lane_and_its_text_stays_text(notebook):
    page, _, drafted, plain = notebook
    expect(drafted.locator("#speculative .words")).to_contain_text(MARKUP)
    assert page.locator("img").count() == drafted.locator("img").count() == 0
    assert page.locator("pre").nth(1).text_content() == f"{MARKUP} keeper"
    for frame, how in ((drafted, "draft, then check"), (plain, "one token a pass")):
        shown = frame.locator("body").inner_text()
        assert frame.locator(".lane:visible").count() == 1
        assert how in shown
        assert not re.search(r"×|baseline|lane|race", shown, re.IGNORECASE)
    expect(drafted.locator("footer")).to_contain_text("inspect=True")


def test_it_follows_the_notebooks_theme(notebook):
    page, first, *_ = notebook
    page.emulate_media(color_scheme="null")
    expect(first.locator("body")).not_to_have_class("dark")
    page.evaluate("document.body.dataset.jpThemeLight = false")
    expect(first.locator("body")).to_have_class("dark")


def test_what_a_notebook_saves_is_small(race):
    assert len(race._repr_html_()) < 100_000
    assert len(repr(race)) < 400


def test_drawing_needs_no_heavy_package():
    absent = ["IPython", "gradio", "pandas", "plotly", "torch"]
    program = f"""
import sys
sys.modules.update(dict.fromkeys({absent}))
from specdec.events import Node, Result, Seconds, Step
assert "specdec.ui" not in sys.modules
node = Node(1, "a", -1, "plain", "target")
result = Result.of([Step("a", [1], (node,), Seconds(0, 0, 1, 0), 1, 0, "eos")])
assert "<iframe" in result._repr_html_() and result.table()[0]["logprob"] is None
"""
    subprocess.run([sys.executable, "-c", program], check=True)
