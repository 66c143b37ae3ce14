"""`specdec chat`: a conversation in the terminal, or a message on each line of a pipe."""

import contextlib
import importlib
import re
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import SpecdecError
from ..events import Result, notes_of
from ..settings import Settings
from . import terminal
from .flags import Flags, with_flags

if TYPE_CHECKING:
    from ..engine.conversation import Conversation

_END_OF_INPUT = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
# Whoever types a command that is unknown, or gives one an argument, gets the help.
_COMMAND = re.compile(r"/[a-z?]+|/(exit|undo|new|help) +\S+")
_HELP = (
    f"Ctrl-C stops an answer, and {_END_OF_INPUT} or /exit leaves. /undo takes back the last turn, "
    "and /new starts again. End a line with \\ to go on in the next."
)


@with_flags
def chat(
    flags: Flags,
    system: Annotated[str | None, typer.Option(help="The system prompt.", metavar="TEXT")] = None,
    max_new_tokens: Annotated[
        str,
        typer.Option(help="The most tokens in an answer.", metavar="N", rich_help_panel="Settings"),
    ] = "1024",
) -> None:
    """Hold a conversation, with kept and rejected drafts in colour."""
    length = Settings.parse({"max_new_tokens": max_new_tokens}).max_new_tokens
    settings = flags.settings.model_copy(update={"max_new_tokens": length})
    from ..engine.conversation import Conversation, method_for

    with terminal.progress() as report:
        pair = flags.pair().load(report)
        conversation = Conversation(pair, system, settings)
        if method_for(pair, settings).timed:
            pair.costs(report)  # The first answer would otherwise wait for this, without a bar.
    terminal.tell(*pair.describe())
    terminal.settle_input()
    with contextlib.suppress(EOFError):
        if sys.stdin.isatty():
            _talk(conversation)
        else:
            while True:
                _answer(conversation, _message())


def _talk(conversation: "Conversation") -> None:
    """With a person at the keys, neither a refusal nor Ctrl-C ends the conversation."""
    with contextlib.suppress(ImportError):  # It gives `input` arrow keys. Windows has its own.
        # Without this, each line of a pasted text would be a message of its own.
        importlib.import_module("readline").parse_and_bind("set enable-bracketed-paste on")
    terminal.tell(_HELP)
    terminal.show_legend(looked_up=True)
    opening = len(conversation.messages)
    while True:
        text, messages = None, conversation.messages
        before = len(messages)
        try:
            text = _message("\n> ")
            command = text.strip().lower()
            if command == "/exit":
                return
            if command in ("/undo", "/new"):
                del messages[max(opening, before - 2) if command == "/undo" else opening :]
                terminal.tell(f"Turns in the conversation: {len(messages) // 2}")
            elif _COMMAND.fullmatch(command):
                terminal.tell(_HELP)
            else:
                _answer(conversation, text)
        except KeyboardInterrupt:
            is_dropped = text is not None and len(messages) == before
            told = "Stopped. The conversation is as it was before this message."
            terminal.tell(
                "", told if is_dropped else _HELP, style="yellow" if is_dropped else "dim"
            )
        except SpecdecError as error:
            terminal.tell(str(error), style="red")
            terminal.tell("The conversation is as it was. /undo shortens it, and /new ends it.")
        except EOFError:
            terminal.tell("")
            return


def _message(prompt: str = "") -> str:
    """Reads the next message that is not blank. It raises EOFError when the input has ended."""
    text = ""
    while not text.strip():
        text = terminal.ask(prompt)
        while text.endswith("\\"):
            text = text[:-1] + "\n"
            with contextlib.suppress(EOFError):
                text += terminal.ask(prompt and "  ")
    return text


def _answer(conversation: "Conversation", text: str) -> None:
    result = Result.of(terminal.stream(conversation.stream(text)))
    stats = result.stats
    cut = " It was cut at its greatest length." * (result.finish_reason == "length")
    terminal.tell(
        *notes_of([result]),
        f"{stats.new_tokens} tokens, {stats.tokens_per_second:.1f} a second and "
        f"{stats.tokens_per_pass:.2f} a pass, after {stats.prefill_seconds:.2f} s of prefill.{cut}",
    )
