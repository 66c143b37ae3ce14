"""A turn reads only what is new, and gives the ids of a run that reads everything."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest

from specdec import Result, SpecdecError
from specdec.backends.cpu.runner import FusedRunner
from specdec.core.interfaces import Runner
from tests.chatting import FORGETFUL, STORY, chatty, count_reads, ids_of, letters, syllables
from tests.support import RUNNERS, decoder, kept, plain, tiny

QUESTIONS = ["Who spoke?", "And then?", "Why?"]
CHAIN = {"method": "chain", "gamma": 3, "max_new_tokens": 12}


@pytest.fixture(scope="module")
def pair():
    return chatty()[0]


def rounds(result):
    return [[(node.token, node.verdict) for node in step.nodes] for step in result.steps]


def send_and_compare(pair, chat, text, settings=CHAIN):
    """The margins show the target's last bits, and the rounds show the draft's cache."""
    result = chat.send(text)
    whole = pair.generate(chat.messages[:-1], **settings | {"seed": result.seed})
    assert (kept(result), rounds(result)) == (kept(whole), rounds(whole))
    assert chat.messages[-1] == {"role": "assistant", "content": whole.text}


@pytest.mark.parametrize(
    ("name", "runner"),
    [
        ("llama", "fused"),
        ("mistral", "fused"),
        ("qwen2", "reference"),  # Some of its layers have a sliding window.
        ("gpt_neo", "reference"),  # It takes no tree, and makes its own masks.
    ],
)
def test_each_turn_equals_transformers_and_reads_only_what_is_new(name, runner, monkeypatch):
    pair, target = chatty(name, runner=runner)
    chat, reads = pair.conversation(STORY, **CHAIN), count_reads(monkeypatch, pair._pair)
    for turn, question in enumerate(QUESTIONS):
        reads.clear()
        result = chat.send(question)
        prompt = ids_of(pair._pair.tokenizer, chat.messages[:-1])
        assert result.token_ids == plain(target, prompt, 12)
        # A turn adds four marks, of which the last is the root. The answer's end may be unread.
        new = len(question) + 3 if turn else len(prompt) - 1
        assert new <= reads["target"] <= new + 1
        assert new <= reads["draft"] <= new + 3


def test_without_a_text_a_turn_is_generate_of_the_messages_as_they_stand(pair, monkeypatch):
    chat, reads = pair.conversation(STORY, **CHAIN), count_reads(monkeypatch, pair._pair)
    chat.send("Hello")
    for added in ([{"role": "user", "content": "Why?"}], [], [{"role": "tool", "content": "42"}]):
        chat.messages += added
        before, expected = copy.deepcopy(chat.messages), pair.generate(chat.messages, **CHAIN)
        reads.clear()
        next(chat.stream())  # A turn that is left unfinished changes nothing.
        assert chat.messages == before
        assert kept(chat.send()) == kept(expected)
        assert reads["target"] < 16
        begun = "" if added else before.pop()["content"]  # The last answer goes on.
        assert chat.messages == [*before, {"role": "assistant", "content": begun + expected.text}]
    chat.messages = [1, 2]
    with pytest.raises(SpecdecError, match="list of dicts"):
        chat.send()


@pytest.mark.parametrize("method", ["auto", "tree", "lookup", "baseline"])
def test_every_method_carries_on_with_the_same_bits(pair, method, monkeypatch):
    settings = {"temperature": 0.9, "repetition_penalty": 1.2, "seed": 5, "max_new_tokens": 12}
    chat = pair.conversation(STORY, method=method, **settings)
    chat.send("Hello")
    reads = count_reads(monkeypatch, pair._pair)
    result = chat.send("Why?")
    assert reads["target"] <= 8
    assert reads["draft"] <= 8 + 12
    assert kept(result) == kept(pair.generate(chat.messages[:-1], method="baseline", **settings))


def test_without_a_seed_each_turn_draws_one_that_repeats_it(pair):
    settings = CHAIN | {"temperature": 1, "verifier": "rejection"}
    chat = pair.conversation(**settings)
    for question in QUESTIONS:
        send_and_compare(pair, chat, question, settings)
    assert len({chat.send("More").seed for _ in range(2)}) == 2


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("tokenizer", [lambda: letters(FORGETFUL), syllables])
def test_an_answer_that_comes_back_changed_is_read_again_alone(tokenizer, runner, monkeypatch):
    pair, target = chatty(tokenizer=tokenizer(), runner=runner)
    chat, reads = pair.conversation(STORY * 3, **CHAIN), count_reads(monkeypatch, pair._pair)
    result = chat.send("Hello")
    for question in QUESTIONS:
        reads.clear()
        before, answer = ids_of(pair._pair.tokenizer, chat.messages[:-1]), result.token_ids
        result = chat.send(question)
        prompt = ids_of(pair._pair.tokenizer, chat.messages[:-1])
        assert prompt[len(before) :][: len(answer)] != answer
        assert result.token_ids == plain(target, prompt, 12)
        assert 0 < min(reads.values()) <= max(reads.values()) < len(prompt) - len(before)


def test_a_draft_with_another_tokenizer_drafts_as_if_it_had_read_it_all(strangers, monkeypatch):
    target = tiny(max_position_embeddings=2048)
    pair = decoder(target, strangers[1][1], tokenizer=letters())
    settings = CHAIN | {"temperature": 1, "verifier": "rejection", "inspect": True, "seed": 1}
    chat, reads = pair.conversation(STORY * 2, **settings), count_reads(monkeypatch, pair._pair)
    chat.send("Hello")
    first = reads["draft"]
    for question in ["Who spoke?", STORY, "Why?"]:  # The long one makes the caches grow.
        reads.clear()
        result = chat.send(question)
        assert 0 < reads["draft"] < len(question) + first / 2
        whole = pair.generate(chat.messages[:-1], **settings)
        assert result.stats.drafted
        assert [s.decisions for s in result.steps] == [s.decisions for s in whole.steps]


def test_a_runner_that_cannot_go_back_everywhere_reads_the_rest_again(pair, monkeypatch):
    exact = FusedRunner.rewind
    for rewind in (lambda self, place, n: exact(self, place, n - n % 16), Runner.rewind):
        monkeypatch.setattr(FusedRunner, "rewind", rewind)
        chat = pair.conversation(STORY, **CHAIN)
        for question in QUESTIONS:
            send_and_compare(pair, chat, question)


def test_the_caches_grow_with_the_conversation(pair):
    chat, sizes = pair.conversation(**CHAIN), []
    for _ in range(10):
        send_and_compare(pair, chat, "Tell me more about the parrot.")
        sizes.append(chat._caches.target._capacity)
    assert sizes[0] < pair._pair.target.context / 4 < sizes[-1]
    assert len(set(sizes)) < 8


def test_edited_messages_are_read_from_the_first_change(pair, monkeypatch):
    chat = pair.conversation(STORY, **CHAIN)
    for question in QUESTIONS:
        chat.send(question)
    chat.messages[3]["content"] = "And now?"
    reads = count_reads(monkeypatch, pair._pair)
    chat.send("Go on")
    tokenizer = pair._pair.tokenizer
    unchanged = len(ids_of(tokenizer, chat.messages[:3])) + len("And ")
    assert reads["target"] == len(ids_of(tokenizer, chat.messages[:-1])) - 1 - unchanged
    del chat.messages[-2:]
    send_and_compare(pair, chat, "Go on")
    chat.messages = [{"role": "system", "content": "Be brief."}]
    send_and_compare(pair, chat, "Hello")


def test_a_stopped_turn_leaves_no_trace_and_keeps_what_was_read(pair, monkeypatch):
    chat = pair.conversation(STORY, **CHAIN)
    chat.send("Hello")
    before, stream = copy.deepcopy(chat.messages), chat.stream("Who spoke?")
    next(stream)
    stream.close()
    assert chat.messages == before
    reads = count_reads(monkeypatch, pair._pair)
    for step in chat.stream("Who spoke?"):
        assert len(chat.messages) == len(before) + 2 * bool(step.finish_reason)
    assert not reads
    send_and_compare(pair, chat, "Why?")


def test_a_later_turn_ends_an_abandoned_one(pair):
    chat = pair.conversation(**CHAIN)
    begun = chat.stream("Who spoke?")
    next(begun)
    untouched = chat.stream("And then?")
    send_and_compare(pair, chat, "Why?")
    for stream in (begun, untouched):
        with pytest.raises(SpecdecError, match="later turn"):
            next(stream)
    send_and_compare(pair, chat, "Go on")
    assert [message["content"] for message in chat.messages[::2]] == ["Why?", "Go on"]


def test_threads_take_turns(pair):
    chat = pair.conversation(**CHAIN)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(chat.send, QUESTIONS))
    for end in (1, 3, 5):
        assert chat.messages[end]["content"] == pair.generate(chat.messages[:end], **CHAIN).text


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
@pytest.mark.parametrize("runner", RUNNERS)
def test_a_turn_may_fail_after_any_call_of_a_runner(runner, error, monkeypatch):
    pair = chatty(runner=runner)[0]
    kind, left = type(pair._pair.target.runner(1, 1)), [0]

    def failing(call):
        def run(*arguments):
            returned = call(*arguments)
            left[0] -= 1
            if left[0] == 0:
                raise error
            return returned

        return run

    for name in ("rewind", "prefill", "extend", "commit"):
        monkeypatch.setattr(kind, name, failing(getattr(kind, name)))
    chat = pair.conversation(**CHAIN)
    chat.send("Hello")
    before = copy.deepcopy(chat.messages)
    expected = pair.generate([*before, {"role": "user", "content": "Why?"}], **CHAIN)
    for calls in range(1, 19, 1 if error is KeyboardInterrupt else 6):
        left[0] = calls
        with pytest.raises(error):
            chat.send("What else?")
        assert chat.messages == before
        assert rounds(chat.send("Why?")) == rounds(expected)
        del chat.messages[2:]


def test_a_full_context_cuts_an_answer_and_then_refuses():
    pair = chatty(changes={"max_position_embeddings": 40})[0]
    chat = pair.conversation(**CHAIN)
    chat.send("Hello")
    with pytest.warns(UserWarning, match="reads only 40 tokens"):
        assert chat.send("Who spoke?").stats.new_tokens < 12
    with pytest.raises(SpecdecError, match=r"conversation is full: it has 48 tokens.* reads 40"):
        chat.stream("Why?")
    assert len(chat.messages) == 4
    del chat.messages[:2]
    send_and_compare(pair, chat, "?")


def test_bad_input_is_refused_and_does_not_end_the_turn_that_runs(pair, target):
    chat = pair.conversation(STORY, **CHAIN)
    stream = chat.stream("Hello")
    for text, cause in [(" \n", "empty"), ([1, 2], "not list")]:
        with pytest.raises(SpecdecError, match=cause):
            chat.send(text)
    assert Result.of(stream).text == chat.messages[2]["content"]
    for begin, cause in [
        (lambda: pair.conversation().send(), "empty"),
        (lambda: pair.conversation(["Be brief."]), "system is a string"),
        (lambda: pair.conversation(temprature=1), "Did you mean temperature"),
        (lambda: pair.conversation(eos_token_id=999), "has token 999"),
        (lambda: pair.conversation(method="tree", verifier="rejection", temperature=1), "a tree"),
        (lambda: pair.conversation(chat=False), "needs the chat template"),
        (lambda: decoder(target).conversation(), "no chat template"),
        (lambda: decoder(target, tokenizer=letters(None)).conversation(), "no chat template"),
    ]:
        with pytest.raises(SpecdecError, match=cause):
            begin()
