"""Writes the target's answers once. No drafter can change them, so all are rated on these."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...engine.prompts import require_content
from ...engine.request import Request
from ...errors import prefixed
from ...events import Report
from ...loading.loaded_pair import LoadedPair
from ...methods import Method
from ...settings import Settings
from ..prompt_files import Task, first_of_each
from .prices import Prices
from .timing import Allowance, Timed, side_by_side

_MOST_PROMPTS = 240
_FEWEST_ANSWERS = 6  # This many answers share the time, however long each could go on.
_FEWEST_TOKENS = 16  # An answer gets this many tokens even if its time is up.
_WARM_UP_TOKENS = 6


@dataclass(frozen=True)
class Question:
    task: str
    prompt: list[int]
    settings: Settings  # They have a seed, and a verifier that fixes the text.
    limit: int
    text: str | None = None  # The prompt as one string, unless it is a longer conversation.
    notes: Sequence[str] = ()

    def request(self, pair: LoadedPair, **changes: object) -> Request:
        return Request(pair, self.prompt, self.settings.model_copy(update=changes))


@dataclass(frozen=True)
class Answer:
    question: Question
    run: Timed

    @property
    def text(self) -> list[int]:
        return [*self.question.prompt, *self.run.tokens]

    @property
    def reading_seconds(self) -> float:
        return self.run.steps[0].seconds.prefill


@dataclass(frozen=True)
class Sample:
    """Holds the answers that every candidate is rated on, and the prices that they showed."""

    answers: Sequence[Answer]
    prices: Prices
    asked: Mapping[str, int]  # It holds each task's number of prompts, answered or not.

    def speedup(self, paces: Mapping[int, float], task: str | None = None) -> float:
        """Pools the price of a token in some answers into a speed-up, as the benchmark does.

        An answer also stands for the prompts of its task that there was no time for. The result
        is 0 if none of these answers belongs to `task`.
        """
        tasks = {i: self.answers[i].question.task for i in paces}
        answered = Counter(tasks.values())
        weights = {
            i: len(self.answers[i].run.tokens) * self.asked[name] / answered[name]
            for i, name in tasks.items()
            if task in (None, name)
        }
        passes = sum(weight * paces[i] for i, weight in weights.items())
        return sum(weights.values()) / passes if weights else 0.0


def pose(pair: LoadedPair, tasks: Sequence[Task], settings: Settings) -> list[Question]:
    """Orders the prompts so that the tasks take turns, and refuses one that is too long."""
    free = {"method": "auto", "gamma": "auto", "verifier": "coupled", "inspect": False}
    settings, questions = settings.model_copy(update=free), []
    for task in first_of_each(tasks, _MOST_PROMPTS)[:_MOST_PROMPTS]:
        with prefixed(f"Prompt {tasks.index(task) + 1} ({task.name}):"):
            request = Request(pair, task.prompt, settings)
        seeded = settings.model_copy(update={"seed": request.sampler.seed})
        text = _as_text(task, settings)
        question = Question(task.name, request.prompt, seeded, request.limit, text, request.notes)
        questions.append(question)
    return questions


def _as_text(task: Task, settings: Settings) -> str | None:
    if isinstance(task.prompt, str):
        return task.prompt
    first, *others = require_content(task.prompt)
    return first["content"] if settings.chat and first["role"] == "user" and not others else None


def write(
    pair: LoadedPair, questions: Sequence[Question], method: Method, time: Allowance, report: Report
) -> list[Answer]:
    """Writes as many answers as there is time for, and at least one."""

    def enough(tokens: int) -> bool:
        return tokens >= _FEWEST_TOKENS and own_time.left <= 0

    answers: list[Answer] = []
    shown = time.showing(report, "Answering the prompts", lambda: len(answers) / len(questions))
    practice = Request(pair, questions[0].prompt[-_WARM_UP_TOKENS:], questions[0].settings)
    side_by_side(practice, [method], lambda tokens: tokens >= _WARM_UP_TOKENS, shown)
    waiting = {question.task for question in questions}
    share = time.seconds / min(len(questions), _FEWEST_ANSWERS)
    for question in questions:
        if not answers or _fits(question, answers, question.task in waiting, time.left):
            own_time = Allowance(min(share, time.left / max(1, len(waiting))))
            runs = side_by_side(question.request(pair), [method], enough, shown)
            answers.append(Answer(question, runs[method]))
            waiting.discard(question.task)
    return answers


def _fits(question: Question, answers: Sequence[Answer], is_first: bool, seconds: float) -> bool:
    """A task's first prompt only has to be read in time. Others need time for half an answer."""
    read = sum(len(answer.question.prompt) for answer in answers)
    reading = sum(answer.reading_seconds for answer in answers) / read * len(question.prompt)
    writing = sum(step.seconds.decode for answer in answers for step in answer.run.steps)
    return reading + (0 if is_first else writing / len(answers) / 2) < seconds
