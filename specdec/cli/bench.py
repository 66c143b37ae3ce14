"""Declares the flags of `specdec bench`, and runs it."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from ..errors import SpecdecError
from ..methods import Gamma
from ..settings import LoadOptions, MethodName
from ..tools.bench import tables
from ..tools.bench.lineup import Lineup, PeerKind
from ..tools.bench.llama_cpp.options import LlamaOptions
from . import ending, servers, terminal
from .flags import AsJson, BatchSize, Flags, PromptFile, with_flags
from .help import placeholder
from .servers import AtOnce, BaselineUrl, Concurrency, ServerModel, ServerTimeout, ServerUrl

_DTYPES = placeholder(LoadOptions.model_fields["dtype"].annotation)


def _several(kind: Any, text: str) -> Any:
    return typer.Option(help=text, metavar=f"{placeholder(kind)},...")


def _for_llama(text: str, metavar: str = "FILE") -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="llama.cpp as a peer")


@with_flags
def bench(
    flags: Flags,
    prompts: PromptFile = None,
    batch_size: BatchSize = "1",
    per_task: Annotated[
        int | None, typer.Option(min=1, help="Use only the first so many prompts of each task.")
    ] = None,
    method: Annotated[list[str] | None, _several(MethodName, "Timed beside the baseline.")] = None,
    gamma: Annotated[list[str] | None, _several(Gamma, "Each method runs at each gamma.")] = None,
    peers: Annotated[
        list[str] | None, _several(PeerKind | None, "The ways of transformers, and llama.cpp.")
    ] = None,
    peer_dtype: Annotated[
        str, typer.Option(metavar=_DTYPES, help="The peers' dtype; auto lets a trial choose.")
    ] = "auto",
    llama_server: Annotated[str | None, _for_llama("Its llama-server program.")] = None,
    gguf: Annotated[list[Path] | None, _for_llama("The target. Repeat it for more files.")] = None,
    draft_gguf: Annotated[Path | None, _for_llama("The draft.")] = None,
    llama_plain: Annotated[
        list[str] | None, _for_llama("Flags for every server, in place of a trial.", "TEXT")
    ] = None,
    llama_drafted: Annotated[
        list[str] | None, _for_llama("Further flags for the draft, or none to skip it.", "TEXT")
    ] = None,
    llama_ngram: Annotated[
        list[str] | None, _for_llama("Further flags for n-grams, or none to skip them.", "TEXT")
    ] = None,
    memory_by_task: Annotated[
        bool, typer.Option("--memory-by-task", help="Measure memory on each task, not just one.")
    ] = False,
    html: Annotated[Path | None, typer.Option(help="Also write a report with plots.")] = None,
    as_json: AsJson = False,
    server: ServerUrl = None,
    baseline_server: BaselineUrl = None,
    concurrency: Concurrency = None,
    server_model: ServerModel = None,
    server_timeout: ServerTimeout = None,
    at_once: AtOnce = False,
) -> None:
    """Time methods and gammas beside transformers and llama.cpp, or two servers under load."""
    from ..tools.bench import report as html_report
    from ..tools.prompt_files import first_of_each, read_prompts

    pair = servers.chosen(flags, (server, baseline_server), server_model, server_timeout, at_once)
    if pair:
        servers.refuse_local(
            batch_size=batch_size != "1",
            peer_dtype=peer_dtype != "auto",
            **{"method": method, "gamma": gamma, "peers": peers, "memory_by_task": memory_by_task},
            **{"llama_server": llama_server, "gguf": gguf, "draft_gguf": draft_gguf},
            **{
                "llama_plain": llama_plain,
                "llama_drafted": llama_drafted,
                "llama_ngram": llama_ngram,
            },
        )
    else:
        servers.refuse_unneeded(concurrency=concurrency)
    drafter = flags.settings.method if callable(flags.settings.method) else None
    lists = method or (), gamma or (), peers or ()
    ways = llama_plain or (), llama_drafted or (), llama_ngram or ()
    llama_cpp = LlamaOptions.parse(llama_server, gguf or (), draft_gguf, *ways)
    lineup = Lineup(*lists, peer_dtype, memory_by_task, batch_size, drafter, llama_cpp)
    tasks = first_of_each(read_prompts(prompts), per_task) if per_task else read_prompts(prompts)
    if html:
        html_report.check(html, prompts, flags.config)
    if pair:
        from ..tools.bench.load import report as load_report
        from ..tools.bench.load import run as load_run

        loads, named = load_run.parse_loads(concurrency or ()), pair.with_addresses()
        with terminal.progress() as report:
            result = load_run.benchmark(named, tasks, flags.settings, loads, report, prompts)
        return _finish(result, as_json, _show_loads, html, load_report.write)
    from ..tools.bench.run import benchmark

    with terminal.progress() as report:
        result = benchmark(flags.pair(), tasks, flags.settings, lineup, report, prompts)
    _finish(result, as_json, _show, html, html_report.write)


def _finish(
    result: tables.Data,
    as_json: bool,
    show: Callable[[tables.Data], None],
    html: Path | None,
    write: Callable[[tables.Data, Path], None],
) -> None:
    try:
        if as_json:
            print(json.dumps(result), flush=True)
        else:
            show(result)
    finally:  # The report is written even if stdout is a closed pipe or on a full disk.
        if html:
            write(result, html)
            terminal.tell(f"Wrote {html}")
    if result["cut_short"] == tables.INTERRUPTED:
        raise typer.Exit(ending.INTERRUPTED)
    if result["cut_short"]:
        raise SpecdecError(result["cut_short"])


def _show(result: dict[str, Any]) -> None:
    """The overall figures come last, where the terminal stops scrolling."""
    console = Console(highlight=False)
    console.print(terminal.text("\n".join(result["models"])))
    _print_tables(
        console, [*tables.trials(result), *tables.by_task(result), *tables.overall(result)]
    )
    console.print(terminal.text("\n".join(["", *tables.notes(result)])))


def _show_loads(result: tables.Data) -> None:
    from ..tools.bench.load import tables as loads

    console = Console(highlight=False)
    console.print(terminal.text("\n".join(loads.servers(result))))
    _print_tables(console, loads.tables(result))
    console.print(terminal.text("\n".join(["", *loads.notes(result)])))
    console.print(terminal.text("\n".join(["", *loads.verdicts(result)]), "bold"))


def _print_tables(console: Console, parts: Iterable[tables.Table]) -> None:
    for part in parts:
        console.print(terminal.text(f"\n{part.title}" if part.title else "", "bold"))
        table = Table(box=None, pad_edge=False, header_style="dim")
        for index, heading in enumerate(part.headings):
            table.add_column(heading, justify="right" if index else "left", overflow="fold")
        for row in part.rows:
            table.add_row(*map(terminal.text, row))
        console.print(table)
