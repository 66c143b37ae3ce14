"""Picks a captured shape before each round: on a GPU, the host never sees the draft's logits."""

from collections.abc import Sequence

from ..core.progress import Progress
from ..core.verifiers import Ruling
from ..runners.cuda.shape import Shape
from .candidates import Candidates, Copier
from .odds import RankOdds
from .planner import Planner, Scope

_DEEPEST_TIMED = 8  # each depth is a graph to capture
_MOST_TIMED = 15  # drafts of the model's, which leaves rows for lookup's


class FixedChain:
    def __init__(self, gamma: int) -> None:
        self.shapes: Sequence[Shape] = [Shape.chain(depth + 1) for depth in range(gamma)]

    def pick(self, row: Progress, reach: int, unread: int) -> tuple[Shape | None, list[int]]:
        return (self.shapes[:reach][-1] if reach else None), []

    def observe(self, ruling: Ruling) -> None:
        """A fixed length learns nothing."""


class PlannedShape:
    def __init__(self, scope: Scope, prompt: Sequence[int], vocab_size: int) -> None:
        self._scope = scope
        self._planner = Planner(scope)
        self._odds = RankOdds()
        self._copier = Copier(prompt) if scope.copies else None
        depth, drafts = min(scope.depth, scope.nodes), scope.costs.budget
        if scope.timed:
            depth, drafts = min(depth, _DEEPEST_TIMED), min(drafts, _MOST_TIMED)
        usual = self._odds.chances()[: vocab_size if scope.branches else 1]
        self.shapes: Sequence[Shape] = [Shape.likeliest(d + 1, drafts, usual) for d in range(depth)]
        self._drawn = 0
        self._last = 0, 0, 0  # round's drafts, steps and unread tokens

    def pick(self, row: Progress, reach: int, unread: int) -> tuple[Shape | None, list[int]]:
        planner, odds = self._planner, self._odds.chances()
        if row.last_round:
            planner.observe(row.last_round, *self._last)
        if self._copier:
            self._copier.follow(row.tokens)
        depth = min(self._scope.depth, row.remaining - 1)
        copied = Candidates(self._copier, depth).likeliest(self._scope.nodes)

        def option(shape: Shape | None) -> tuple[float, int, Shape | None]:
            drawn, steps = (shape.chances(odds), len(shape.levels)) if shape else ([], 0)
            # As deep as the shape goes, lookup adds only what the model misses.
            beside = [
                node.chance * (1 - (level <= steps) * odds[0] ** level)
                for level, node in enumerate(copied if self._scope.branches or not shape else (), 1)
            ]
            return *planner.best(drawn + beside, steps, least=len(drawn)), shape

        options = [option(shape) for shape in self.shapes[:reach]]
        best, without = max(options, key=lambda option: option[0], default=None), option(None)
        if best is None or (best[0] <= without[0] and not planner.takes_trial(unread)):
            best = without
        _, size, shape = best
        self._drawn = len(shape.nodes) - 1 if shape else 0
        self._last = size, len(shape.levels) if shape else 0, unread
        return shape, [node.branch[-1] for node in copied[: size - self._drawn]]

    def observe(self, ruling: Ruling) -> None:
        tree, node = ruling.tree, 0
        for token, _ in ruling.choices:
            children = [child for child in tree.children(node) if child <= self._drawn]
            hit = next((r for r, child in enumerate(children) if tree.tokens[child] == token), None)
            if children:
                self._odds.observe(len(children), hit)
            if hit is None:
                break
            node = children[hit]
