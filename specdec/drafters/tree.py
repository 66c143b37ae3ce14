"""Grows each draft where its chance is highest, from the draft model, lookup or both.

A step of the model reads all promising nodes at once, lookup's among them. So one step can rate and
extend a whole copied phrase.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ..core.progress import Progress
from ..core.tree import Tree
from ..core.verifiers import Ruling
from .candidates import Candidate, Candidates, Copier, as_tree
from .odds import CHILDREN, ModelOdds
from .planner import Planner, Scope
from .reader import MOST_READ, Reader

_RATED = 24  # of the draft's tokens at a node: the rest hardly weigh
_SLACK = 0.6  # a node is read if its likely child has this share of the last draft's chance


class TreeDrafter:
    def __init__(
        self, reader: Reader | None, scope: Scope, prompts: Sequence[Sequence[int]]
    ) -> None:
        self._reader = reader
        self._growers = [_Grower(scope, prompt) for prompt in prompts]

    def propose(self, rows: Mapping[int, Progress]) -> dict[int, Tree]:
        reader, growing = self._reader, {i: self._growers[i] for i in rows}
        for i, row in rows.items():
            reach, unread = (reader.reach(i, row), reader.unread(i, row)) if reader else (0, 0)
            growing[i].start(row, reach, unread)
        while reader and (growing := {i: g for i, g in growing.items() if g.wants_step()}):
            trees = {i: grower.to_read() for i, grower in growing.items()}
            for i, logits in reader.read(rows, trees).items():
                growing[i].expand(logits)
        return {i: self._growers[i].draft() for i in rows}

    def observe(self, rulings: Mapping[int, Ruling]) -> None:
        if self._reader:
            self._reader.settle(rulings)
        for i, ruling in rulings.items():
            self._growers[i].observe([choice.token for choice in ruling.choices])


class _Grower:
    """One text's drafts, round after round."""

    def __init__(self, scope: Scope, prompt: Sequence[int]) -> None:
        self._scope = scope
        self._planner = Planner(scope)
        self._odds = ModelOdds()
        self._copier = Copier(prompt) if scope.copies else None
        self._size = self._steps = self._unread = 0  # of the round

    def start(self, row: Progress, reach: int, unread: int) -> None:
        if row.last_round:
            self._planner.observe(row.last_round, self._size, self._steps, self._unread)
        if self._copier:
            self._copier.follow(row.tokens)
        self._row, self._reach, self._unread = row, min(reach, self._scope.depth), unread
        self._all = Candidates(self._copier, min(self._scope.depth, row.remaining - 1))
        self._drafts = self._all.likeliest(self._scope.nodes)
        self._read: list[Candidate] = []  # from the root on
        self._steps = self._size = 0

    def wants_step(self) -> bool:
        """If so, the nodes that it should read join `_read`."""
        unread = [
            node
            for node in (self._all.root, *self._drafts)
            if node.guesses is None and len(node.branch) < self._reach
        ][: MOST_READ - len(self._read) if self._scope.branches else 1]
        if not unread or self._steps >= self._scope.depth:
            return False
        chosen = self._worth_reading(unread)
        if not chosen and not self._steps and self._planner.takes_trial(self._unread):
            chosen = unread[:1]
        self._read += chosen
        return bool(chosen)

    def to_read(self) -> Tree:
        return as_tree(self._row.tokens[-1], self._read[1:])

    def expand(self, logits: Sequence[np.ndarray]) -> None:
        sampler = self._row.sampler
        for node, own in zip(self._read[-len(logits) :], logits, strict=True):
            best = sampler.guesses(own, [*self._row.tokens, *node.branch], _RATED)
            guesses = self._odds.rate(*best, *self._all.copy_after(node))
            self._all.expand(node, guesses, CHILDREN if self._scope.branches else 1)
        self._drafts = self._all.likeliest(self._scope.nodes)
        self._steps += 1

    def draft(self) -> Tree:
        _, self._size = self._planner.best([node.chance for node in self._drafts])
        return as_tree(self._row.tokens[-1], self._drafts[: self._size])

    def observe(self, tokens: list[int]) -> None:
        guesses = {node.branch: node.guesses for node in self._read}
        for depth, token in enumerate(tokens):
            if (after := guesses.get(tuple(tokens[:depth]))) is not None:
                self._odds.observe(after, token)

    def _worth_reading(self, unread: list[Candidate]) -> list[Candidate]:
        """Imagine the children that one step, or several, would find, and see if they would pay."""
        first, second = self._odds.expected()
        chances = [node.chance for node in self._drafts]
        now, _ = self._planner.best(chances)
        ranks = (first, second) if self._scope.branches else (first,)
        for steps in range(1, self._reach - self._steps + 1):
            found = [
                node.chance * first ** (steps - 1) * odds
                for node in unread
                if len(node.branch) + steps <= self._reach
                for odds in ranks
            ]
            if not self._planner.could_repay_step(sum(found)):
                break
            chances = sorted(chances + found, reverse=True)
            worth, size = self._planner.best(chances, steps)
            if worth > now:
                least = _SLACK * chances[size - 1] / first
                return unread[:1] + [
                    node
                    for node in unread[1:]
                    if node.chance >= least and self._planner.could_repay_row(node.chance * first)
                ]
        return []
