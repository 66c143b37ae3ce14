"""How a race with a trained head is drawn, in a replay and in a notebook."""

import pytest
from playwright.sync_api import expect

from specdec import Result
from specdec.events import HeadRound, Step
from specdec.ui import standalone
from specdec.ui.export import figure
from tests.ui.drawing import serious
from tests.ui.made_up import BLOCK_HEAD, STEPPING_HEAD, SURE, head_recording, lane, recording

RACES = {
    "block": head_recording(BLOCK_HEAD),
    "stepping": head_recording(STEPPING_HEAD),
    "model": recording(lane([4, 0, 2])),
}
# It stops the drafts' animations at a time, and says which drafts can then be seen.
SEEN_AT = """(drafts, milliseconds) => drafts.map((draft) => {
  const [animation] = draft.getAnimations();
  animation.pause();
  animation.currentTime = milliseconds;
  return getComputedStyle(draft).opacity === "1";
})"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heads")
    for name, race in RACES.items():
        (folder / f"{name}.html").write_text(standalone.render(race), encoding="utf-8")
    return folder.as_uri()


def seen(page):
    drafts = page.locator("#speculative .pending .guess")
    return [sum(drafts.evaluate_all(SEEN_AT, time)) for time in (0, 160, 350, 540, 730)]


def test_a_block_appears_at_once_and_the_inspector_tells_what_its_head_read(open_page):
    page = open_page("block.html#round=3")
    assert seen(page) == [0, 4, 4, 4, 4]
    expect(page.locator(".playback")).to_contain_text("4 tokens guessed all at once")
    page.keyboard.press("i")
    head = page.locator("#inspector .head")
    expect(head).to_contain_text(
        "The DSpark head read the big model's hidden states after layers 2, 10, 18, 26 and 34 of "
        "36, for 1 new token. It guessed all at once, in one pass of its own."
    )
    rungs = head.locator(".ladder span span").evaluate_all("all => all.map((e) => e.className)")
    assert ([at for at, name in enumerate(rungs) if name], len(rungs)) == (BLOCK_HEAD["taps"], 37)
    expect(page.locator(".tree button small")).to_have_text([">99%", "82%", "40%", "<1%"])

    page.keyboard.press("ArrowDown")
    expect(head).to_contain_text("It was 40% sure of “wrong”.")
    for theme in ("", "dark"):
        page.evaluate("theme => document.body.className = theme", theme)
        assert serious(page) == []
    page.set_viewport_size({"width": 320, "height": 720})
    assert head.evaluate("head => head.scrollWidth <= head.clientWidth")
    page.keyboard.press("End")
    expect(page.locator("#theory .findings")).to_contain_text("up to 7 tokens in one pass")


def test_another_head_guesses_one_by_one_and_the_page_calls_it_a_head(open_page):
    page = open_page("stepping.html#round=3")
    assert seen(page) == [0, 1, 2, 3, 4]
    expect(page.locator(".playback")).to_contain_text("4 tokens guessed one by one")
    page.keyboard.press("i")
    expect(page.locator("#inspector .head")).to_contain_text("one by one, in 4 passes of its own")
    expect(page.locator(".models summary")).to_contain_text("MTP head (draft): a-head")
    expect(page.locator(".tokenizers")).to_have_text(
        "The head reads the big model's last hidden state, and guesses one token at a time."
    )
    expect(page.locator("[data-legend=model]")).to_have_text("head's guess, kept")
    assert "small model" not in page.inner_text(".race").lower()
    for key in ("h", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("#tour")).to_contain_text("A small head guesses ahead")
    assert "small model" not in page.inner_text("#tour").lower()


def test_a_draft_model_goes_one_by_one_too_and_nothing_speaks_of_a_head(open_page):
    page = open_page("model.html#round=3")
    assert seen(page) == [0, 1, 2, 3, 4]
    page.keyboard.press("i")
    expect(page.locator("#inspector .head")).to_be_hidden()
    assert " head" not in page.inner_text(".race").lower()


def test_a_saved_figure_names_the_head():
    assert "the head's guesses" in figure.svg(RACES["block"]).replace("&#x27;", "'")


def test_a_notebook_draws_a_result_that_names_no_models(open_page):
    (step,) = lane([2])
    headed = Step(**vars(step) | {"head": HeadRound(True, 9, 1, (*SURE, None))})
    page = open_page("model.html")
    page.goto("about:blank")
    page.set_content(Result.of([headed])._repr_html_())
    frame = page.frame_locator("iframe")
    expect(frame.locator("[data-legend=model]")).to_have_text("head's guess, kept")
    frame.locator("#speculative .words [data-node='1']").click()
    expect(frame.locator("#inspector .head")).to_have_text(
        "The head read the big model's hidden states, for 9 new tokens. It guessed all at once, in "
        "one pass of its own. It was 82% sure of “keeper”."
    )
