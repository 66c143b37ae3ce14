"""Turns the ratings into the ranking, each task's best choice and the verdict in words."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...methods import AUTO, Method
from .answers import Sample
from .rating import LOOKUP, Rating

_WORTHWHILE = 1.05  # A smaller gain is within the noise of the timings.
_DEAR_STEP, _DEAR_DRAFT, _POOR_ALPHA = 0.3, 0.25, 0.5  # The first two are in plain passes.


class Recommendation(NamedTuple):
    draft: str
    method: str
    gamma: int | str
    predicted_speedup: float

    @property
    def pays(self) -> bool:
        return self.predicted_speedup >= _WORTHWHILE

    def __str__(self) -> str:
        how = f"method {self.method} and gamma {self.gamma}"
        if self.draft == LOOKUP:
            return f"lookup, with gamma {self.gamma} and no draft model"
        return f"{self.draft}, with {'method auto' if self.method == 'auto' else how}"


class Findings:
    def __init__(self, ratings: Sequence[Rating], sample: Sample) -> None:
        self.ratings, self._sample = {rating.draft: rating for rating in ratings}, sample

    def ranked(self, task: str | None = None, fixed: bool = False) -> list[Recommendation]:
        """Returns each candidate at its best, or at its best fixed gamma, fastest first."""
        found = (self._best_of(rating, task, fixed) for rating in self.ratings.values())
        return sorted(filter(None, found), key=lambda best: -best.predicted_speedup)

    def best(self, task: str | None = None) -> dict[str, Any]:
        first = self.ranked(task)[0]
        plain = {"draft": None, "method": "baseline", "gamma": "auto", "predicted_speedup": 1.0}
        return first._asdict() if first.pays else plain

    def typical_prompt(self) -> str | None:
        """Returns the prompt whose own speed-up is nearest to the best choice's."""
        first, answers = self.ranked()[0], self._sample.answers
        by_method = self.ratings[first.draft].paces.items()
        paces = next(p for m, p in by_method if (m.name, m.gamma) == (first.method, first.gamma))
        gaps = [
            (abs(math.log(pace * first.predicted_speedup)), text)
            for index, pace in paces.items()
            if (text := answers[index].question.text)
        ]
        return min(gaps)[1] if gaps else None

    def ranking(self) -> list[dict[str, Any]]:
        """The candidates that could not be tried come last."""
        fixed = {best.draft: best._asdict() for best in self.ranked(fixed=True)}
        rows = {best.draft: best._asdict() for best in self.ranked()}
        for name in self.ratings:
            rows.setdefault(name, dict.fromkeys(Recommendation._fields) | {"draft": name})
        return [
            row | {"best_fixed": fixed.get(name)} | self._figures(self.ratings[name])
            for name, row in rows.items()
        ]

    def verdict(self) -> Iterator[str]:
        """Yields the sentences of the verdict."""
        first, fixed = self.ranked()[0], self.ranked(fixed=True)[0]
        speedup = f"{first.predicted_speedup:.2f}×"
        models = [self.ratings[best.draft] for best in self.ranked() if best.draft != LOOKUP]
        if not first.pays:
            yield f"Speculation will not pay here: the best is {speedup}, so decode plainly."
            yield from map(self._why_not, [*models[:1], self.ratings[LOOKUP]])
        else:
            yield f"Speculation pays: expect {speedup} from {first}."
            if first.draft == LOOKUP:
                yield from map(self._why_not, models[:1])
            else:
                yield (
                    f"The target keeps {models[0].alpha:.0%} of its guesses, and each costs "
                    f"{models[0].step_cost:.2f} of a plain pass."
                )
            if first.gamma == "auto":
                yield f"The best fixed gamma gives {fixed.predicted_speedup:.2f}×: {fixed}."
        if untried := [name for name, rating in self.ratings.items() if rating.problem]:
            yield f"Not tried: {', '.join(untried)}."

    def _why_not(self, rating: Rating) -> str:
        name = "Lookup" if rating.draft == LOOKUP else f"The draft {rating.draft}"
        if not rating.guessed:
            return f"{name} made no guess. {rating.stopped or ''}".rstrip()
        alpha, step, prices = rating.alpha or 0.0, rating.step_cost or 0.0, self._sample.prices
        extra = prices.target_pass(1) / prices.target_pass(0) - 1
        faults = {
            f"the target keeps only {alpha:.0%} of its guesses": alpha < _POOR_ALPHA,
            f"each guess costs {step:.2f} of a plain pass to make": step > _DEAR_STEP,
            f"checking one guess makes a pass {extra:.0%} dearer": extra > _DEAR_DRAFT,
        }
        why = ", and ".join(fault for fault, applies in faults.items() if applies)
        why = why or f"with {alpha:.0%} of its guesses kept, it saves too few passes"
        return f"{name} falls short: {why}."

    def _best_of(self, rating: Rating, task: str | None, fixed: bool) -> Recommendation | None:
        speedups = self._speedups(rating, task)
        if fixed:
            speedups = {method: s for method, s in speedups.items() if method.gamma != "auto"}
        # Auto also looks up. If that is all its gain, the draft model is not worth its memory.
        lookup = max([1.0, *self._speedups(self.ratings[LOOKUP], task).values()])
        if AUTO in speedups and len(speedups) > 1 and speedups[AUTO] < _WORTHWHILE * lookup:
            del speedups[AUTO]
        if not speedups:
            return None
        method = max(speedups, key=speedups.__getitem__)
        return Recommendation(rating.draft, method.name, method.gamma, speedups[method])

    def _speedups(self, rating: Rating, task: str | None = None) -> dict[Method, float]:
        found = {m: self._sample.speedup(paces, task) for m, paces in rating.paces.items()}
        return {method: speedup for method, speedup in found.items() if speedup}

    def _figures(self, rating: Rating) -> dict[str, Any]:
        predicted = self._speedups(rating)
        curves = [
            {
                "method": name,
                "predicted": _points(predicted, name),
                "measured": _points(rating.measured, name),
            }
            for name in sorted({method.name for method in predicted}, reverse=True)
        ]
        names = "alpha", "step_cost", "tokenizers", "problem", "memory"
        return {name: getattr(rating, name) for name in names} | {"curves": curves}


def _points(speedups: dict[Method, float], name: str) -> list[dict[str, Any]]:
    """Returns one method's points in the order of their gammas, with auto last."""
    own = [{"gamma": m.gamma, "speedup": s} for m, s in speedups.items() if m.name == name]
    return sorted(own, key=lambda point: (point["gamma"] == "auto", point["gamma"]))
