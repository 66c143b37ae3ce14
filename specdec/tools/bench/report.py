"""Writes the benchmark's result as one HTML file that needs no network."""

import importlib.util
from collections.abc import Iterable
from html import escape
from pathlib import Path
from string import Template

from ...errors import SpecdecError
from ...files import formats
from ...files.strict_json import inert_json
from ...files.writing import require_writable, write_text
from . import tables
from .tables import Data, Table

_STATIC = Path(__file__).parent / "static"


def check(path: Path, *inputs: Path | None) -> None:
    """Refuses now what would fail after the run."""
    if importlib.util.find_spec("plotly") is None:
        raise SpecdecError("The HTML report needs Plotly. Install it, or leave out --html.")
    require_writable(path, *inputs)
    formats.require_named_as(path, formats.HTML)


def write(result: Data, path: Path) -> None:
    facts = {**result["machine"], **result["settings"]}
    parts = {
        "notes": each("li", tables.notes(result)),
        "overall": html_tables(tables.overall(result)),
        "tasks": html_tables(tables.by_task(result)),
        "trials": html_tables(tables.trials(result)),
        "facts": each("li", (f"{name}: {value}" for name, value in facts.items())),
    }
    write_page(path, "report", result, result["models"], parts)


def write_page(
    path: Path, name: str, result: Data, subject: Iterable[str], parts: dict[str, str]
) -> None:
    """Fills the sections of this name with these parts, and adds the script of the same name.

    `subject` has the lines that say what was timed.
    """
    from plotly.offline import get_plotlyjs

    page = Template(_static("page.html")).substitute(
        subject=each("p", subject),
        sections=Template(_static(f"{name}.html")).substitute(parts),
        style=_static("report.css"),
        script=_static(f"{name}.js"),
        plotly=get_plotlyjs(),
        data=inert_json(result),
    )
    write_text(path, page)


def html_tables(some: Iterable[Table]) -> str:
    parts = []
    for table in some:
        body = "".join(f"<tr>{each('td', row)}</tr>" for row in table.rows)
        parts.append(each("h3", [table.title] if table.title else []))
        parts.append(f"<table><tr>{each('th', table.headings)}</tr>{body}</table>")
    return "\n".join(parts)


def each(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _static(name: str) -> str:
    return (_STATIC / name).read_text(encoding="utf-8")
