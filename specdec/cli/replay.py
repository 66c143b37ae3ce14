"""Defines the command `specdec replay`."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import SpecdecError
from ..files import formats
from . import terminal
from .flags import Host, Port

if TYPE_CHECKING:
    from ..race.recording import Recording


def replay(
    file: Annotated[Path, typer.Argument(help="A recording, from the page or from generate.")],
    html: Annotated[
        Path | None, typer.Option(help="Write one page that plays by itself, offline.")
    ] = None,
    svg: Annotated[
        Path | None, typer.Option(help="Write a 16:9 figure, as shapes and text.")
    ] = None,
    png: Annotated[Path | None, typer.Option(help="Write that figure as a picture.")] = None,
    csv: Annotated[
        Path | None, typer.Option(help="Write a table with a row for each drafted token.")
    ] = None,
    host: Host = "127.0.0.1",
    port: Port = 7860,
) -> None:
    """Play a recorded race in the browser, or save it for slides. It needs no model or network."""
    from ..files.writing import write_bytes
    from ..remote.recording import read_any
    from ..ui import standalone

    recording = read_any(file)
    asked = {formats.HTML: html, formats.SVG: svg, formats.PNG: png, formats.CSV: csv}
    outputs = {kind: path for kind, path in asked.items() if path is not None}
    if not outputs:
        standalone.serve(standalone.render(recording), host, port)
    _check(outputs, file)
    contents = {path: _content(kind, recording) for kind, path in outputs.items()}
    for path, content in contents.items():
        write_bytes(path, content)
        terminal.tell(f"Wrote {path}")


def _check(outputs: dict[str, Path], file: Path) -> None:
    from ..files.writing import require_writable

    taken = set()
    for kind, path in outputs.items():
        require_writable(path, file)
        formats.require_named_as(path, kind)
        # Windows and macOS take names that differ only in case for the same file.
        if (real := os.path.realpath(path).casefold()) in taken:
            raise SpecdecError(f"{path} is named for two formats. Give each a file of its own.")
        taken.add(real)


def _content(kind: str, recording: "Recording") -> bytes:
    from ..ui import standalone
    from ..ui.export import figure, table

    if kind == formats.PNG:
        return _png(figure.svg(recording))
    if kind == formats.HTML:
        return standalone.render(recording).encode()
    return (figure.svg if kind == formats.SVG else table.csv)(recording).encode()


def _png(svg: str) -> bytes:
    if find_spec("PIL") is None:
        raise SpecdecError("--png needs Pillow: pip install pillow. --svg does not.")
    from ..ui.export import picture

    content, notes = picture.png(svg)
    terminal.tell(*notes, style="yellow")
    return content
