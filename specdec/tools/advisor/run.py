"""Runs the advisor: it answers the prompts once, and then rates each candidate on the answers."""

import gc
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...errors import SpecdecError
from ...events import Report
from ...loading.loaded_pair import LoadedPair
from ...loading.pairs import Catalogue, Pair
from ...settings import Settings
from ..prompt_files import Task
from . import answers, serving
from .answers import Answer, Sample
from .findings import Findings
from .prices import Prices
from .rating import LOOKUP, Rater, Rating, fastest
from .suggestions import suggest
from .timing import Allowance

FORMAT_VERSION = 1
SECONDS = 130.0
# The answers get a share of that time. Each candidate gets one for replays and one for real runs.
_ANSWERING, _FOR_A_MODEL, _FOR_LOOKUP = 0.67, (0.14, 0.09), (0.05, 0.05)


def advise(
    models: Pair,
    drafts: Sequence[str],
    tasks: Sequence[Task],
    settings: Settings,
    report: Report,
    loaded: LoadedPair | None = None,
    *,
    seconds: float | None = None,
    catalogue: Catalogue | None = None,
) -> dict[str, Any]:
    """Returns the advice as JSON data. The settings' method and gamma are ignored.

    `loaded` is `models` in memory. `seconds` bounds the measuring with one draft model, and each
    further one adds a share. Suggestions come from `catalogue`, or else the shipped pairs.
    """
    if not tasks:
        raise SpecdecError("There are no prompts. Give at least one.")
    named = drafts or ([models.draft] if models.draft else [])
    suggested = {} if named else suggest(models.target, catalogue or Catalogue.read(), report)
    candidates = {name: None for name in named if name != LOOKUP}
    loaded = loaded or models.changed({"draft": None}).load(report)
    advisor = _Advisor(models, loaded, tasks, settings, seconds or SECONDS, report)
    ratings = [
        Rating(name, obstacle) if obstacle else advisor.rate_draft(name)
        for name, obstacle in (candidates or suggested).items()
    ]
    if candidates and LOOKUP not in named and all(rating.problem for rating in ratings):
        raise SpecdecError(" ".join(str(rating.problem) for rating in ratings))
    ratings.append(advisor.rate(LOOKUP, replace(loaded, draft=None)))
    result = advisor.result(ratings) | {"suggested": list(suggested)}
    if suggested:
        result["notes"].append("No draft was named, so these are suggestions from the pairs file.")
    elif not named:
        result["notes"].append(
            "The pairs file has no draft for this target. Name a smaller model of its family."
        )
    return result


class _Advisor:
    def __init__(
        self,
        models: Pair,
        loaded: LoadedPair,
        tasks: Sequence[Task],
        settings: Settings,
        seconds: float,
        report: Report,
    ) -> None:
        self._models, self._loaded, self._settings = models, loaded, settings
        self._seconds, self._report = seconds, report
        self._questions = answers.pose(loaded, tasks, settings)
        self._asked = Counter(task.name for task in tasks)
        first = self._questions[0].request(loaded, verifier=settings.verifier)
        self._fixes_text = first.fixes_text
        self._costs = loaded.costs(report)
        self._sample: Sample | None = None
        self._described = replace(loaded, draft=None).describe()

    def rate_draft(self, name: str) -> Rating:
        try:
            if self._loaded.draft and name == self._models.draft:
                return self.rate(name, self._loaded)
            if self._sample:
                gc.collect()  # Hooks may hold the last draft's weights in a cycle.
            return self.rate(name, self._loaded.with_draft(name, self._models, self._report))
        except SpecdecError as error:
            self._report(f"Leaving out {name}", None)  # If the work was cancelled, this raises too.
            return Rating(name, str(error))

    def rate(self, name: str, pair: LoadedPair) -> Rating:
        """The first candidate that works also writes the answers."""
        pair.costs(self._report)
        writes = self._sample is None
        self._sample = self._sample or self._write(pair)
        rater = Rater(name, pair, self._sample)
        if writes and self._fixes_text:
            rater.credit_with_the_answers()
        replaying, running = _FOR_A_MODEL if pair.draft else _FOR_LOOKUP
        # A later candidate gets twice the time, because it has gamma auto to replay too.
        time = Allowance(replaying * self._seconds * (1 if writes else 2))
        rater.predict(self._fixes_text and not writes, time, self._report)
        rater.measure(self._settings.verifier, Allowance(running * self._seconds), self._report)
        if pair.draft:
            self._described.append(f"Draft {pair.draft.plan}")
        return rater.rating

    def result(self, ratings: Sequence[Rating]) -> dict[str, Any]:
        assert self._sample is not None
        findings, written = Findings(ratings, self._sample), self._sample.answers
        setup = serving.Setup(self._models, self._settings, self._loaded, self._questions)
        answered = dict.fromkeys(answer.question.task for answer in written)
        advice = {
            "version": FORMAT_VERSION,
            "target": self._models.target,
            "models": self._described,
            "pays": findings.ranked()[0].pays,
            "verdict": " ".join(findings.verdict()),
            "best": findings.best(),
            "best_fixed": findings.ranked(fixed=True)[0]._asdict(),
            "typical_prompt": findings.typical_prompt(),
            "tasks": {task: findings.best(task) for task in answered if findings.ranked(task)},
            "ranking": findings.ranking(),
            "serving": serving.texts(setup, findings),
            "used": {
                "prompts": len(written),
                "of_prompts": self._asked.total(),
                "tokens": sum(len(answer.run.tokens) for answer in written),
            },
        }
        return advice | {"notes": list(self._notes(advice, ratings, written))}

    def _write(self, pair: LoadedPair) -> Sample:
        time = Allowance(_ANSWERING * self._seconds)
        written = answers.write(pair, self._questions, fastest(pair), time, self._report)
        return Sample(written, Prices.of(self._costs, [a.run for a in written]), self._asked)

    def _notes(
        self, advice: dict[str, Any], ratings: Sequence[Rating], written: Sequence[Answer]
    ) -> Iterator[str]:
        yield (
            "Predictions are for specdec on this machine, one text at a time, without the time of "
            "reading the prompt. Other engines, other hardware and batches have other costs."
        )
        used, cut = advice["used"], sum(not a.run.steps[-1].finish_reason for a in written)
        yield (
            f"They rest on {used['tokens']:,} tokens, in answer to {used['prompts']:,} of "
            f"{used['of_prompts']:,} prompts{f'; time cut {cut} of those short' if cut else ''}. "
            "A task's own figure rests on fewer, and is rougher."
        )
        if missed := [task for task in self._asked if task not in advice["tasks"]]:
            more = f" and {len(missed) - 10:,} more" if len(missed) > 10 else ""
            yield f"There was no time for these tasks: {', '.join(missed[:10])}{more}."
        yield from dict.fromkeys(note for question in self._questions for note in question.notes)
        yield from (f"{r.draft}: {r.stopped}" for r in ratings if r.stopped)
        if not self._fixes_text:
            yield (
                "Acceptance was counted with the coupled verifier. The p/q test keeps at least as "
                "many drafts on average, so chains may do a little better than predicted."
            )
