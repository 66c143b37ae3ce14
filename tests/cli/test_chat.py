import ctypes
import io
import re

import pytest

from specdec import Decoder
from specdec.cli import terminal
from tests.chatting import said, saved_pair


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return saved_pair(tmp_path_factory.mktemp("chat"))


@pytest.fixture(scope="module")
def answer(pair):
    decoder = Decoder.load(pair[0], device="cpu")

    def answer(*contents):
        messages = said(*contents, system="Be brief.")
        return decoder.generate(messages, method="baseline", max_new_tokens=9).text

    return answer


@pytest.fixture
def chat(run, pair, monkeypatch):
    def chat(typed, is_terminal=False):
        keys = io.TextIOWrapper(io.BytesIO(typed), "utf-8")
        keys.isatty = lambda: is_terminal
        monkeypatch.setattr("sys.stdin", keys)
        models = "--target", pair[0], "--draft", pair[1], "--device", "cpu"
        return run("chat", *models, "--system", "Be brief.", "--gamma", 3, "--max-new-tokens", 9)

    return chat


def test_a_pipe_gives_a_message_a_line_and_gets_only_the_answers(chat, answer):
    status, out, err = chat(b"Hello\n\n/new\\\nlines")
    first = answer("Hello")
    assert (status, out) == (0, f"{first}\n{answer('Hello', first, '/new' + chr(10) + 'lines')}\n")
    assert err.count("9 tokens") == 2


@pytest.mark.parametrize(("typed", "cause"), [(b"a" * 2048, "is full"), (b"\xff", "Unicode")])
def test_a_refusal_ends_a_pipe(chat, answer, typed, cause):
    status, out, err = chat(b"Hello\n" + typed + b"\nWhy?\n")
    assert (status, out) == (2, answer("Hello") + "\n")
    assert cause in err


def test_a_person_goes_on_after_ctrl_c_a_refusal_and_an_undo(chat, answer, monkeypatch):
    stream, turns = terminal.stream, []

    def interrupt_the_second(steps):
        turns.append(steps)
        if len(turns) == 2:
            next(steps)
            raise KeyboardInterrupt
        return stream(steps)

    monkeypatch.setattr(terminal, "stream", interrupt_the_second)
    typed = ["Hello", "Stopped", "a" * 2048, "Why?", "/undo", "How?", "/new", "/undo", "Hello"]
    typed += ["/help", "/undo 2", "/Exit", "Too late"]
    status, out, err = chat("\n".join(typed).encode(), is_terminal=True)
    first = answer("Hello")
    later = [answer("Hello", first, question) for question in ("Why?", "How?")]
    assert (status, out) == (0, "".join(f"{text}\n" for text in (first, *later, first)))
    assert re.search(r"(?s)Stopped\..*is full.*conversation: 1.*conversation: 0.*/undo", err)


def test_a_fixed_chain_does_not_time_the_machine(chat, monkeypatch):
    monkeypatch.delattr("specdec.loading.loaded_pair.LoadedPair.measure_costs")
    assert chat(b"Hello")[0] == 0


def test_a_terminal_is_asked_to_mark_what_is_pasted(chat):
    readline = pytest.importorskip("readline")
    if "GNU" not in readline.__doc__:
        pytest.skip("libedit has no such setting.")
    library = ctypes.CDLL(getattr(readline, "__file__", None))  # It may be built into Python.
    library.rl_variable_value.restype = ctypes.c_char_p
    readline.parse_and_bind("set enable-bracketed-paste off")
    chat(b"", is_terminal=True)
    assert library.rl_variable_value(b"enable-bracketed-paste") == b"on"


def test_a_model_without_a_chat_template_is_refused(run, models):
    status, _, err = run("chat", *models)
    assert status == 2
    assert "no chat template" in err
