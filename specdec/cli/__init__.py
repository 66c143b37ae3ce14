"""This is the command line. Heavy imports wait until the flags have been checked."""

import sys
from collections.abc import Sequence

import typer

from ..redaction import hide_secrets, redact_output
from . import ending, terminal
from .advise import advise
from .app import app
from .bench import bench
from .chat import chat
from .doctor import doctor
from .generate import generate
from .help import Command
from .replay import replay

commands = typer.Typer(
    help="Speculative decoding, live: exact, fast and easy to see.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 120},
)
for command in (app, generate, chat, replay, bench, advise, doctor):
    commands.command(cls=Command, short_help=command.__doc__)(command)  # Typer would cut it short.


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs a command. With no `arguments` it reads the process's own, and may end the process."""
    redact_output(hide_secrets(), sys.stderr)  # stdout is left alone, so a model's text is exact.
    terminal.settle_encoding()
    # On Windows, Typer would expand a prompt's * and ? to file names, and its $ and % to variables.
    status = ending.status_of(
        lambda: commands(arguments, prog_name="specdec", windows_expand_args=False)
    )
    if arguments is None:
        ending.leave_if_held_up(status)
    sys.exit(status)
