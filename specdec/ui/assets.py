"""Finds the scripts, styles and recordings that the app serves and a standalone page carries."""

import re
from importlib.resources import files
from pathlib import Path

from ..files.shipped import shipped

STATIC = Path(__file__).parent / "static"
STYLES = (
    "stage.css",
    "race/banner.css",
    "race/lane.css",
    "race/tokens.css",
    "race/hand.css",
    "race/layer.css",
    "race/legend.css",
    "toolbar.css",
    "inspector/inspector.css",
    "tabs/panels.css",
    "tabs/advisor.css",
    "why/why.css",
    "tour/tour.css",
    "visit/visit.css",
    "conversation/conversation.css",
    "export/export.css",
    "servers/servers.css",
    "narrow.css",
    "presenter.css",
)
RECORDINGS = {"code": "Code", "prose": "Prose", "loss": "A pair that loses"}


def plotly() -> Path:
    return Path(str(files("plotly") / "package_data" / "plotly.min.js"))


def recording(name: str) -> Path:
    return shipped(f"assets/{name}.json")


def served() -> dict[str, Path]:
    """Returns every file that the app serves, by its address under specdec/."""
    ours = {file.relative_to(STATIC).as_posix(): file for file in sorted(STATIC.rglob("*.*"))}
    return ours | {file.name: file for file in (plotly(), *map(recording, RECORDINGS))}


def markup() -> str:
    """Returns stage.html, with each comment that names a file replaced by that file."""
    return re.sub(r"<!-- (\S+\.html) -->", lambda name: text(name[1]), text("stage.html"))


def text(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")
