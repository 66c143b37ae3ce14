import re

import pytest

COMMANDS = "app", "generate", "chat", "replay", "bench", "advise", "doctor"


@pytest.fixture
def help_of(run, monkeypatch):
    def help_of(*command, columns=120):
        monkeypatch.setenv("COLUMNS", str(columns))
        status, out, _ = run(*command, "--help")
        assert status == 0
        return out

    return help_of


def placeholders(text):
    return dict(re.findall(r"^  (--[\w-]+) ([^\s/]+)", text, re.MULTILINE))


@pytest.mark.parametrize("columns", [80, 120])
@pytest.mark.parametrize("command", [(), *zip(COMMANDS)], ids=" ".join)
def test_help_fits_the_terminal_and_names_no_python_type(help_of, command, columns):
    text = help_of(*command, columns=columns)
    assert max(map(len, text.splitlines())) <= columns
    assert not re.findall(r"<\w+|VALUE|INTEGER|PATH|[{}]|default: \(|\w\.\.\.", text)


def test_each_flag_shows_its_choices_or_a_plain_placeholder(help_of):
    expected = {
        "--method": "[chain|tree|lookup|auto|baseline]",
        "--gamma": "[N|auto]",
        "--quantize": "[8bit|4bit|none]",
        "--seed": "N",
        "--top-p": "X",
        "--stop": "TEXT",
        "--record": "FILE",
        "--config": "FILE",
    }
    shown = placeholders(help_of("generate"))
    assert {flag: shown[flag] for flag in expected} == expected
    assert not shown.keys() & {"--json", "--chat", "--help"}
    assert placeholders(help_of("bench"))["--peers"] == "[plain|assisted|lookup|llama.cpp|none],..."


def test_every_choice_that_is_shown_is_accepted(help_of, run):
    shown = placeholders(help_of("generate"))
    choices = [
        (flag, choice.replace("N", "1"))
        for flag, text in shown.items()
        if text.startswith("[")
        for choice in text[1:-1].split("|")
    ]
    assert len(choices) > 20
    for flag, choice in choices:
        assert run("generate", " ", flag, choice)[2].startswith("specdec: The prompt is empty")


def test_only_the_commands_that_can_use_a_drafter_offer_one(help_of):
    offering = [command for command in COMMANDS if "--drafter" in placeholders(help_of(command))]
    assert offering == ["app", "generate", "chat", "bench"]
