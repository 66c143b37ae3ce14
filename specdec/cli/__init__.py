"""The command line. Heavy imports wait until the flags have been checked."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from ..errors import SpecdecError
from ..redaction import hide_secrets, redact_output
from . import diagnosis, ending, terminal
from .advise import advise
from .flags import AsJson, BatchSize, Flags, PromptFile, with_flags
from .generate import generate

commands = typer.Typer(
    help="Speculative decoding, live: exact, fast and easy to see.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

Host = Annotated[str, typer.Option(envvar="GRADIO_SERVER_NAME", help="The address to serve on.")]
Port = Annotated[int, typer.Option(envvar="GRADIO_SERVER_PORT", min=1, max=65535, help="The port.")]


@commands.command()
@with_flags
def app(
    flags: Flags,
    host: Host = "127.0.0.1",
    port: Port = 7860,
    share: Annotated[
        bool, typer.Option("--share", envvar="GRADIO_SHARE", help="Open a public Gradio link.")
    ] = False,
    public: Annotated[
        bool, typer.Option("--public", help="Public mode on loopback too, as behind a proxy.")
    ] = False,
    auth: Annotated[
        str | None,
        typer.Option(envvar="SPECDEC_AUTH", metavar="[NAME:]PASSWORD", help="Ask for a login."),
    ] = None,
    presets: Annotated[Path | None, typer.Option(help="Another file of scenes.")] = None,
) -> None:
    """Serve the race in the browser. Settings given here are the page's first values."""
    from ..ui import ports
    from ..ui.exposure import Exposure, Login, on_zero_gpu
    from ..ui.scenes import Talk

    login = None if auth is None else Login.parse(auth)
    redact = hide_secrets(*([login.password] if login else []))
    redact_output(redact, sys.stdout, sys.stderr)
    talk = Talk.read(presets, flags.offered() if presets else None)  # ours may name a missing pair
    ports.listen(host, port).close()  # before the wait for torch, and before any download
    if on_zero_gpu():
        from ..ui import zero_gpu  # noqa: F401, it has to come before torch
    from ..ui.server import serve

    catalogue, first = flags.catalogue()
    exposure = Exposure(host, port, share, public, login)
    serve(catalogue, first, flags.settings, exposure, redact, talk)


commands.command()(generate)


@commands.command()
def replay(
    file: Annotated[Path, typer.Argument(help="A recording, from the page or from generate.")],
    html: Annotated[
        Path | None, typer.Option(help="Write one self-contained page, instead of serving it.")
    ] = None,
    host: Host = "127.0.0.1",
    port: Port = 7860,
) -> None:
    """Play a recorded race in the browser, with no model and no network."""
    from ..analysis.recording import Recording
    from ..files import require_writable, write_text
    from ..ui import standalone

    page = standalone.render(Recording.read(file))
    if html is None:
        standalone.serve(page, host, port)
    else:
        require_writable(html, file)
        write_text(html, page)


def _several(text: str) -> Any:
    return typer.Option(help=text, metavar="A,B")


@commands.command()
@with_flags
def bench(
    flags: Flags,
    prompts: PromptFile = None,
    batch_size: BatchSize = "1",
    per_task: Annotated[
        int | None, typer.Option(min=1, help="Use only the first so many prompts of each task.")
    ] = None,
    method: Annotated[
        list[str] | None, _several("auto, chain, tree or lookup, beside the baseline.")
    ] = None,
    gamma: Annotated[
        list[str] | None, _several("Each method runs at each: auto or a number.")
    ] = None,
    peers: Annotated[
        list[str] | None, _several("transformers' plain, assisted or lookup generation, or none.")
    ] = None,
    peer_dtype: Annotated[
        str, typer.Option(help="The peers' dtype; auto lets a trial choose.")
    ] = "auto",
    memory_by_task: Annotated[
        bool, typer.Option("--memory-by-task", help="Measure memory on each task, not just one.")
    ] = False,
    html: Annotated[Path | None, typer.Option(help="Also write a report with plots.")] = None,
    as_json: AsJson = False,
) -> None:
    """Time methods and gammas over a set of prompts, beside transformers."""
    from ..analysis.benchmark import report as html_report
    from ..analysis.benchmark.lineup import Lineup
    from ..analysis.prompt_sets import first_of_each, read_prompts

    lists = method or (), gamma or (), peers or ()
    lineup = Lineup.parse(*lists, peer_dtype, memory_by_task, batch_size)
    tasks = first_of_each(read_prompts(prompts), per_task) if per_task else read_prompts(prompts)
    if html:
        html_report.check(html, prompts, flags.config)
    from ..analysis.benchmark.run import INTERRUPTED, benchmark

    with terminal.progress() as report:
        result = benchmark(flags.pair(), tasks, flags.settings, lineup, report)
    try:
        if as_json:
            terminal.write_line(json.dumps(result))
        else:
            terminal.show_benchmark(result)
    finally:  # a closed pipe or a full disk need not cost the report too
        if html:
            html_report.write(result, html)
    if result["cut_short"] == INTERRUPTED:
        raise typer.Exit(ending.INTERRUPTED)
    if result["cut_short"]:
        raise SpecdecError(result["cut_short"])


commands.command()(advise)


@commands.command()
@with_flags
def doctor(flags: Flags, as_json: AsJson = False) -> None:
    """Say what this machine would do with each pair. With --pair, download and check that one."""
    from ..analysis.doctor import rehearse, survey

    with terminal.progress() as report:
        if flags.name or "target" in flags.changes:
            catalogue, name = flags.catalogue()
            found = rehearse(name, catalogue.get(name), flags.settings, report)
        else:
            found = survey(flags.pairs().pairs, report)
    if as_json:
        print(json.dumps(found))
    else:
        terminal.show(diagnosis.lines(found))
    if not all(race["passed"] for race in found["races"]):
        raise typer.Exit(1)


def main(arguments: Sequence[str] | None = None) -> None:
    """Without arguments, it is the process's own command line, and may end the process."""
    redact_output(hide_secrets(), sys.stderr)  # not stdout: a model's text stays exact
    terminal.spell_out_what_cannot_be_encoded()
    status = ending.status_of(lambda: commands(arguments, prog_name="specdec"))
    if arguments is None:
        ending.leave_if_held_up(status)
    sys.exit(status)
