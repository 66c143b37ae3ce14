"""Defines what the page asks of an engine. Requests are plain data, so the page needs no torch."""

import logging
from dataclasses import dataclass
from typing import Protocol

from ...engine.prompts import Message
from ...errors import SpecdecError, first_line
from ...events import Event, Events, Report
from ...loading.pairs import Catalogue, Pair
from ...methods import BASELINE, Method
from ...settings import Settings
from ...tools.prompt_files import Task
from .allowance import Visitor
from .limits import Limits

NO_ADVISOR = (
    "The advisor takes minutes, so a public server does not offer it. Run specdec app or specdec "
    "advise on your own machine."
)
NO_SWEEP = (
    "A sweep is sixteen races, so a public server does not offer it. Run specdec app on your own "
    "machine."
)


@dataclass(frozen=True)
class RaceRequest:
    pair: Pair
    prompt: str
    settings: Settings
    limits: Limits | None = None  # They are set only in public mode.
    exactness: bool = False  # If it is set, the exactness test runs in place of the race.
    rival: Method = BASELINE  # The second lane runs this.
    sweep: bool = False  # If it is set, the prompt is raced at every gamma instead.
    earlier: tuple[Message, ...] = ()  # These come before the prompt: a system prompt, and turns.
    visitor: Visitor | None = None

    @property
    def messages(self) -> list[Message]:
        return [*self.earlier, {"role": "user", "content": self.prompt}]

    @property
    def follows_up(self) -> bool:
        return has_turns(self.earlier)


def has_turns(earlier: tuple[Message, ...]) -> bool:
    return any(message["role"] != "system" for message in earlier)


@dataclass(frozen=True)
class AdviceRequest:
    pair: Pair
    settings: Settings
    drafts: tuple[str, ...]
    tasks: tuple[Task, ...]
    catalogue: Catalogue  # If no draft is named, the advisor suggests some from it.
    remarks: tuple[str, ...] = ()  # They say what was left out of a file of prompts.


class Engine(Protocol):
    """Runs races. One thread at a time calls it, and closing its events ends the work."""

    def offer(self, catalogue: Catalogue, first: str, report: Report) -> tuple[Catalogue, str]:
        """Returns the pairs that a public server can run, and the one to start with."""

    def prepare(self, pair: Pair, report: Report) -> Events: ...

    def idle(self, report: Report) -> Events:
        """Does work that nobody waits for, and that any race may cut short."""

    def race(self, asked: RaceRequest, report: Report) -> Events: ...

    def advise(self, asked: AdviceRequest, report: Report) -> Events: ...


def failure(error: Exception, public: bool) -> Event:
    """Makes the event for an error. Visitors see only our refusals, as others may quote secrets."""
    if isinstance(error, SpecdecError):
        return {"type": "failed", "message": str(error)}
    logging.getLogger(__name__).error("A race failed.", exc_info=error)
    cause = "the server's log has the details." if public else first_line(error)
    return {"type": "failed", "message": f"{type(error).__name__}: {cause}"}
