"""`specdec generate`: one answer in colour, or a file of prompts as JSON lines."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from ..engine.prompts import require_content
from ..errors import SpecdecError
from ..events import Result, Step, notes_of
from ..settings import USUAL_BATCH, Batching
from . import terminal
from .flags import AsJson, BatchSize, Flags, PromptFile, with_flags


@with_flags
def generate(
    flags: Flags,
    prompt: Annotated[
        str | None, typer.Argument(help="What the model answers or continues.")
    ] = None,
    prompts: PromptFile = None,
    batch_size: BatchSize = str(USUAL_BATCH),
    record: Annotated[
        Path | None, typer.Option(help="Race plain decoding too, and save both for replay.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Answer a prompt, with kept and rejected drafts in colour; or a file's, as JSON lines."""
    size = Batching.parse({"batch_size": batch_size}).batch_size
    if prompt is not None and prompts is None:
        _one(flags, prompt, record, as_json)
    elif prompt is not None or prompts is None:
        raise SpecdecError("Give either a prompt or --prompts FILE.")
    elif record:
        raise SpecdecError("A recording holds one race. Give a prompt in place of --prompts.")
    else:
        _many(flags, prompts, size, as_json)


def _one(flags: Flags, prompt: str, record: Path | None, as_json: bool) -> None:
    from ..files import formats
    from ..files.writing import require_writable

    require_content(prompt)
    if record:
        require_writable(record, flags.config)
        formats.require_named_as(record, formats.JSON)
    from ..engine.request import Request
    from ..engine.session import Session
    from ..race.live import LiveRace

    with terminal.progress() as report:
        request = Request(flags.pair().load(report), prompt, flags.settings)
        terminal.tell(*request.pair.describe())
        steps: Iterator[Step]
        if record:
            race = LiveRace(request)
            steps = (step for lane, step in race.run(report) if lane == "speculative")
            steps = itertools.chain([next(steps)], steps)  # The bar shows the prompt being read.
        else:
            steps = Session([request], report=report).steps()
    result = Result.of(steps if as_json else terminal.stream(steps))
    terminal.tell(*notes_of([result]))
    if record:
        race.result().save(record)
        terminal.tell(f"Wrote {record}")
    if as_json:
        print(json.dumps(_fields(result)))
    else:
        terminal.show_figures(result)


def _many(flags: Flags, prompts: Path, size: int, as_json: bool) -> None:
    """Writes the answers that were finished, even if an error or Ctrl-C ends the run."""
    from ..tools.prompt_files import read_prompts

    tasks = read_prompts(prompts)
    from ..engine.batch import Batch

    rows = []
    with terminal.progress() as report:
        pair = flags.pair().load(report)
        terminal.tell(*pair.describe())
        batch = Batch(pair, (task.prompt for task in tasks), flags.settings, size)
        # A note on the settings would otherwise be repeated for every prompt.
        told = dict.fromkeys(note for request in batch.requests for note in request.notes)
        terminal.tell(*told)
        try:
            for index, result in batch.results(report):
                name, prompt = tasks[index]
                row = {"index": index, "task": name, "prompt": prompt, **_fields(result)}
                notes = (note for note in notes_of([result]) if note not in told)
                terminal.tell(*(f"Prompt {index + 1}: {note}" for note in notes))
                if as_json:
                    rows.append(row)
                else:
                    print(json.dumps(row), flush=True)  # A reader at a pipe's end gets it at once.
        finally:
            if rows:
                print(json.dumps(sorted(rows, key=lambda row: row["index"])), flush=True)


def _fields(result: Result) -> dict[str, Any]:
    fields = {n: getattr(result, n) for n in ("text", "token_ids", "finish_reason", "seed")}
    return fields | {"stats": asdict(result.stats)}
