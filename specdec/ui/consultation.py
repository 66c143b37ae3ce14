"""What the Advisor tab asks for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..analysis import advisor
from ..analysis.prompt_sets import Task, read_prompts
from ..analysis.telling import Events
from ..events import Report
from ..loaded_pair import LoadedPair
from ..pairs import Catalogue, Pair
from ..settings import Settings
from .form import Question


@dataclass(frozen=True)
class Consultation:
    pair: Pair
    settings: Settings
    question: Question
    catalogue: Catalogue  # for suggestions
    applying: Callable[[dict[str, Any]], list[Any] | None]  # the controls' values for a choice

    def events(self, loaded: LoadedPair, report: Report) -> Events:
        tasks = [Task("your prompts", text) for text in self.question.prompts] or read_prompts()
        advice = advisor.advise(
            self.pair,
            self.question.drafts,
            tasks,
            self.settings,
            report,
            loaded,
            catalogue=self.catalogue,
        )
        yield {"type": "advice", "advice": advice, "values": self.applying(advice["best"])}
