"""`chat_template_kwargs` gives the ids that transformers' own `apply_chat_template` gives."""

import inspect
import io
import json
import math
import shutil
import sys

import pytest
import transformers

from specdec import Decoder, SpecdecError
from specdec.cli import main
from specdec.race.recording import Recording
from specdec.settings import Settings
from specdec.template_kwargs import LISTS, RESERVED
from specdec.ui.page.scenes import read_scenes

TEMPLATE = (
    "{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}"
    "{% for message in messages %}{{ message.content }}{% endfor %}"
    "{{ ' Not aloud:' if enable_thinking is false else ' Aloud:' }}"
)
TOOL = {"type": "function", "function": {"name": "weather"}}
MESSAGES = [{"role": "user", "content": "Hi"}]
MISSPELT = {"enable_thinkng": True}
TOLD = "No chat template in use reads enable_thinkng. Did you mean enable_thinking?"
SHORT = {"max_new_tokens": 5, "gamma": 2}


def depth(river: str) -> float:
    """Gives a river's depth.

    Args:
        river: Its name.
    """
    return 1.0


@pytest.fixture(scope="module")
def folder(folders, tmp_path_factory):
    folder = shutil.copytree(folders[0], tmp_path_factory.mktemp("thinker") / "model")
    (folder / "chat_template.jinja").write_text(TEMPLATE, encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def thinker(folder):
    return Decoder.load(folder, device="cpu", runner="reference")


@pytest.fixture(scope="module")
def ids_with(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return lambda **values: tokenizer.apply_chat_template(MESSAGES, **values).input_ids


@pytest.mark.parametrize(
    "kwargs",
    [{}, {"enable_thinking": True}, {"tools": [TOOL]}, {"tools": [depth]}],
    ids=["none", "thinking", "schema", "function"],
)
def test_the_values_reach_the_template_from_every_call(thinker, ids_with, kwargs):
    ids, settings = ids_with(**{"enable_thinking": False} | kwargs), SHORT | {"inspect": True}
    expected = thinker.generate(ids, **settings)
    settings["chat_template_kwargs"] = kwargs
    results = [
        thinker.generate("Hi", **settings),
        thinker.generate(MESSAGES, **settings),
        thinker.generate_batch(["Hi"], **settings)[0],
        thinker.race("Hi", **settings).speculative,
    ]
    # A tiny model may write the same tokens after two prompts, but not with the same p.
    first_p = pytest.approx(expected.steps[0].decisions[0].options[0].p, rel=2e-4)
    for result in results:
        assert result.token_ids == expected.token_ids
        assert result.steps[0].decisions[0].options[0].p == first_p
    other = thinker.generate(ids_with(enable_thinking=not kwargs), **SHORT, inspect=True)
    assert other.steps[0].decisions[0].options[0].p != first_p


def test_the_flag_is_recorded_in_a_form_that_version_1_holds(folder, thinker, tmp_path, capsys):
    kwargs = {"enable_thinking": True, "tools": [TOOL]}
    flags = f"--target={folder}", "--runner=reference", "--max-new-tokens=5", "--gamma=2", "--json"
    own = "--chat-template-kwargs", json.dumps(kwargs), "--min-p=0.25", f"--record={tmp_path / 'r'}"
    with pytest.raises(SystemExit, match="0"):
        main(["generate", "Hi", "--device=cpu", *flags, *own])
    expected = thinker.generate("Hi", chat_template_kwargs=kwargs, **SHORT)
    assert json.loads(capsys.readouterr().out)["token_ids"] == expected.token_ids
    race = Recording.read(tmp_path / "r").race
    settings = Settings.parse(race.settings)
    assert (settings.chat_template_kwargs, settings.min_p) == (kwargs, 0.25)
    assert isinstance(race.settings["chat_template_kwargs"], str)


def test_every_call_tells_of_a_misspelt_key(thinker):
    settings = SHORT | {"chat_template_kwargs": MISSPELT | {"colour": "red"}}
    notes = TOLD, "No chat template in use reads colour."
    for call in (
        lambda: thinker.generate("Hi", **settings),
        lambda: thinker.generate_batch(["Hi", "Hello"], **settings),
        lambda: thinker.race("Hi", **settings),
        lambda: thinker.conversation(**settings).send("Hi"),
    ):
        with pytest.warns(UserWarning, match="No chat template") as warned:
            call()
        assert tuple(str(warning.message) for warning in warned) == notes
    first, *later = thinker.stream("Hi", **settings)
    assert (first.notes, any(step.notes for step in later)) == (notes, False)


@pytest.mark.parametrize(
    "command",
    [
        "generate Hi --gamma 2",
        "generate --prompts FILE --gamma 2",
        "chat --gamma 2",
        "bench --prompts FILE --gamma 2 --peers none",
        "advise --prompts FILE --draft lookup",
    ],
)
def test_every_command_tells_of_a_misspelt_key_once(folder, command, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("specdec.backends.machine.bandwidth", lambda device: 1e10)  # It is slow.
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"Hi"), "utf-8"))
    (file := tmp_path / "prompts.txt").write_text("Hi\nHello\n")
    flags = f"--target={folder}", "--device=cpu", "--runner=reference", "--max-new-tokens=3"
    words = [str(file) if word == "FILE" else word for word in command.split()]
    with pytest.raises(SystemExit, match="0"):
        main([*words, *flags, "--chat-template-kwargs", json.dumps(MISSPELT)])
    assert " ".join("".join(capsys.readouterr()).split()).count(TOLD) == 1


@pytest.mark.filterwarnings("ignore:Thinking changes nothing")
@pytest.mark.parametrize(("chat", "thinks"), [(True, True), (False, True), (False, False)])
def test_a_race_says_when_thinking_changes_nothing(thinker, tmp_path, chat, thinks):
    race = thinker.race("Hi", chat=chat, chat_template_kwargs={"enable_thinking": thinks}, **SHORT)
    race.save(tmp_path / "race")
    notes = " ".join(Recording.read(tmp_path / "race").lanes.speculative[0].notes)
    assert ("Thinking changes nothing" in notes) == (thinks and not chat)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"tokenize": True}, "cannot hold tokenize"),
        ({"messages": []}, "cannot hold messages"),
        ({"enable_thinking": "perhaps"}, "needs true or false"),
        ({"enable_thinking": None}, "needs true or false"),
        ({"tools": TOOL}, "needs a list of JSON objects for tools"),
        ({"tools": [lambda x: x]}, "has a tool that cannot be described"),
        ({"x": math.nan}, "not JSON data"),
        ({"x": {1, 2}}, "not JSON data"),
        ({"x": "\ud800"}, "not JSON data"),
        ("{enable_thinking: true}", "is not JSON at character 2"),
        ('{"x": 1, "x": 2}', 'repeats the key "x"'),
        ("[" * 5000, "nests deeper"),
        ("[1]", "cannot be"),
        ({1: 2}, "cannot be"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_bad_value_is_refused_with_its_cause(given, cause):
    with pytest.raises(SpecdecError, match=f"^chat_template_kwargs .*{cause}"):
        Settings.parse({"chat_template_kwargs": given})


def test_each_argument_of_apply_chat_template_is_passed_on_or_refused():
    method = transformers.PreTrainedTokenizerBase.apply_chat_template
    assert set(inspect.signature(method).parameters) - {"kwargs", *LISTS} <= RESERVED


def test_a_scene_sets_thinking_and_nothing_that_the_page_would_drop(tmp_path):
    start = "scenes:\n  a:\n    prompt: Hi\n    min_p: 0.1\n    chat_template_kwargs:\n      "
    (file := tmp_path / "scenes.yaml").write_text(start + "enable_thinking: false", "utf-8")
    scene = read_scenes(file)["a"]
    assert (scene.min_p, scene.chat_template_kwargs) == (0.1, {"enable_thinking": False})
    file.write_text(start + "tools: []", "utf-8")
    with pytest.raises(SpecdecError, match=r"line 6, scene a: .* none for tools"):
        read_scenes(file)
