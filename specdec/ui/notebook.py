"""Shows a Result or a Race in a notebook, with the page's renderer in a sandboxed frame.

Each output stands alone, since any other may be cleared, and Colab gives each a page of its own. So
it carries only the modules that it needs, without Plotly, and compressed.
"""

import base64
import gzip
import html
import json
from string import Template
from typing import Any

from ..events import Result
from ..race.race import Race, recording_of, step_event
from . import assets, standalone

_STYLES = (
    "replay/standalone.css",
    "stage.css",
    *(name for name in assets.STYLES if name.startswith(("race/", "inspector/"))),
    "toolbar.css",
    "notebook/view.css",
)
# A frame cannot size itself, so its height in pixels is estimated from the lines of its text.
_AROUND_RACE, _AROUND_DRAFTS, _AROUND_PLAIN, _LINE = 340, 215, 135, 23
_FEWEST_LINES, _MOST_LINES = 5, 14
_ACROSS = 100  # About this many characters fill a notebook's width.


def of_race(race: Race) -> str:
    recording, text = recording_of(race).model_dump(), race.speculative.text
    height = _AROUND_RACE + _text_height(text, _ACROSS // 2)
    return _output({"recording": recording}, "A race", f"{race}\n\n{text}", height)


def of_result(result: Result) -> str:
    steps = [step_event("speculative", step)["step"] for step in result.steps]
    around = _AROUND_DRAFTS if result.stats.drafted else _AROUND_PLAIN
    height = around + _text_height(result.text, _ACROSS)
    return _output({"steps": steps}, "An answer", result.text, height)


def _text_height(text: str, across: int) -> int:
    lines = sum(len(line) // across + 1 for line in text.split("\n"))
    return _LINE * min(max(lines, _FEWEST_LINES), _MOST_LINES)


def _output(shown: dict[str, Any], title: str, plain: str, height: int) -> str:
    """`plain` is what remains where frames and styles are removed, as in an untrusted notebook."""
    parcel = {
        "style": "".join(map(assets.text, _STYLES)),
        "stage": assets.markup(),
        "modules": standalone.modules("notebook/view.js"),
        "shown": shown,
    }
    packed = gzip.compress(json.dumps(parcel, separators=(",", ":")).encode(), mtime=0)
    page = Template(assets.text("notebook/frame.html")).substitute(
        parcel=base64.b64encode(packed).decode(), unpack=assets.text("notebook/unpack.js")
    )
    return Template(assets.text("notebook/output.html")).substitute(
        page=html.escape(page), title=title, height=height, plain=html.escape(plain)
    )
