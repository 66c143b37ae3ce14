"""Makes the table of a run's tokens: as rows for the library, and as a CSV of the drafted ones.

static/export/table.js makes the same CSV on the page.

CSV's own quotes do not stop Excel or pandas from reading 007 as 7, or =1+1 as a formula. So a text
is written as a JSON string, whose quotes are part of the cell. `json.loads` gives it back exactly.
"""

import csv as csv_format
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from ...events import DROPPED, Step
from ...race.recording import Recording
from ...remote.chunks import Chunk
from ...remote.recording import ServerRecording
from .template import spelt

COLUMNS = [
    *("lane", "round", "depth", "token", "text", "source", "verdict", "p", "q"),
    *("kept_token", "kept_text", "position", "node", "parent"),
    *("draft_seconds", "target_seconds", "verify_seconds"),
]
CHUNK_COLUMNS = ["lane", "chunk", "seconds", "tokens", "text", "writer", "drafted", "accepted"]
# JSON would leave these as they are: characters that are invisible or no text at all, and a
# semicolon before a formula, since Excel splits at semicolons where decimals have commas.
ESCAPED = r"[\u007f-\u009f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]|;(?= *[=+@-])"


def csv(recording: Recording) -> str:
    """Excel needs the byte order mark to read UTF-8, and pandas skips it."""
    file = io.StringIO()
    is_served = isinstance(recording, ServerRecording)
    writer = csv_format.DictWriter(
        file, CHUNK_COLUMNS if is_served else COLUMNS, extrasaction="ignore"
    )
    writer.writeheader()
    for lane, steps in recording.lanes:
        for row in _chunks(steps) if is_served else _rows(steps):
            if row.get("source") != "target":
                cells = {name: _cell(v, name) for name, v in row.items() if v is not None}
                writer.writerow(cells | {"lane": lane})
    return "\ufeff" + file.getvalue()


def tokens(steps: Sequence[Step]) -> list[dict[str, Any]]:
    """Returns the library's table. It has the target's own tokens too, and no text is quoted."""
    chances = (c for step in steps for c in step.chances or [None] * len(step.nodes))
    return [
        row | asdict(chance) if chance else row
        for row, chance in zip(_rows(steps), chances, strict=True)
    ]


def _chunks(chunks: Sequence[Chunk]) -> Iterator[dict[str, Any]]:
    """A server sends no drafts, so its table has a row for each chunk."""
    for number, chunk in enumerate(chunks, start=1):
        row: dict[str, Any] = {"chunk": number, "seconds": chunk.clock, "tokens": chunk.tokens}
        for key in ("drafted", "accepted") if chunk.rounds else ():
            row[key] = sum(getattr(each, key) for each in chunk.rounds)
        yield row | {"text": chunk.text, "writer": chunk.writer}


def _rows(steps: Sequence[Step]) -> Iterator[dict[str, Any]]:
    """Yields a row for each node, with the p and q of the Step's decisions."""
    written = 0
    for number, step in enumerate(steps, start=1):
        depths = {-1: 0}
        kept = {n.parent: n for n in step.nodes if n.verdict not in DROPPED}
        options = {(d.after, option.token): option for d in step.decisions for option in d.options}
        for index, node in enumerate(step.nodes):
            depth = depths[index] = depths[node.parent] + 1
            option, chosen = options.get((node.parent, node.token)), kept.get(node.parent)
            yield {
                "round": number,
                "position": written + depth,
                "depth": depth,
                "token": node.token,
                "text": node.text,
                "source": node.source,
                "verdict": node.verdict,
                "kept": node.verdict not in DROPPED,
                "p": option and option.p,
                "q": option and option.q,
                "logprob": None,
                "kept_token": chosen and chosen.token,
                "kept_text": chosen and chosen.text,
                "node": index + 1,
                "parent": node.parent + 1,
                "draft_seconds": step.seconds.draft,
                "target_seconds": step.seconds.target,
                "verify_seconds": step.seconds.verify,
            }
        written += len(step.token_ids)


def _cell(value: Any, name: str) -> str:
    return _quoted(value) if name in ("text", "kept_text") else spelt(value)


def _quoted(text: str) -> str:
    literal = json.dumps(text, ensure_ascii=False)
    return re.sub(ESCAPED, lambda found: f"\\u{ord(found[0]):04x}", literal)
