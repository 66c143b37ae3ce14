"""A trained head as a draft model. It reads the target's hidden states instead of the text."""

import collections
import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.chances import Question, answer
from ..core.interfaces import Runner, Scorer
from ..core.sampling import Sampler
from ..core.sequence import TokenSequence
from ..core.tree import Tree
from ..core.verifiers import Verdict
from ..events import HeadRound, Step
from ..heads.protocol import Guesses, Head, HeadState
from ..settings import MAX_GAMMA
from .draft_model import DraftModel, Guessed
from .vocabulary import usable

_MOST_WAITING = 256  # Hidden states are large, so no more than this many wait to be read.


class _OnHost(Scorer):
    """A head's logits are NumPy rows, on any device."""


@dataclass
class _Place:
    state: HeadState
    # If so, the target's runner still holds every position that the head has not read.
    in_step: bool = False
    waiting: Sequence[int] = ()  # The target read these of a new prompt's tokens in the last text.
    # The rest describes the latest round.
    depth: int = 0
    read: int = 0
    passes: int = 0
    confidences: list[float] = field(default_factory=list)  # by node


class HeadModel(DraftModel):
    """The head's cache holds only what the target has kept, so no guess is ever rolled back."""

    _target: Runner

    def __init__(self, head: Head, places: int, tokens: int) -> None:
        super().__init__(_OnHost(), head.spec.context)
        self.spec, self.is_confident = head.spec, head.spec.has_confidence
        self._places = [_Place(head.state(min(tokens, self._context))) for _ in range(places)]

    def follow(self, target: Runner) -> None:
        """Takes the runner whose hidden states it is to read."""
        self._target = target
        target.tap(self.spec.taps)

    def fork(self) -> "HeadModel":
        """Returns a copy that has read the same prompts. It has yet to `follow` a runner."""
        other = copy.copy(self)
        DraftModel.__init__(other, self.runner, self._context)
        other._places = [replace(own, state=own.state.fork()) for own in self._places]
        return other

    def lets_keep(self, place: int, text: Sequence[int], shared: int) -> int:
        """Returns how much of `shared` the target may keep. It reads again what the head needs."""
        own = self._places[place]
        return shared if own.in_step or not self._fits(text) else min(shared, own.state.length)

    def reach(self, place: int, sequence: TokenSequence, most: int = MAX_GAMMA) -> int:
        own = self._places[place]
        own.read, own.passes, own.confidences = 0, 0, []
        own.depth = super().reach(place, sequence, min(most, self.spec.block or most))
        if place in self._stopped:
            own.in_step = False
            self._target.features(place)  # They would pile up.
        elif self.unread(place, sequence) >= _MOST_WAITING:
            self._catch_up(place, sequence.tokens[own.state.length : -1])
        return own.depth if len(sequence.tokens) > 1 else 0  # A first token has no states yet.

    def confidences(self, place: int) -> Sequence[float]:
        return self._places[place].confidences

    def described(self, place: int, step: Step) -> Step:
        own = self._places[place]
        if not own.passes:
            return step
        is_block = self.spec.block is not None
        passes = 1 if is_block else own.passes
        sure = _by_node(step, self._guessed[place], own.confidences)
        return replace(step, head=HeadRound(is_block, own.read, passes, sure))

    def prefill(self, prompts: Mapping[int, Sequence[int]]) -> None:
        """Takes each piece as soon as the target has read it, so that no states pile up."""
        for place, tokens in prompts.items():
            own = self._places[place]
            if own.in_step:
                tokens, own.waiting = [*own.waiting, *tokens], ()
                self._catch_up(place, tokens)
            else:  # The prompt is too long for the head.
                self._target.features(place)

    def grow(self, tokens: int) -> None:
        """A head's cache grows by itself."""

    def unread(self, place: int, sequence: TokenSequence) -> int:
        """The target has not read the root, so the token before it stands in its place."""
        return len(sequence.tokens) - 1 - self._places[place].state.length

    def keep(self, place: int, guessed: Guessed, verdict: Verdict) -> None:
        """The accepted guesses are read in the next round, from the target's states."""

    def _rewind(self, place: int, text: Sequence[int], shared: int) -> Sequence[int]:
        own = self._places[place]
        own.state.rewind(shared)
        own.in_step, own.waiting = self._fits(text), text[own.state.length : shared]
        return text[shared:]

    def _fits(self, text: Sequence[int]) -> bool:
        """The text is a prompt without its last token. The head reads none that is too long."""
        return len(text) < self._context

    def _room(self, place: int, sequence: TokenSequence) -> int:
        return self._context - len(sequence.tokens)

    def _step(
        self, sequences: Mapping[int, TokenSequence], trees: Mapping[int, Tree]
    ) -> dict[int, list[np.ndarray]]:
        fresh = {}
        for place, tree in trees.items():
            own, known, parts = self._places[place], len(self._round.get(place, ())), []
            if not known:
                self._catch_up(place, sequences[place].tokens[own.state.length : -1])
                parts.append(own.state.begin(tree.tokens[0], own.depth))
            if (first := max(known, 1)) < len(tree):
                parts.append(own.state.extend(tree.tokens[first:], tree.parents[first:]))
            own.passes += len(parts)
            own.confidences += [value for part in parts for value in _confidences(part)]
            fresh[place] = [row for part in parts for row in rows_of(part)]
        return fresh

    def _catch_up(self, place: int, tokens: Sequence[int]) -> None:
        own = self._places[place]
        own.in_step = False  # If this is interrupted, the states that were handed over are lost.
        start, states = self._target.features(place)
        assert (start, len(states)) == (own.state.length, len(tokens)), "the head is out of step"
        own.state.read(tokens, states)
        own.in_step, own.read = True, own.read + len(tokens)

    def _why_full(self, sequence: TokenSequence) -> str:
        return f"the head reads only {self._context:,} tokens"


def _by_node(step: Step, guessed: Guessed, stated: Sequence[float]) -> tuple[float | None, ...]:
    """A stated confidence is about a node's first guess. Any other guess gets its probability."""
    branches: dict[int, list[int]] = {-1: []}
    children = collections.defaultdict(list)
    for index, node in enumerate(step.nodes):
        if node.source != "target":
            branches[index] = [*branches[node.parent], node.token]
            children[node.parent].append(index)
    found: dict[int, float] = {}
    for parent, indices in children.items():
        *path, at = guessed.tree.path_of(branches[parent])
        if len(path) == len(branches[parent]):  # Otherwise lookup went on where the head did not.
            question = Question(guessed.logits, at, (), [step.nodes[i].token for i in indices])
            for index, (logprob, _) in zip(indices, answer(question, Sampler(0)), strict=True):
                found[index] = math.exp(logprob)
            found |= {indices[0]: stated[at]} if stated else {}
    return tuple(map(found.get, range(len(step.nodes))))


def rows_of(guesses: Guesses) -> list[np.ndarray]:
    return [usable(row) for row in guesses.logits.cpu().numpy()]


def _confidences(guesses: Guesses) -> list[float]:
    return [] if guesses.confidence is None else guesses.confidence.nan_to_num(0.0).tolist()
