"""Grows each draft where its chance is highest, from the draft model, lookup or both.

A step of the model reads all promising nodes at once, lookup's among them. So one step can rate and
extend a whole copied phrase. The sequences of a batch compete for the rows of one pass.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..core.interfaces import Drafter
from ..core.sequence import TokenSequence
from ..core.tree import Tree
from ..core.verifiers import Verdict
from .acceptance import CHILDREN, ModelAcceptance
from .candidates import Candidate, Candidates, as_tree
from .context import DraftContext
from .draft_model import MAX_GUESSES, DraftModel
from .lookup import Lookup
from .planner.planner import DraftBudget, Planner
from .shaped import PlannedDrafter

_RATED = 24  # Only this many of the draft's best tokens are rated, since the rest hardly count.
_SLACK = 0.6  # A node is read if its child would have this share of the weakest draft's chance.


def build(context: DraftContext) -> Drafter:
    if drawer := context.tree_drawer():
        return PlannedDrafter(context, drawer)
    return TreeDrafter(context.model, context.budget)


class _Unread(NamedTuple):
    place: int
    node: Candidate


class TreeDrafter(Drafter):
    def __init__(self, model: DraftModel | None, budget: DraftBudget) -> None:
        self._model = model
        self._budget = budget
        self._planner = Planner(budget)
        # All sequences share what is learnt of the model.
        self._acceptance = ModelAcceptance(bool(model and model.is_confident))
        self._lookups: dict[int, Lookup] = {}
        self._growers: dict[int, _Grower] = {}  # by place, for this round

    def admit(self, place: int, prompt: Sequence[int]) -> None:
        if self._budget.method.lookup:
            self._lookups[place] = Lookup(prompt)

    def propose(self, sequences: Mapping[int, TokenSequence]) -> dict[int, Tree]:
        self._planner.start(sequences)
        growers = self._growers = {place: self._grower(place, s) for place, s in sequences.items()}
        steps = 0
        while self._model and (chosen := self._to_read(steps)):
            places = dict.fromkeys(place for place, _ in chosen)
            self._planner.spend(
                1, [growers[place].behind for place in places], self._unopened(places)
            )
            for place, node in chosen:
                growers[place].read.append(node)
            trees = {place: growers[place].to_read() for place in places}
            for place, logits in self._model.read(sequences, trees).items():
                growers[place].expand(logits, self._model.confidences(place), self._acceptance)
            steps += 1
        sizes = self._sizes()
        return {place: grower.draft(sizes[place]) for place, grower in growers.items()}

    def observe(self, verdicts: Mapping[int, Verdict]) -> None:
        if self._model:
            self._model.settle(verdicts)
        for place, verdict in verdicts.items():
            self._growers[place].observe(verdict, self._acceptance)

    def _grower(self, place: int, sequence: TokenSequence) -> "_Grower":
        model, nodes = self._model, min(self._budget.nodes, self._planner.room)
        reach = model.reach(place, sequence, self._budget.depth) if model else 0
        unread = model.unread(place, sequence) if model else 0
        return _Grower(self._budget, sequence, self._lookups.get(place), nodes, reach, unread)

    def _unopened(self, places: Iterable[int]) -> int:
        """Counts the sequences for which a step would be the round's first."""
        return sum(not self._growers[place].read for place in places)

    def _sizes(self) -> Counter[int]:
        """Shares out the drafts. Each sequence gets at least one, unless drafts are optional."""
        drafts = sorted(
            (bool(rank or self._budget.method.optional), -node.chance, place)
            for place, grower in self._growers.items()
            for rank, node in enumerate(grower.drafts)
        )
        sure = sum(not optional for optional, _, _ in drafts)
        _, size = self._planner.best([-chance for _, chance, _ in drafts], least=sure)
        self._planner.take(size)
        return Counter(place for _, _, place in drafts[:size])

    def _to_read(self, steps: int) -> list[_Unread]:
        """Returns the nodes that the model should read next. An empty list ends the drafting."""
        growers = self._growers
        unread = [_Unread(place, node) for place in growers for node in growers[place].unread()]
        if not unread or steps >= self._budget.depth:
            return []
        unread.sort(key=lambda each: -each.node.chance)
        roots = [] if steps else [each for each in unread if not each.node.branch]
        chosen = self._worth_reading(unread, steps)
        if not self._budget.method.optional:
            return list(dict.fromkeys(roots + chosen))
        if roots and not chosen:
            nearest = min(roots, key=lambda each: growers[each.place].behind)
            own = growers[nearest.place]
            return [nearest] if self._planner.takes_trial(own.behind, own.remaining) else []
        return chosen

    def _worth_reading(self, unread: list[_Unread], taken: int) -> list[_Unread]:
        """Returns nodes to read, if the children that further steps should find would pay."""
        planner, growers = self._planner, self._growers
        first, second = self._acceptance.expected()
        fees = {p: planner.catch_up_price(g.behind, g.remaining) for p, g in growers.items()}
        unread = [each for each in unread if fees[each.place] < first]
        chances = sorted((node.chance for g in growers.values() for node in g.drafts), reverse=True)
        now, _ = planner.best(chances)
        ranks = (first, second) if self._budget.method.branches else (first,)
        for steps in range(1, max(grower.reach for grower in growers.values()) - taken + 1):
            found = [
                node.chance * first ** (steps - 1) * acceptance
                for place, node in unread
                if len(node.branch) + steps <= growers[place].reach
                for acceptance in ranks
            ]
            if sum(found) <= planner.step_price:
                break
            chances = sorted(chances + found, reverse=True)
            worth, size = planner.best(chances, steps)
            least = _SLACK * chances[size - 1] / first
            likely = [each for each in unread[1:] if each.node.chance >= least]
            chosen = unread[:1] + [e for e in likely if e.node.chance * first > planner.row_price]
            places = {place for place, _ in chosen}
            others = planner.batching_price(len(places)) * steps
            others += planner.opening_price * self._unopened(places)
            if worth - others - sum(fees[place] for place in places) > now:
                return chosen
        return []


class _Grower:
    """Grows one sequence's draft during one round."""

    def __init__(
        self,
        budget: DraftBudget,
        sequence: TokenSequence,
        lookup: Lookup | None,
        nodes: int,  # the most drafts that it may get
        reach: int,
        unread: int,
    ) -> None:
        if lookup:
            lookup.follow(sequence.tokens)
        self._budget, self._sequence, self._nodes = budget, sequence, nodes
        self._all = Candidates(lookup, min(budget.depth, sequence.remaining - 1))
        self.reach, self.remaining = reach, sequence.remaining
        self.behind = max(0, unread - 1)  # tokens before the root that the model has yet to read
        self.drafts = self._all.likeliest(nodes)
        self.read: list[Candidate] = []  # from the root on

    def unread(self) -> list[Candidate]:
        """Returns the nodes that a step could read, likeliest first."""
        nodes = (self._all.root, *self.drafts) if self._nodes else ()
        unread = [node for node in nodes if node.guesses is None and len(node.branch) < self.reach]
        return unread[: MAX_GUESSES - len(self.read) if self._budget.method.branches else 1]

    def to_read(self) -> Tree:
        return as_tree(self._sequence.tokens[-1], self.read[1:])

    def expand(
        self,
        logits: Sequence[np.ndarray],
        confidences: Sequence[float],
        acceptance: ModelAcceptance,
    ) -> None:
        sampler = self._sequence.sampler
        for at, own in enumerate(logits, len(self.read) - len(logits)):
            node, confidence = self.read[at], confidences[at] if confidences else None
            best = sampler.guesses(own, [*self._sequence.tokens, *node.branch], _RATED)
            guesses = acceptance.rate(*best, *self._all.copy_after(node), confidence)
            self._all.expand(node, guesses, CHILDREN if self._budget.method.branches else 1)
        self.drafts, self.behind = self._all.likeliest(self._nodes), 0

    def draft(self, size: int) -> Tree:
        return as_tree(self._sequence.tokens[-1], self.drafts[:size])

    def observe(self, verdict: Verdict, acceptance: ModelAcceptance) -> None:
        tokens = [choice.token for choice in verdict.choices]
        guesses = {node.branch: node.guesses for node in self.read}
        for depth, token in enumerate(tokens):
            if (after := guesses.get(tuple(tokens[:depth]))) is not None:
                acceptance.observe(after, token)
