import pytest
import transformers
from playwright.sync_api import expect

from tests.support import GPT2, plain

KEPT = "[data-verdict]:not([data-verdict=rejected], [data-verdict=discarded])"
STORY = "Write a short story about a lighthouse keeper who finds a map in a bottle."
BARS = "document.querySelector('#acceptance-plot').data[0].y"


def start(page, pair=None, prompt=None, **numbers):
    if pair:
        page.click("#pair input")
        page.get_by_role("option", name=pair).click()
    if prompt is not None:
        page.fill("#prompt textarea", prompt)
    for name, value in numbers.items():
        page.fill(f"#{name} input[type=number]", str(value))
    page.click("#run")


def await_state(page, state):
    for lane in ("speculative", "baseline"):
        page.wait_for_selector(f"#{lane}[data-state={state}]")
    expect(page.locator("#run")).to_be_enabled()


def text_of(page, lane):
    return "".join(page.locator(f"#{lane} {KEPT}").all_text_contents())


def style_of(page, verdict, *properties):
    script = "(token, names) => names.map((name) => getComputedStyle(token)[name])"
    token = page.locator(f"#speculative [data-verdict={verdict}]").first
    return tuple(token.evaluate(script, properties))


def test_a_race_shows_verdicts_a_growing_plot_and_equal_texts(open_page):
    page, prompt = open_page(), "The history of the bicycle begins"
    start(page, prompt=prompt, gamma=3, max_new_tokens=80)
    page.wait_for_function(f"{BARS}.length > 0")
    early, picture = page.evaluate(f"{BARS}.length"), page.query_selector("#acceptance-plot svg")
    await_state(page, "done")

    tokenizer = transformers.AutoTokenizer.from_pretrained(GPT2)
    ids = plain(
        transformers.AutoModelForCausalLM.from_pretrained(GPT2), tokenizer(prompt).input_ids, 80
    )
    assert text_of(page, "speculative") == text_of(page, "baseline") == tokenizer.decode(ids)
    expect(page.locator("[data-tile=match]")).to_contain_text("Same text")
    expect(page.locator("#baseline [data-figure=passes]")).to_have_text("80")
    assert page.locator(".mark").count() == 1

    drafted = page.evaluate(BARS)
    passes = int(page.inner_text("#speculative [data-figure=passes]"))
    assert early < len(drafted) == passes < 80
    assert set(drafted[:-3]) == {3}
    assert picture.evaluate("svg => svg.isConnected")  # changed in place, never remounted
    assert page.evaluate("document.querySelector('#tokens-plot').data.map(t => t.y.at(-1))") == [
        80,
        80,
    ]

    fast, slow = (
        float(page.inner_text(f"#{lane} [data-figure=speed]"))
        for lane in ("speculative", "baseline")
    )
    speedup = float(page.inner_text("[data-tile=speedup] strong").rstrip("×"))
    assert speedup == pytest.approx(fast / slow, rel=0.05)
    assert speedup == 1 or ("loss" in page.inner_text("[data-tile=speedup]")) == (speedup < 1)

    verdicts = "accepted", "rejected", "corrected", "bonus"
    shape = "textDecorationLine", "borderTopWidth", "borderBottomWidth", "borderRadius"
    assert len({style_of(page, verdict, "backgroundColor") for verdict in verdicts}) == 4
    assert len({style_of(page, verdict, *shape) for verdict in verdicts}) == 4
    assert style_of(page, "rejected", "textDecorationLine") == ("line-through",)

    size = "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
    assert page.evaluate(size) == [1280, 720]
    for part in ("#more", "#tokens-plot", ".models"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)

    page.check("#clean-text")
    assert page.inner_text("#speculative .text") == page.inner_text("#baseline .text")


def test_stop_ends_a_race_and_the_next_one_runs(open_page):
    page = open_page()
    start(page, max_new_tokens=900)
    page.wait_for_selector("#baseline [data-verdict]", state="attached")
    page.click("#stop")
    await_state(page, "stopped")
    assert 0 < page.locator("#baseline [data-verdict]").count() < 900
    start(page, max_new_tokens=5)
    await_state(page, "done")
    assert page.locator("#baseline [data-verdict]").count() == 5


def test_closing_a_tab_lets_the_waiting_race_start(open_page):
    first, second = open_page(), open_page()
    start(first, max_new_tokens=1000)
    first.wait_for_selector("#baseline [data-verdict]", state="attached")
    start(second, max_new_tokens=5)
    expect(second.locator(".banner")).to_contain_text("Waiting for another race")
    first.close()
    # The first race alone would take over a minute.
    expect(second.locator("#baseline")).to_have_attribute("data-state", "done", timeout=20_000)


def test_a_failure_shows_its_cause_as_text_and_the_next_race_works(open_page):
    page = open_page()
    for choices, cause in [
        ({"prompt": " "}, "The prompt is empty"),
        ({"prompt": "Hello", "pair": "broken"}, "<b>absent</b>"),
    ]:
        start(page, **choices)
        await_state(page, "failed")
        expect(page.locator(".banner")).to_contain_text(cause)
    start(page, pair="gpt2", prompt="<img src=x onerror=boom()>" * 6, max_new_tokens=20)
    await_state(page, "done")
    assert "<img src=x onerror=boom()>" in text_of(page, "baseline")
    assert page.locator("#stage img").count() == 0


def test_sampling_in_the_dark_matches_with_coupled_and_says_why_not_with_rejection(open_page):
    page = open_page("?__theme=dark")
    page.get_by_role("button", name="story").click()
    expect(page.locator("#prompt textarea")).to_have_value(STORY)
    page.fill("#seed input", "12345678901234567891")
    start(page, pair="smol", temperature=1, top_k=50, top_p=0.95, max_new_tokens=40)
    await_state(page, "done")
    assert text_of(page, "speculative") == text_of(page, "baseline") != ""
    expect(page.locator("[data-tile=match]")).to_contain_text("seed 12345678901234567891")
    expect(page.locator(".models")).to_contain_text("bfloat16 on cpu, fused runner")
    expect(page.locator("#baseline")).not_to_have_css("background-color", "rgb(255, 255, 255)")

    page.click("#more > button")
    page.get_by_label("rejection").check()
    start(page)
    await_state(page, "done")
    expect(page.locator(".banner")).to_contain_text("keeps the target's distribution")
