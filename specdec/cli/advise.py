"""Declares the flags of `specdec advise`, and prints the advice."""

import json
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

import typer
from rich.console import Console

from ..errors import SpecdecError
from ..loading.naming import pinned
from . import plot, terminal
from .flags import AsJson, Flags, PromptFile, with_flags

Line = tuple[str, str]  # A line is its text and its style.
_Found = Annotated[str, typer.Option(hidden=True)]  # It is taken only to be refused with a reason.


@with_flags
def advise(
    flags: Flags,
    draft: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODEL,...",
            help="Candidates, as hub ids or folders. Left out: the pair's own, or suggestions.",
        ),
    ] = None,
    draft_revision: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="One candidate's revision. For several, use MODEL@NAME."),
    ] = None,
    prompts: PromptFile = None,
    seconds: Annotated[
        float | None,
        typer.Option(help="The most time for measuring with one draft; about 2 minutes if unset."),
    ] = None,
    as_json: AsJson = False,
    method: _Found = "auto",
    gamma: _Found = "auto",
) -> None:
    """Say whether speculation pays, and with which draft, method and gamma."""
    from ..tools.prompt_files import read_prompts

    if method != "auto" or gamma != "auto":
        raise SpecdecError("advise finds the method and gamma. Leave them out, or use bench.")
    if seconds is not None and not 0 < seconds < math.inf:
        raise SpecdecError(f"seconds cannot be {seconds:g}. Give a number above 0.")
    drafts, tasks = _names(draft or ()), read_prompts(prompts)
    from ..tools import advisor

    with terminal.progress() as report:
        catalogue, name = flags.catalogue()
        models, settings = catalogue.get(name), flags.settings
        if draft_revision is not None:
            drafts = [_at_revision(drafts or [models.draft], draft_revision)]
        for warning in advisor.screen(models, drafts, catalogue, report):
            terminal.tell(warning, style="yellow")
        advice = advisor.advise(
            models, drafts, tasks, settings, report, seconds=seconds, catalogue=flags.pairs()
        )
    if as_json:
        print(json.dumps(advice))
    else:
        _show(advice)


def _names(values: Iterable[str]) -> list[str]:
    """Splits each value at its commas, unless it is the name of a folder."""
    names = []
    for value in values:
        is_folder = os.path.isdir(os.path.expanduser(value))
        names += [value] if is_folder else [part.strip() for part in value.split(",")]
    if not all(names):
        raise SpecdecError("A draft's name is empty. Give hub ids or folders, as in --draft A,B.")
    return names


def _at_revision(drafts: Sequence[str | None], revision: str) -> str:
    if len(drafts) > 1:
        raise SpecdecError("--draft-revision is for one draft. Write each as MODEL@REVISION.")
    return pinned(drafts[0], revision, "--draft-revision")


def _show(advice: dict[str, Any]) -> None:
    tried = [row for row in advice["ranking"] if not row["problem"]]
    terminal.show((line, "") for line in advice["models"])
    terminal.show([("\nSpeed-up against gamma", "bold")])
    Console(soft_wrap=True).print(plot.speedups(tried))
    terminal.show([*plot.legend(tried), *_details(advice, tried)])


def _details(advice: dict[str, Any], tried: Sequence[dict[str, Any]]) -> Iterator[Line]:
    """The verdict comes last, where the terminal stops scrolling."""
    headings = "speed-up", "method", "gamma", "best fixed", "α", "step", "draft"
    yield from _table("Ranking", headings, [_ranked(row) for row in tried])
    for row in advice["ranking"]:
        if row["problem"]:
            yield f"{row['draft']} was not tried. {row['problem']}", "yellow"
        elif row["tokenizers"]:
            yield f"{row['draft']}: {row['tokenizers']}", "dim"

    tasks = [(t, *_choice(best), best["draft"] or "none") for t, best in advice["tasks"].items()]
    yield from _table("Best by task", ("task", "speed-up", "method", "gamma", "draft"), tasks)

    sizes = "weight_bytes", "cache_bytes"
    rows = [(*(f"{r['memory'][size] / 1e6:,.1f} MB" for size in sizes), r["draft"]) for r in tried]
    title = f"Memory added, for a text of {tried[0]['memory']['cache_tokens']:,} tokens"
    yield from _table(title, ("weights", "cache", "draft"), rows)

    for engine in ("transformers", "vLLM"):
        yield f"\nSettings for {engine}", "bold"
        yield advice["serving"][engine.lower()], ""
    yield from ((note, "dim") for note in ["", *advice["notes"]])
    yield f"\n{advice['verdict']}", "bold green" if advice["pays"] else "bold yellow"


def _ranked(row: dict[str, Any]) -> tuple[str, ...]:
    fixed = "{gamma}: {predicted_speedup:.2f}×".format(**row["best_fixed"])
    return *_choice(row), fixed, f"{row['alpha']:.2f}", f"{row['step_cost']:.2f}", row["draft"]


def _choice(choice: dict[str, Any]) -> tuple[str, str, str]:
    gamma = choice["gamma"] if choice["draft"] else ""
    return f"{choice['predicted_speedup']:.2f}×", choice["method"], str(gamma)


def _table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[Line]:
    """Names come last and are never folded, so that they can be copied."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    yield f"\n{title}", "bold"
    for row in (headings, *rows):
        yield "  ".join(map(str.ljust, row, widths)).rstrip(), "dim" if row is headings else ""
