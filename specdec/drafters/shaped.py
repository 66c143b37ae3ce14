"""Drafts on a back end that draws a whole tree at once, in a shape that is chosen beforehand."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..core.interfaces import Drafter, TreeDrawer
from ..core.sampling import Logits
from ..core.sequence import TokenSequence
from ..core.shape import TreeShape
from ..core.tree import Tree
from ..core.verifiers import Verdict
from .acceptance import RankAcceptance
from .candidates import Candidates
from .context import DraftContext
from .draft_model import Guessed, MappedDraftModel
from .lookup import Lookup
from .planner.planner import Planner

_RUN = 16  # Catching up always reads this many tokens, so that only one size needs warming up.


class Pick(NamedTuple):
    shape: TreeShape | None  # what the model should draw
    copied: Sequence[int] = ()  # a branch of lookup's tokens to go beside it


class ShapedDrafter(Drafter):
    """Draws the deepest shape that fits. The entry of `shapes` at index n is n + 1 drafts deep."""

    def __init__(self, context: DraftContext, drawer: TreeDrawer, shapes: list[TreeShape]) -> None:
        assert isinstance(context.model, MappedDraftModel)
        self._model, self._drawer, self._shapes = context.model, drawer, shapes
        self._round: dict[int, tuple[int, Logits]] = {}  # by place: the sequence's length, logits
        for place in range(context.budget.places):
            self._catch_up(place, [])
        drawer.warm_up(shapes[: context.limit - 1], context.sampler, context.noise)

    def propose(self, sequences: Mapping[int, TokenSequence]) -> dict[int, Tree]:
        trees, self._round = {}, {}
        for place, (shape, copied) in self._picks(sequences).items():
            tree = self._draw(place, sequences[place], shape) if shape else sequences[place].root
            for depth, token in enumerate(copied):
                tree = tree.grow(len(tree) - 1 if depth else 0, token, "lookup")
            trees[place] = tree
        return trees

    def observe(self, verdicts: Mapping[int, Verdict]) -> None:
        # The drawn tokens may have stayed on the device, so they are taken from the verdict.
        for place, (length, logits) in self._round.items():
            tree = verdicts[place].tree
            read = Tree(tree.tokens[: len(logits)], tree.parents[: len(logits)])
            self._model.keep(place, Guessed(length, read, logits), verdicts[place])

    def _picks(self, sequences: Mapping[int, TokenSequence]) -> dict[int, Pick]:
        within = {p: self._shapes[: self._model.reach(p, s)] for p, s in sequences.items()}
        return {place: Pick(shapes[-1] if shapes else None) for place, shapes in within.items()}

    def _draw(self, place: int, sequence: TokenSequence, shape: TreeShape) -> Tree:
        while (unread := self._model.unread(place, sequence)) > self._drawer.most_unread:
            self._catch_up(place, sequence.tokens[-unread:-1][:_RUN])
        last = self._model.vocabulary.to_draft(sequence.tokens[-unread:])
        tree, logits = self._drawer.draw(place, sequence, last, shape)
        self._round[place] = len(sequence.tokens), logits
        return tree

    def _catch_up(self, place: int, tokens: list[int]) -> None:
        """Reads the tokens that were written without the model, by lookup or by the target."""
        padded = self._model.vocabulary.to_draft([*tokens, *[0] * (_RUN - len(tokens))])
        self._model.runner.extend({place: Tree.chain(padded)})
        self._model.commit(place, range(len(tokens)))


class PlannedDrafter(ShapedDrafter):
    """Lets the planner pick each shape, and adds lookup's guesses beside it."""

    def __init__(self, context: DraftContext, drawer: TreeDrawer) -> None:
        self._budget = budget = context.budget
        self._planner = Planner(budget)
        self._acceptance = RankAcceptance()
        self._lookups: dict[int, Lookup] = {}
        self._drawn: dict[int, int] = {}
        share = min(budget.nodes, len(budget.costs.target_pass) // budget.places - 1)
        depth, drafts = (
            min(budget.depth, share),
            min(share, (budget.cheap + 1) // budget.places - 1),
        )
        if budget.timed:
            depth, drafts = min(depth, drawer.deepest), min(drafts, drawer.most_drafts)
        usual = self._acceptance.chances()[: context.vocab_size if budget.method.branches else 1]
        shapes = [TreeShape.likeliest(d + 1, drafts, usual) for d in range(depth)]
        super().__init__(context, drawer, shapes)

    def admit(self, place: int, prompt: Sequence[int]) -> None:
        if self._budget.method.lookup:
            self._lookups[place] = Lookup(prompt)

    def _picks(self, sequences: Mapping[int, TokenSequence]) -> dict[int, Pick]:
        """The sequences of a batch pick in turn, each from an even share of the rows left."""
        self._planner.start(sequences)
        picks = {}
        for turn, (place, sequence) in enumerate(sequences.items()):
            share = min(self._budget.nodes, self._planner.room // (len(sequences) - turn))
            picks[place] = self._pick(place, sequence, share)
        return picks

    def observe(self, verdicts: Mapping[int, Verdict]) -> None:
        super().observe(verdicts)
        for place, (tree, _, choices) in verdicts.items():
            node = 0
            for token, _ in choices:
                children = [child for child in tree.children(node) if child <= self._drawn[place]]
                ranks = (r for r, child in enumerate(children) if tree.tokens[child] == token)
                hit = next(ranks, None)
                if children:
                    self._acceptance.observe(len(children), hit)
                if hit is None:
                    break
                node = children[hit]

    def _pick(self, place: int, sequence: TokenSequence, share: int) -> Pick:
        planner, model, acceptance = self._planner, self._model, self._acceptance.chances()
        reach, behind = model.reach(place, sequence), model.unread(place, sequence) - 1
        if lookup := self._lookups.get(place):
            lookup.follow(sequence.tokens)
        depth = min(self._budget.depth, sequence.remaining - 1)
        copied = Candidates(lookup, depth).likeliest(share)

        def option(shape: TreeShape | None) -> tuple[float, int, TreeShape | None]:
            drawn, steps = (shape.chances(acceptance), len(shape.levels)) if shape else ([], 0)
            # Down to the shape's depth, lookup adds only what the model misses.
            joins = self._budget.method.branches or not shape
            beside = [
                node.chance * (1 - (level <= steps) * acceptance[0] ** level)
                for level, node in enumerate(copied if joins else (), 1)
            ]
            return *planner.best((drawn + beside)[:share], steps, least=len(drawn)), shape

        options = [option(shape) for shape in self._shapes[:reach]]
        best, without = max(options, key=lambda option: option[0], default=None), option(None)
        to_beat = without[0] + planner.catch_up_price(behind, sequence.remaining)
        if best is None or (
            best[0] <= to_beat and not planner.takes_trial(behind, sequence.remaining)
        ):
            best = without
        _, size, shape = best
        self._drawn[place] = len(shape.nodes) - 1 if shape else 0
        planner.take(size)
        if shape:
            planner.spend(len(shape.levels), [behind])
        return Pick(shape, [node.branch[-1] for node in copied[: size - self._drawn[place]]])
