"""Follow up and the system prompt, in a browser and on a public server."""

import json

import pytest
from playwright.sync_api import expect

from specdec import Decoder
from specdec.loading.pairs import Pair
from specdec.race.recording import Recording
from specdec.settings import Settings
from specdec.ui import standalone
from tests.chatting import said, saved_pair
from tests.ui.drawing import listen, serious
from tests.ui.serving import Visitor, app_thread, await_state, start

MARKUP = "<img src=x onerror=boom()>"
TEXT = "#follow-up-text"


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    target, draft = saved_pair(tmp_path_factory.mktemp("chat"))
    return Pair(target=target, draft=draft, device="cpu")


@pytest.fixture(scope="module")
def server(pair):
    settings = Settings(method="chain", gamma=3, max_new_tokens=12)
    with app_thread({"tiny": pair}, settings=settings, declared_public=True) as url:
        Visitor(url).await_models()
        yield url


def follow_up(page, text):
    page.fill(TEXT, text)
    page.press(TEXT, "Enter")


def test_a_conversation_outlasts_a_refusal_and_a_stop_and_replays(open_page, pair, gate, tmp_path):
    page, decoder = open_page(), Decoder.load(pair.target, device="cpu")
    expect(page.locator("#follow-up")).to_be_disabled()
    page.click("#more > button")
    page.fill("#system textarea", MARKUP)
    start(page, prompt="Hello")
    page.click("#follow-up")
    expect(page.locator(TEXT)).to_be_focused()
    expect(page.locator("#earlier summary")).to_contain_text(MARKUP)

    follow_up(page, "a" * 4000)
    expect(page.locator(".race .failure")).to_contain_text("The conversation has 4,0")
    expect(page.locator(TEXT)).to_have_value("a" * 4000)
    expect(page.locator(TEXT)).to_be_focused()
    expect(page.locator("#run")).to_be_enabled()
    page.fill("#max_new_tokens input[type=number]", "100")
    follow_up(page, "Stopped")
    assert gate.reached.wait(60)
    page.click("#stop")
    await_state(page, "stopped")
    page.fill("#max_new_tokens input[type=number]", "12")
    follow_up(page, "Why?")
    expect(page.locator(TEXT)).to_have_value("")
    await_state(page, "done")
    expect(page.locator("#earlier summary")).to_contain_text("Turn 2")
    expect(page.locator(TEXT)).to_be_focused()
    assert serious(page) == []
    page.click("#earlier summary")
    expect(page.locator(".race .plots")).to_be_hidden()
    assert page.locator("#speculative .text").bounding_box()["height"] > 60

    chat = decoder.conversation(MARKUP, method="baseline", max_new_tokens=12)
    _, second = chat.send("Hello"), chat.send("Why?")
    saved = Recording(**json.loads(page.evaluate("sessionStorage['specdec.races']").split("\n")[0]))
    assert [message.model_dump() for message in saved.race.earlier] == chat.messages[:3]
    assert {"".join(step.text for step in steps) for _, steps in saved.lanes} == {second.text}

    start(page)  # Run begins another conversation.
    expect(page.locator("#earlier summary")).to_contain_text("System prompt")
    await_state(page, "done")
    expect(page.locator(TEXT)).to_be_hidden()

    (tmp_path / "index.html").write_text(standalone.render(saved), encoding="utf-8")
    replay = open_page("index.html", tmp_path.as_uri())
    replay.click("#earlier summary")
    shown = replay.locator("#earlier dd").all_text_contents()
    assert shown == [message["content"] for message in chat.messages[:-1]]
    expect(replay.locator("#follow-up")).to_be_hidden()


def test_a_replay_goes_on_from_its_messages_and_never_from_templated_text(
    open_page, pair, tmp_path
):
    page, decoder = open_page(), Decoder.load(pair.target, device="cpu")

    def replay(messages):
        race = decoder.race(messages, gamma=2, max_new_tokens=12)
        race.save(file := tmp_path / f"{len(messages)}.json")
        page.click("[data-tab=talk]")
        page.set_input_files("#open-recording", file)
        expect(page.locator(".recorded")).to_contain_text(messages[-1]["content"])
        return race.speculative.text

    replay(said("Hello", "Unfinished"))
    expect(page.locator("#follow-up")).to_be_disabled()
    asked = "Hello", "Hi", "Who spoke?"
    answer = replay(said(*asked, system="Be brief."))
    listen(page)
    page.click("#follow-up")
    follow_up(page, "Why?")
    expect(page.locator("#earlier summary")).to_contain_text("Turn 3")
    assert page.evaluate("told[0].earlier") == said(*asked, answer, system="Be brief.")
    await_state(page, "done")


@pytest.mark.parametrize(
    ("earlier", "message", "cause"),
    [
        ("Hello", "Why?", "earlier cannot be"),
        ([], "Why?", "earlier cannot be"),
        ([{"role": "tool", "content": "a"}], "Why?", "earlier cannot be"),
        ([{"role": "user", "content": ["a"]}], "Why?", "earlier cannot be"),
        (said(*"a" * 1001), "Why?", "1 to 1,000 messages"),
        (said("a", "b"), None, "message cannot be"),
        (said("a", "b"), " ", "is empty"),
    ],
)
def test_a_follow_up_that_the_page_would_not_send_is_refused(server, earlier, message, cause):
    visitor, asked = (
        Visitor(server),
        {"asked-earlier": json.dumps(earlier), "asked-message": message},
    )
    visitor.press("ask-follow-up", **asked)
    (refusal,) = visitor.events()
    assert cause in refusal["message"]
