"""Writes the result as one HTML file that needs no network."""

from pathlib import Path

from ..report import each, html_tables, write_page
from ..tables import Data
from . import tables


def write(result: Data, path: Path) -> None:
    parts = {
        "verdicts": each("h3", tables.verdicts(result)),
        "tables": html_tables(tables.tables(result)),
        "notes": each("li", tables.notes(result)),
        "facts": each("li", (f"{name}: {value}" for name, value in result["settings"].items())),
    }
    write_page(path, "load", result, tables.servers(result), parts)
