"""The result as one HTML file that needs no network."""

import importlib.util
import json
import os
from collections.abc import Iterable
from html import escape
from pathlib import Path
from string import Template

from ...errors import SpecdecError
from . import tables
from .tables import Data, Table

_STATIC = Path(__file__).parent / "static"


def check(path: Path) -> None:
    """Refuse now what would fail after the run. A file that is there is left as it is."""
    if importlib.util.find_spec("plotly") is None:
        raise SpecdecError("The HTML report needs Plotly. Install it, or leave out --html.")
    existed = os.path.lexists(path)
    _write(path, "", "a")
    if not existed:
        path.unlink()


def write(result: Data, path: Path) -> None:
    _write(path, render(result), "w")


def render(result: Data) -> str:
    from plotly.offline import get_plotlyjs

    facts = {**result["machine"], **result["settings"]}
    return Template(_static("report.html")).substitute(
        style=_static("report.css"),
        script=_static("report.js"),
        plotly=get_plotlyjs(),
        data=json.dumps(result).replace("<", "\\u003c"),  # so that no text can end the element
        models=_each("p", result["models"]),
        notes=_each("li", tables.notes(result)),
        overall=_tables(tables.overall(result)),
        tasks=_tables(tables.by_task(result)),
        trials=_tables(tables.trials(result)),
        facts=_each("li", (f"{name}: {value}" for name, value in facts.items())),
    )


def _tables(some: Iterable[Table]) -> str:
    parts = []
    for table in some:
        body = "".join(f"<tr>{_each('td', row)}</tr>" for row in table.rows)
        parts.append(_each("h3", [table.title] if table.title else []))
        parts.append(f"<table><tr>{_each('th', table.headings)}</tr>{body}</table>")
    return "\n".join(parts)


def _each(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _static(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")


def _write(path: Path, text: str, mode: str) -> None:
    try:
        with path.open(mode, encoding="utf-8", errors="replace") as file:
            file.write(text)
    except OSError as error:
        raise SpecdecError(f"Could not write {path}: {error.strerror}.") from None
