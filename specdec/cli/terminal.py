"""Prints for the commands. Results go to stdout, and progress and remarks go to stderr."""

import contextlib
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from ..events import DROPPED, Node, Report, Result, Step

_STYLES = {
    "accepted": "green",
    "rejected": "red strike",
    "discarded": "dim strike",
    "corrected": "bold yellow reverse",
    "bonus": "bold blue underline",
}
_LOOKED_UP = "cyan italic"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def _harmless(content: str) -> str:
    """Spells out control characters, so that a model's text cannot steer the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], content)


def text(content: str, style: str = "") -> Text:
    return Text(_harmless(content), style)


def settle_encoding() -> None:
    """Makes files and pipes UTF-8 on Windows, because a model may write any character.

    If the user has chosen an encoding, a character that it lacks is spelt out.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=_encoding(), errors="backslashreplace")


def settle_input() -> None:
    """Does the same for stdin. A stray byte gets through, and its prompt is then refused."""
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(encoding=_encoding(), errors="surrogateescape")


def _encoding() -> str | None:
    return "utf-8" if sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING") else None


def tell(*lines: str, style: str = "dim") -> None:
    for line in lines:
        Console(stderr=True, soft_wrap=True).print(text(line, style))


def ask(prompt: str) -> str:
    """Reads a line. The prompt stays out of a file or a pipe that takes the results."""
    if sys.stdout.isatty():
        return input(prompt)
    print(prompt, end="", file=sys.stderr, flush=True)
    return input()


def show(lines: Iterable[tuple[str, str]]) -> None:
    """Prints the lines of a result, each in its own style."""
    for line, style in lines:
        Console(soft_wrap=True).print(text(line, style))


@contextlib.contextmanager
def progress() -> Iterator[Report]:
    """Yields a Report that draws a bar in a terminal, and writes a line per activity in a log."""
    console = Console(stderr=True)
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn()
    live = console.is_terminal
    current, task = "", None
    with Progress(
        *columns,
        TaskProgressColumn(),
        console=console,
        transient=True,
        disable=not live,
        redirect_stdout=sys.stdout.isatty(),  # Output for a file or a pipe must stay there.
    ) as bar:

        def report(activity: str, done: float | None) -> None:
            nonlocal current, task
            if task is None or activity != current:
                if task is not None:
                    bar.remove_task(task)
                current, task = activity, bar.add_task(activity, total=None if done is None else 1)
                if not live:
                    tell(activity)
            bar.update(task, completed=done)

        yield report


def stream(steps: Iterable[Step]) -> Iterator[Step]:
    """Prints each Step as it passes. Without colour, dropped drafts are left out."""
    console = Console(soft_wrap=True)
    for step in steps:
        for node in _main_line(step.nodes):
            dropped = node.verdict in DROPPED
            if console.color_system or not dropped:
                content = node.text.replace("\n", "↵") if dropped else node.text
                # A Segment keeps tabs, which a Text would turn into spaces.
                console.print(Segments([Segment(_harmless(content), _style(node))]))
        yield step
    console.print()


def _main_line(nodes: Sequence[Node]) -> list[Node]:
    """Returns the accepted drafts, the likeliest run of drafts after them, and the target's token.

    A tree's other branches are left out: in a line they would read as one text.
    """
    line = [index for index, node in enumerate(nodes) if node.verdict == "accepted"]
    for index, node in enumerate(nodes):  # Parents and likelier siblings come first.
        if node.verdict in DROPPED and node.parent == (line[-1] if line else -1):
            line.append(index)
    return [*(nodes[index] for index in line), *(node for node in nodes if node.source == "target")]


def _style(node: Node) -> Style:
    style = Style.parse(_STYLES.get(node.verdict, "none"))
    if node.source != "lookup":
        return style
    return Style.parse(_LOOKED_UP) if node.verdict == "accepted" else style + Style(italic=True)


def show_legend(looked_up: bool) -> None:
    """Says what the colours of `stream` mean, if it has any."""
    if (console := Console(soft_wrap=True)).color_system:
        legend = _STYLES | ({"looked up": _LOOKED_UP} if looked_up else {})
        console.print(*(text(meaning, style) for meaning, style in legend.items()), sep="  ")


def show_figures(result: Result) -> None:
    console, stats = Console(soft_wrap=True, highlight=False), result.stats
    console.print()
    if stats.drafted:
        show_legend(any(node.source == "lookup" for step in result.steps for node in step.nodes))
    console.print(
        f"{stats.new_tokens} tokens in {stats.decode_seconds:.2f} s: "
        f"{stats.tokens_per_second:.1f} tokens/s, after {stats.prefill_seconds:.2f} s of prefill\n"
        f"{stats.target_passes} target passes, {stats.tokens_per_pass:.2f} tokens a pass; "
        f"{stats.accepted} of {stats.drafted} drafts accepted, alpha {stats.alpha:.2f}\n"
        f"finish reason: {result.finish_reason}; seed {result.seed}"
    )
