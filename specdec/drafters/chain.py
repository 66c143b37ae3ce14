"""Drafts a chain of a fixed length with a small model, as in the papers."""

from collections.abc import Mapping

from ..core.interfaces import Drafter
from ..core.sampling import probabilities
from ..core.sequence import TokenSequence
from ..core.shape import TreeShape
from ..core.tree import Tree
from ..core.verifiers import Verdict
from . import tree
from .context import DraftContext
from .shaped import ShapedDrafter


def build(context: DraftContext) -> Drafter:
    if context.budget.timed:  # A chain whose length the planner picks is a tree without branches.
        return tree.build(context)
    if drawer := context.tree_drawer():
        shapes = [TreeShape.chain(depth + 1) for depth in range(context.budget.depth)]
        return ShapedDrafter(context, drawer, shapes)
    return ChainDrafter(context)


class ChainDrafter(Drafter):
    def __init__(self, context: DraftContext) -> None:
        assert context.model is not None
        self._model, self._gamma, self._noise = context.model, context.budget.depth, context.noise

    def propose(self, sequences: Mapping[int, TokenSequence]) -> dict[int, Tree]:
        reaches = {
            place: self._model.reach(place, s, self._gamma) for place, s in sequences.items()
        }
        chains = {place: sequence.root for place, sequence in sequences.items()}
        for depth in range(max(reaches.values())):
            growing = {place: chain for place, chain in chains.items() if depth < reaches[place]}
            for place, (logits,) in self._model.read(sequences, growing).items():
                sampler = sequences[place].sampler
                context = sequences[place].tokens + chains[place].branch(depth)
                scores = sampler.scores(logits, context)
                token = sampler.choose(scores, len(context), self._noise).token
                q = probabilities(scores) if sampler.needs_q(self._noise) else None
                chains[place] = chains[place].grow(depth, token, "model", q)
        return chains

    def observe(self, verdicts: Mapping[int, Verdict]) -> None:
        self._model.settle(verdicts)
