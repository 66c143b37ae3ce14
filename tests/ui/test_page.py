import re
from dataclasses import asdict

import pytest
import transformers
import yaml
from playwright.sync_api import expect

from specdec.events import Node, Seconds, Step
from specdec.race.recording import Recording
from tests.support import DISTILGPT2, GPT2, SMOL, loaded, plain
from tests.ui.drawing import DROPPED, check_lane, check_plot, listen, serious, show, steps_told
from tests.ui.serving import Visitor, app_process, await_state, start

KEPT = "[data-verdict]:not([data-verdict=rejected], [data-verdict=discarded])"
CODE = "Write a Python function that finds a value in a sorted list by binary search."
SCENES = {
    "long": {"pair": "tiny", "prompt": "one", "gamma": 1, "max_new_tokens": 1024},
    "a tree": {
        "label": "<b>Tree</b>",
        "pair": "tiny",
        "prompt": "one two",
        "method": "tree",
        "gamma": 2,
        "temperature": 0.5,
        "seed": 2**64 - 1,
        "max_new_tokens": 9,
    },
}
KEEP_ADVICE = """async () => {
  const { Advisor } = await import("./specdec/tabs/advisor.js");
  const { add } = Advisor.prototype;
  Advisor.prototype.add = function (event) {
    if (event.advice) Object.assign(window, { advisor: this, advice: event.advice });
    add.call(this, event);
  };
}"""
ANSWER = """([advice, values]) => {
  advisor.begin();
  advisor.add({ type: "advice", advice, values });
  advisor.draw();
}"""
UNFIT = """() => [
  ...document.querySelectorAll(".stage *:not(svg *, .js-plotly-plot *, .text *)"),
].filter((part) => {
  const { left, right, width, height } = part.getBoundingClientRect();
  if (width <= 1 || !part.checkVisibility({ visibilityProperty: true })) return false;
  const hides = getComputedStyle(part).overflowX === "hidden";
  const isCut = hides && part.scrollWidth > part.clientWidth + 2;
  const isSmall = part.matches(".toolbar :is(button, input)") && Math.min(width, height) < 23.9;
  return left < -1 || right > innerWidth + 1 || isCut || isSmall;
}).map((part) => part.outerHTML.slice(0, 80))"""
BARS = "document.querySelector('#acceptance-plot').data[0].y"


@pytest.fixture(scope="module")
def server(tmp_path_factory, folders):
    pairs = {
        "gpt2": {"target": GPT2, "draft": DISTILGPT2},
        "smol": {"target": SMOL, "draft": SMOL},
        "tiny": {"target": folders[0], "draft": folders[1]},
        "alone": {"target": folders[0]},
        "broken": {"target": "./<b>absent</b>/model", "draft": folders[1]},
    }
    # torch's threads spin while they wait, which is very slow beside a browser on few cores.
    folder = tmp_path_factory.mktemp("app")
    (folder / "talk.yaml").write_text(yaml.dump({"scenes": SCENES}, sort_keys=False))
    program = "app.py", "--presets", folder / "talk.yaml"
    with app_process(folder, pairs, program, OMP_NUM_THREADS="1") as url:
        Visitor(url).await_models()
        yield url


def text_of(page, lane):
    return "".join(page.locator(f"#{lane} {KEPT}").all_text_contents())


def style_of(page, verdict, *properties):
    script = "(token, names) => names.map((name) => getComputedStyle(token)[name])"
    token = page.locator(f"#speculative [data-verdict={verdict}]").first
    return tuple(token.evaluate(script, properties))


def test_a_race_shows_verdicts_a_growing_plot_and_equal_texts(open_page):
    page, prompt = open_page(), "The history of the bicycle begins"
    start(page, prompt=prompt, gamma=3, max_new_tokens=50)
    page.wait_for_function(f"{BARS}.length > 0")
    early, picture = page.evaluate(f"{BARS}.length"), page.query_selector("#acceptance-plot svg")
    await_state(page, "done")

    tokenizer = transformers.AutoTokenizer.from_pretrained(GPT2)
    ids = plain(
        transformers.AutoModelForCausalLM.from_pretrained(GPT2), tokenizer(prompt).input_ids, 50
    )
    assert text_of(page, "speculative") == text_of(page, "baseline") == tokenizer.decode(ids)
    expect(page.locator("[data-tile=match]")).to_contain_text("Same text")
    expect(page.locator("#baseline [data-figure=passes]")).to_have_text("50")
    assert page.locator(".mark").count() == 1

    drafted = page.evaluate(BARS)
    passes = int(page.inner_text("#speculative [data-figure=passes]"))
    assert early < len(drafted) == passes < 50
    assert set(drafted[:-3]) == {3}
    assert picture.evaluate("svg => svg.isConnected")  # changed in place, never remounted
    assert page.evaluate("document.querySelector('#tokens-plot').data.map(t => t.y.at(-1))") == [
        50,
        50,
    ]

    fast, slow = (
        float(page.inner_text(f"#{lane} [data-figure=speed]"))
        for lane in ("speculative", "baseline")
    )
    speedup = float(page.inner_text("[data-tile=speedup] strong").rstrip("×"))
    assert speedup == pytest.approx(fast / slow, rel=0.05)
    assert speedup == 1 or ("loss" in page.inner_text("[data-tile=speedup]")) == (speedup < 1)

    page.check("#every-draft")
    verdicts = "accepted", "rejected", "corrected", "bonus"
    shape = "textDecorationLine", "borderTopWidth", "borderBottomWidth", "borderRadius"
    assert len({style_of(page, verdict, "backgroundColor") for verdict in verdicts}) == 4
    assert len({style_of(page, verdict, *shape) for verdict in verdicts}) == 4
    assert style_of(page, "rejected", "textDecorationLine") == ("line-through",)

    page.uncheck("#every-draft")
    size = "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
    assert page.evaluate(size) == [1280, 720]
    for part in ("#more", "#tokens-plot", ".models"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)

    page.check("#clean-text")
    assert page.inner_text("#speculative .text") == page.inner_text("#baseline .text")

    start(page, prompt="<img src=x onerror=boom()>" * 6, max_new_tokens=20)
    page.wait_for_selector("#baseline [data-figure=passes]:text-is('20')")
    assert "<img src=x onerror=boom()>" in text_of(page, "baseline")
    assert page.locator("#stage img").count() == 0


def test_a_failure_shows_its_cause_as_text_and_the_next_race_works(open_page):
    page = open_page()
    for choices, cause in [
        ({"prompt": " "}, "The prompt is empty"),
        ({"prompt": "Hello", "pair": "broken"}, "<b>absent</b>"),
    ]:
        start(page, **choices)
        await_state(page, "failed")
        expect(page.locator(".banner")).to_contain_text(cause)
    assert page.locator(".banner b").count() == 0
    start(page, pair="tiny", gamma=2, max_new_tokens=3)
    await_state(page, "done")


def test_each_method_is_named_and_drawn_as_its_steps_say(open_page):
    page, prompt = open_page(), "one two three, one two three, one two"
    listen(page)
    subtitle, auto = page.locator("#speculative h2 small"), page.locator("#auto input")

    def race(method, words, **choices):
        start(page, prompt=prompt, max_new_tokens=8, **choices)
        expect(subtitle).to_have_text(words)
        await_state(page, "done")
        expect(page.locator("#method :checked")).to_have_value(method)
        steps = steps_told(page)
        check_lane(page, steps)
        check_plot(page, steps)
        assert text_of(page, "speculative") == text_of(page, "baseline")
        sources = {node["source"] for step in steps for node in step["nodes"]} - {"target"}
        assert page.is_visible("[data-legend=lookup]") == ("lookup" in sources)
        return sources

    expect(page.locator("#method :checked")).to_have_value("chain")
    page.check("#method [value=tree]")
    assert race("tree", "tree, up to 3 deep", pair="tiny", gamma=3) == {"model"}
    page.check("#method [value=lookup]")
    assert race("lookup", "lookup, up to 3 deep") == {"lookup"}
    page.check("#method [value=auto]")
    expect(auto).to_be_checked()
    race("auto", "auto, depth set each round")

    page.fill("#gamma input[type=number]", "2")
    expect(page.locator("#method :checked")).to_have_value("chain")
    expect(auto).not_to_be_checked()
    race("lookup", "lookup, up to 2 deep", pair="alone")


def test_any_two_models_can_be_typed_and_their_tokenizers_are_compared(open_page, folders):
    page = open_page()
    method = page.locator("#method :checked")
    expect(page.locator("#target")).to_be_hidden()
    page.click("#pair input")
    page.get_by_role("option", name="Your own models").click()
    expect(method).to_have_value("lookup")
    page.fill("#target input", f" {folders[1]} ")
    page.fill("#draft input", "<b>typo")
    expect(method).to_have_value("chain")
    start(page, prompt="one two", gamma=2, max_new_tokens=4)
    await_state(page, "failed")
    expect(page.locator(".banner")).to_contain_text("'<b>typo' is neither a folder nor a model")

    page.fill("#draft input", folders[0])
    start(page)
    await_state(page, "done")
    expect(page.locator(".models summary")).to_contain_text(
        re.compile("^Big .*: draft, .* Small .*: target, ")
    )
    finding = loaded(folders[1], folders[0], runner="reference").draft.vocabulary.finding
    expect(page.locator(".tokenizers")).to_have_text(finding)
    for part in ("#more", ".tokenizers"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    page.fill("#draft input", "")
    expect(method).to_have_value("lookup")


def by_hand(*rounds):
    """Steps from rounds of (text, parent, verdict, source). Equal texts are one token."""
    ids, steps = {}, []
    for clock, drafts in enumerate(rounds, 1):
        nodes = tuple(Node(ids.setdefault(draft[0], len(ids)), *draft) for draft in drafts)
        kept = [node for node in nodes if node.verdict not in DROPPED]
        text, tokens = "".join(node.text for node in kept), [node.token for node in kept]
        finish = "eos" if clock == len(rounds) else None
        steps.append(asdict(Step(text, tokens, nodes, Seconds(0, 0, 1, 0), clock, 0, finish)))
    return steps


def test_a_trees_other_choices_stand_above_their_place_and_never_in_the_text(open_page):
    steps = by_hand(
        [("The", -1, "plain", "target")],
        [
            (" dog", -1, "discarded", "model"),
            (" barks", 0, "discarded", "model"),
            (" cat", -1, "accepted", "model"),
            (" cat", -1, "discarded", "model"),
            (" ran", 2, "rejected", "model"),
            ("<img src=x>", -1, "discarded", "lookup"),
            (" off", 4, "discarded", "model"),
            (" is", 2, "discarded", "model"),
            (" sat", 2, "corrected", "target"),
        ],
        [
            (" on", -1, "accepted", "lookup"),
            (" it", 0, "accepted", "model"),
            ("!", 1, "discarded", "model"),
            ("\n", 1, "accepted", "model"),
            ("Done", 3, "bonus", "target"),
        ],
        [
            (".", -1, "accepted", "model"),
            (" So", 0, "discarded", "model"),
            (" It", 0, "discarded", "model"),
        ],
    )
    page = open_page()
    page.check("#every-draft")
    expect(page.locator("[data-legend]:visible")).to_have_count(1)
    show(page, steps, "auto", "auto")
    check_lane(page, steps)
    check_plot(page, steps)
    expect(page.locator("[data-legend]:visible")).to_have_count(4)
    assert page.locator("#stage img").count() == 0

    places = page.locator("#speculative .place").all()
    assert [place.locator("[data-verdict]:visible").all_text_contents() for place in places] == [
        [" dog", "<img src=x>", " cat"],
        [" is", " ran", " sat"],
        ["!"],
        [" So", " It"],
    ]
    fork, chosen = places[0].locator(".fork"), places[0].locator("[data-verdict=accepted]")
    assert fork.get_attribute("data-more") == "+2"
    assert " dog barks" in fork.get_attribute("title").splitlines()
    above = fork.bounding_box()
    assert above["y"] + above["height"] <= chosen.bounding_box()["y"] + 1
    for source, line in (("lookup", "dotted"), ("model", "solid")):
        token = page.locator(f"#speculative [data-verdict=accepted][data-source={source}]").first
        expect(token).to_have_css("border-bottom-style", line)
    expect(page.locator(".models")).to_be_in_viewport(ratio=1)

    page.check("#clean-text")
    assert page.inner_text("#speculative .text") == "The cat sat on it\nDone."


def test_sampling_in_the_dark_matches_with_coupled_and_says_why_not_with_rejection(open_page):
    page = open_page("?__theme=dark")
    page.get_by_role("button", name="code").click()
    expect(page.locator("#prompt textarea")).to_have_value(CODE)
    page.fill("#seed input", "12345678901234567891")
    start(page, pair="smol", temperature=1, top_k=50, top_p=0.95, max_new_tokens=40)
    await_state(page, "done")
    assert text_of(page, "speculative") == text_of(page, "baseline") != ""
    expect(page.locator("[data-tile=match]")).to_contain_text("seed 12345678901234567891")
    expect(page.locator(".models")).to_contain_text(re.compile("16-bit, on the CPU.*fused", re.S))
    expect(page.locator("#baseline")).not_to_have_css("background-color", "rgb(255, 255, 255)")

    page.click("#more > button")
    page.check("#verifier [value=rejection]")
    page.check("#method [value=auto]")
    start(page)
    await_state(page, "done")
    expect(page.locator(".banner")).to_contain_text("keeps the target's distribution")
    expect(page.locator(".banner")).to_contain_text("auto is a chain with gamma 4")
    expect(page.locator("#speculative h2 small")).to_have_text("chain of 4")


def test_the_precision_control_reloads_the_target_and_the_details_show_it(open_page, folders):
    page = open_page()
    page.click("#more > button")

    def details():
        start(page, pair="tiny", prompt="one two three", gamma=2, max_new_tokens=7)
        await_state(page, "done")
        rows = [row.locator("th, td").all_text_contents() for row in page.locator("tr").all()]
        return {title: cells for title, *cells in rows}

    page.locator("#runner").get_by_label("reference").check()
    whole = details()
    parameters = transformers.AutoModelForCausalLM.from_pretrained(folders[0]).num_parameters()
    assert whole["Weights"] == [f"{4 * parameters / 1e6:.1f} MB"] * 2
    assert whole["Runner"] == ["reference (as asked)"] * 2
    assert (whole["Device"], whole["Precision"]) == (["cpu"] * 2, ["float32"] * 2)
    one = whole["Cache"][1]
    assert one.endswith("kB for 10 tokens")
    assert whole["Cache"][0] == f"2 × {one}, one a lane"

    expect(page.locator(".models table")).to_be_hidden()
    page.click(".models summary")
    expect(page.locator(".models table")).to_be_in_viewport(ratio=1)

    page.click("#precision input")
    page.get_by_role("option", name="8 bits").click()
    assert details()["Precision"] == ["float32, quantised to 8bit by bitsandbytes", "float32"]
    page.locator("#runner").get_by_label("fused").check()
    assert details()["Precision"][0] == "float32, quantised to int8"
    expect(page.locator(".models summary")).to_contain_text("target, 8-bit")

    page.reload()
    expect(page.locator("#precision input")).to_have_value("8 bits")
    page.click("[data-tab=compare]")
    kinds = ["(8 bits)", "(bitsandbytes 8bit)", "(float32)"]
    expect(page.locator("#compare tbody th small")).to_contain_text(kinds)


def test_nothing_is_cut_at_any_width_and_the_text_keeps_its_room(open_page):
    page = open_page()
    page.click("[data-tab=talk]")
    page.locator("#talk .recordings").get_by_role("button", name="Prose").click()
    expect(page.locator(".recorded")).to_be_visible()
    page.keyboard.press("End")
    for width, height in [(1280, 720), (1190, 900), (1024, 768), (915, 412), (320, 640)]:
        page.set_viewport_size({"width": width, "height": height})
        page.wait_for_function(f"({UNFIT})().length === 0")
        assert page.locator("#speculative .text").bounding_box()["height"] > 80


def test_a_link_sets_a_scene_and_a_click_runs_one_which_can_be_saved(open_page):
    page = open_page("?scene=long")
    expect(page.locator("#prompt textarea")).to_have_value("one")
    expect(page.locator("#pair input")).to_have_value("tiny")
    expect(page.locator("#speculative")).to_have_attribute("data-state", "idle")

    page.keyboard.press("1")
    page.wait_for_selector("#speculative [data-verdict]")
    page.keyboard.press(" ")
    expect(page.locator(".playback")).to_have_text("Paused")
    page.click("[data-tab=talk]")
    assert serious(page) == []
    page.get_by_role("button", name="<b>Tree</b>").click()  # while the other still runs
    expect(page.locator("#speculative h2 small")).to_have_text("tree, up to 2 deep")
    await_state(page, "done")
    assert page.url.endswith("?scene=a+tree")

    with page.expect_download() as saved:
        page.click("[data-do=save]")
    recording = Recording.read(saved.value.path())
    race, steps = recording.race, recording.model_dump()["lanes"]["speculative"]
    assert (race.prompt, race.seed, race.settings["temperature"]) == (
        "one two",
        str(2**64 - 1),
        0.5,
    )
    check_lane(page, steps)


def test_the_exactness_tab_converges_on_p_and_the_mistake_does_not(open_page):
    page = open_page("?scene=a+tree")
    expect(page.locator("#pair input")).to_have_value("tiny")
    page.fill("#temperature input[type=number]", "0.2")
    page.click("[data-tab=exactness]")
    page.click("[data-do=sample]")
    page.wait_for_selector("#exactness[data-state=done]")
    expect(page.locator("[data-tile=count]")).to_contain_text("10,000")

    def gap():
        bins = (bar.split("\n")[-2:] for bar in page.locator(".histogram > div").all_inner_texts())
        return sum(abs(float(share) - float(p.removeprefix("p "))) for share, p in bins) / 2

    for choice, verdict in [("[value=coupled]", "Fits p"), ("#mistake", "Not p")]:
        page.check(f"#exactness {choice}")
        expect(page.locator("[data-tile=verdict]")).to_contain_text(verdict)
        distance = float(page.inner_text("[data-tile=distance] strong"))
        assert distance == pytest.approx(gap(), abs=0.005)
        assert (distance < 0.02) == (verdict == "Fits p")
    assert serious(page) == []


def test_the_advisor_can_be_stopped_and_its_answer_is_drawn_copied_and_applied(
    open_page, server, folders
):
    page = open_page("?scene=long")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    expect(page.locator("#pair input")).to_have_value("tiny")
    page.evaluate(KEEP_ADVICE)
    page.click("[data-tab=advisor]")
    page.keyboard.press("Enter")
    page.wait_for_selector("#advisor .track")
    page.click("#advisor [data-do=stop]")
    page.wait_for_selector("#advisor[data-state=stopped]")

    page.fill("#max_new_tokens input[type=number]", "6")
    page.fill("#advisor-drafts", f"<img src=x>\n\n {folders[1]} ")
    page.click("#advisor-prompts")
    page.keyboard.type("1 p x\n2 1 2 1")  # each is also a key of the stage
    page.click("[data-do=advise]")
    page.wait_for_selector("#advisor[data-state=done]")
    advice = page.evaluate("advice")
    assert advice["used"]["of_prompts"] == 2
    expect(page.locator("#advisor .verdict")).to_have_text(advice["verdict"])
    names = [entry["draft"] for entry in advice["ranking"]]
    assert sorted(names) == sorted([folders[1], "lookup", "<img src=x>"])
    expect(page.locator(".ranking tbody bdi")).to_have_text(names)
    expect(page.locator(".ranking .problem")).to_contain_text("'<img src=x>' is neither")
    assert page.locator("#stage img").count() == 0

    row = names.index(folders[1])
    page.check(f".ranking [value='{row}']")
    drawn = page.evaluate(
        """document.querySelector("#advice-plot").data.flatMap(({ name, x, y }) =>
             x.map((gamma, i) => [name, gamma > 16 ? "auto" : gamma, y[i]]))"""
    )
    assert drawn == [
        [f"{curve['method']}, {kind}", point["gamma"], point["speedup"]]
        for curve in advice["ranking"][row]["curves"]
        for kind in ("predicted", "measured")
        for point in curve[kind]
    ]
    page.click("[data-server=vllm] button")
    expect(page.locator("[data-server=vllm] [role=status]")).to_have_text("Copied.")
    assert page.evaluate("navigator.clipboard.readText()") == advice["serving"]["vllm"]

    # Whether it pays is up to the timings, so this is an answer that does.
    values = Visitor(server).event("run", pair="tiny", method="tree", gamma=5, auto=False)["data"]
    page.evaluate(ANSWER, [advice | {"pays": True}, values])
    page.click("[data-do=apply]")
    expect(page.locator("#method :checked")).to_have_value("tree")
    expect(page.locator("#gamma input[type=number]")).to_have_value("5")
    expect(page.locator("#advisor .applied")).to_contain_text("The controls are set")
    page.click("#pair input")
    page.get_by_role("option", name="smol").click()
    expect(page.locator("#advisor .applied")).to_be_empty()
    assert page.evaluate("document.documentElement.scrollHeight") == 720
    assert serious(page) == []
