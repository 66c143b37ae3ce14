"""One piece of work for the inference thread, as the page sees it."""

import json
import uuid
from typing import Any


class Cancelled(BaseException):
    """Unwinds the inference thread. Like KeyboardInterrupt, it passes every `except Exception`."""


class Job:
    """The inference thread only appends, and the page only reads: neither waits for the other."""

    def __init__(self) -> None:
        self.id = uuid.uuid4().hex
        self.status: dict[str, Any] | None = None
        self.started = False
        self.finished = False
        self.cancelled = False
        self._lines: list[str] = []

    def report(self, activity: str, done: float | None) -> None:
        self.check()
        self.status = {"activity": activity, "done": done}

    def check(self) -> None:
        if self.cancelled:
            raise Cancelled

    def record(self, kind: str, **content: Any) -> None:
        self.status = None
        # Gradio warns of "<script" in any value, though ours is never parsed as HTML.
        self._lines.append(json.dumps({"type": kind, **content}).replace("<", r"\u003c") + "\n")

    @property
    def log(self) -> str:
        """Every event so far, as JSON lines. Gradio sends only what a string has gained."""
        return "".join(self._lines)
