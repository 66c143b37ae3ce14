"""Rates one candidate, which is a draft model or lookup, by replays and by some real runs."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ...drafters.draft_model import STOPPED
from ...events import Report, Stats, Step
from ...loading.loaded_pair import LoadedPair
from ...methods import AUTO, Method
from ...settings import MAX_GAMMA
from .answers import Sample
from .prices import Hits, chain_pace, hits_of
from .replay import Replayer
from .timing import Allowance, side_by_side

LOOKUP = "lookup"
# A longer chain would leave fewer tokens unguessed, but its replay would take longer.
_REPLAYED_CHAIN = Method.of("chain", 4)
_LOOKUPS = [Method.of(LOOKUP, gamma) for gamma in (1, 2, 3, 4, 5, 6, 7, 8, 12, 16)]
_HEAD_GAMMAS = 2, 4, 8, 16  # A head guesses worse the deeper it drafts, so each is replayed.
_OPENING = 40  # A real run writes this many tokens of an answer.

Paces = dict[Method, dict[int, float]]  # It holds the price of a token, by the answer's index.


@dataclass
class Rating:
    draft: str
    problem: str | None = None
    alpha: float | None = None
    guessed: bool = False
    stopped: str | None = None  # It holds the note if drafting stopped in some answer.
    step_cost: float | None = None
    tokenizers: str | None = None
    translated: bool = False
    head: str | None = None  # It holds the kind of a trained head.
    same_size: bool = True  # It is true if its vocabulary has the size of the target's.
    memory: dict[str, int] | None = None
    paces: Paces = field(default_factory=lambda: defaultdict(dict))
    measured: dict[Method, float] = field(default_factory=dict)  # These are speed-ups.


def fastest(pair: LoadedPair) -> Method:
    return AUTO if pair.draft else Method.of(LOOKUP)


class Rater:
    """Fills in a Rating. That holds nothing of the pair, so the draft model can then be freed."""

    def __init__(self, name: str, pair: LoadedPair, sample: Sample) -> None:
        self._pair, self._sample, self._prices = pair, sample, sample.prices
        self._openings: Paces = defaultdict(dict)
        tokens = max(len(a.question.prompt) + a.question.limit for a in sample.answers)
        memory = {"weight_bytes": 0, "cache_bytes": 0, "cache_tokens": tokens}
        self.rating = rating = Rating(name, memory=memory)
        if draft := pair.draft:
            own = pair.footprints(tokens)[-1]
            memory |= {"weight_bytes": own.weight_bytes, "cache_bytes": own.cache_bytes}
            rating.tokenizers = draft.vocabulary.finding
            rating.translated = draft.vocabulary.translated
            rating.same_size = draft.model.vocab_size == pair.target.vocab_size
        rating.head = pair.head.head.spec.kind if pair.head else None

    def credit_with_the_answers(self) -> None:
        """This candidate wrote them at gamma auto, so that needs no replay and no other run."""
        method, runs = fastest(self._pair), [answer.run for answer in self._sample.answers]
        for index, run in enumerate(runs):
            prices = replace(self._prices, plain_seconds=run.plain_seconds)
            self.rating.paces[method][index] = prices.pace(run.steps, len(run.tokens))
        self.rating.measured[method] = self._sample.speedup(dict(enumerate(r.pace for r in runs)))

    def predict(self, with_auto: bool, time: Allowance, report: Report) -> None:
        methods = self._fixed_methods()
        typical = max((m.gamma for m in methods if int(m.gamma) <= 4), key=int)
        methods = [*methods, fastest(self._pair)] if with_auto else methods
        replays = list(self._replays(methods, time, report))
        usual = [step for _, method, steps in replays if method.gamma == typical for step in steps]
        stats, notes = Stats.of(usual), (note for step in usual for note in step.notes)
        self.rating.alpha, self.rating.guessed = stats.alpha, stats.drafted > 0
        self.rating.stopped = next((note for note in notes if note.startswith(STOPPED)), None)
        self.rating.step_cost = step_cost = self._prices.draft_step(usual)
        for index, method, steps in replays:
            length = len(self._sample.answers[index].run.tokens)
            for paces, tokens in ((self.rating.paces, length), (self._openings, _OPENING)):
                if method == _REPLAYED_CHAIN and not self._pair.head:
                    hits = hits_of(steps)[: min(tokens, length)]
                    self._price_chains(paces, index, hits, step_cost)
                else:
                    paces[method][index] = self._prices.pace(steps, tokens)

    def measure(self, verifier: str, time: Allowance, report: Report) -> None:
        """Times the best fixed gamma and a few others, on the opening of a typical answer."""
        overall = {m: self._sample.speedup(self.rating.paces[m]) for m in self._openings}
        best = max((m for m in overall if m.gamma != "auto"), key=overall.__getitem__)
        others = [Method.of(best.name, 2), Method.of(best.name, 8)] if self._pair.draft else []
        others = [method for method in others if method in overall]
        methods = [*dict.fromkeys([best, *others, *(m for m in overall if m.gamma == "auto")])]

        def oddness(index: int) -> tuple[bool, float]:
            short = len(self._sample.answers[index].run.tokens) < _OPENING
            ratios = (self._openings[m][index] * overall[m] for m in methods)
            return short, sum(abs(math.log(ratio)) for ratio in ratios)

        answers = self._sample.answers
        quick = [i for i in self._openings[best] if answers[i].reading_seconds < time.seconds / 3]
        if not quick:
            return
        request = answers[min(quick, key=oddness)].question.request(self._pair, verifier=verifier)
        shown = time.showing(report, f"Timing real runs with {self.rating.draft}", lambda: 0)
        runs = side_by_side(request, methods, lambda n: n >= _OPENING or time.left <= 0, shown)
        self.rating.measured |= {method: 1 / run.pace for method, run in runs.items()}

    def _fixed_methods(self) -> list[Method]:
        if head := self._pair.head:
            deepest = head.head.spec.block or 8
            return [*dict.fromkeys(Method.of("chain", min(g, deepest)) for g in _HEAD_GAMMAS)]
        return [_REPLAYED_CHAIN] if self._pair.draft else _LOOKUPS

    def _price_chains(self, paces: Paces, index: int, hits: Hits, step: float) -> None:
        limit = self._sample.answers[index].question.limit
        for gamma in range(1, MAX_GAMMA + 1):
            pace = chain_pace(hits, limit, gamma, step, self._prices)
            paces[Method.of("chain", gamma)][index] = pace

    def _replays(
        self, methods: Sequence[Method], time: Allowance, report: Report
    ) -> Iterator[tuple[int, Method, list[Step]]]:
        """If time is short, the answers are cut rather than left out, so that each task counts."""
        answers, done = self._sample.answers, 0
        # Lookup needs no text, and most of its replay would go into writing it.
        pair = self._pair if self._pair.draft else replace(self._pair, tokenizer=None)
        activity, count = f"Replaying them with {self.rating.draft}", len(answers) * len(methods)
        shown = time.showing(report, activity, lambda: done / count)
        lengths = [len(answer.run.tokens) + len(answer.question.prompt) / 4 for answer in answers]
        for index, answer in enumerate(answers):
            if index and time.left <= 0:
                return
            # An answer may take twice its share, because most replays need far less than theirs.
            share = min(1, 2 * lengths[index] / sum(lengths[index:]))
            seconds = time.left * share / len(methods)
            replayer = Replayer(pair, answer, self._prices, shown)
            for method in methods:
                yield index, method, replayer.replay(method, Allowance(seconds))
                done += 1
