"""Runs a real drafter against a known answer, with a script in the target's place."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ...backends.model import Model
from ...core.interfaces import Features, Runner
from ...core.stopwatch import Stopwatch
from ...core.tree import Tree
from ...engine.caches import Caches
from ...engine.session import Session
from ...events import Report, Step
from ...loading.loaded_pair import LoadedPair
from ...methods import Method
from .answers import Answer
from .prices import Prices
from .states import States
from .timing import Allowance, until


class Replayer:
    """Replays one answer with any methods. A head reads the prompt here, once for them all."""

    def __init__(self, pair: LoadedPair, answer: Answer, prices: Prices, report: Report) -> None:
        pair.costs(report)  # The real target is timed first, and the scripted pair keeps its costs.
        self._tokens, self._report, states = len(answer.run.tokens), report, None
        if pair.head:
            root = len(answer.question.prompt) - 1
            states = States(pair.target, pair.head.head.spec.taps, answer.text, root)
        script = _Script(pair.target, answer.text, prices, states)
        self._request = answer.question.request(replace(pair, target=cast(Model, script)), stop=())
        self._caches = Caches() if pair.head else None
        if self._caches:
            self._session(Method.of("chain", 1))

    def replay(self, method: Method, time: Allowance) -> list[Step]:
        """Returns the rounds that the method would take, until time is up but at least one."""
        rounds, steps = self._session(method).steps(), []
        for step in until(lambda written: written >= self._tokens or time.left <= 0, rounds):
            self._report("Replaying", None)
            steps.append(step)
        return steps

    def _session(self, method: Method) -> Session:
        return Session([self._request], method, self._report, caches=self._caches)


class _Script(Runner):
    """Stands for the target and for its one Runner, and is sure of each next token of one text."""

    def __init__(
        self, target: Model, text: Sequence[int], prices: Prices, states: States | None
    ) -> None:
        self._target, self._text, self._prices = target, text, prices
        self._read, self._stopwatch = 0, _ChargedStopwatch()  # Its cache is a count of tokens.
        self._states, self._handed = states, 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)

    def runner(self, _places: int, _capacity: int) -> Runner:
        return self

    def prefill(self, prompts: Mapping[int, Sequence[int]]) -> None:
        self._advance(len(prompts[0]))

    def extend(self, trees: Mapping[int, Tree]) -> dict[int, np.ndarray]:
        """A node that leaves the text gets the logits of its depth, which no verifier reads."""
        tree, text, prices = trees[0], self._text, self._prices
        logits = np.full((len(tree), self._target.vocab_size), -np.inf, np.float32)
        for node in range(len(tree)):
            logits[node, text[min(self._read + len(tree.lineage(node)), len(text) - 1)]] = 0
        self._stopwatch.charge = prices.target_pass(len(tree) - 1) * prices.plain_seconds
        return {0: logits}

    def commit(self, paths: Mapping[int, Sequence[int]]) -> None:
        self._advance(len(paths[0]))

    def clear(self, place: int) -> None:
        self.rewind(place, 0)

    def rewind(self, place: int, length: int) -> int:
        self._read, self._handed = min(self._read, length), min(self._handed, length)
        return self._read

    def tap(self, taps: Sequence[int]) -> None:
        """The states that it was given have the head's taps."""

    def features(self, place: int) -> Features:
        assert self._states is not None
        start, self._handed = self._handed, self._read
        return Features(start, self._states.between(start, self._read))

    def fork(self) -> Runner:
        raise NotImplementedError("A replay has one lane.")

    def stopwatch(self) -> Stopwatch:
        self._stopwatch = _ChargedStopwatch()
        return self._stopwatch

    def _advance(self, tokens: int) -> None:
        self._read += tokens
        if self._states:  # If the real target read later, its time would count as drafting.
            self._states.reach(self._read)


class _ChargedStopwatch(Stopwatch):
    """Gives a scripted pass the time of a real one, because the planner learns from the laps."""

    charge = 0.0

    def stop(self) -> list[float]:
        draft, _, verify = super().stop()
        return [draft, self.charge, verify]
