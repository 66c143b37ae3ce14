"""What the loop asks of a model and of a drafter.

Several sequences may be decoded together. Each has a *place* in the cache, and a batch is a mapping
from places to values. A sequence that has finished is left out of it.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from .chances import Answer, Question, answer
from .noise import Purpose
from .sampling import Logits, Sampler, probabilities
from .sequence import TokenSequence
from .shape import TreeShape
from .stopwatch import Stopwatch
from .tree import Tree
from .verifiers import Verdict, Verifier, Verify


class Drafter(Protocol):
    """Guesses what the target will write. Only `propose` has to be written."""

    def propose(self, sequences: Mapping[int, TokenSequence]) -> dict[int, Tree]:
        """Returns a tree of guesses for each sequence, at most `remaining - 1` deep."""

    def admit(self, place: int, prompt: Sequence[int]) -> None:
        """Is told that a new sequence takes this place."""
        return None

    def observe(self, verdicts: Mapping[int, Verdict]) -> None:
        """Is told which nodes of the last proposal were kept."""
        return None


class Features(NamedTuple):
    """These are a target's hidden states at neighbouring positions of one sequence."""

    start: int  # This is the position of the first.
    states: Any  # [positions, taps * width], a tensor of the device and dtype of the model's tables


class Scorer(Protocol):
    """Turns a model's logits into probabilities. The defaults suit logits on the host."""

    def distribution(
        self, logits: Logits, node: int, sampler: Sampler, context: Sequence[int]
    ) -> np.ndarray:
        """Returns the probabilities that the sampler gives the tokens after a node."""
        return probabilities(sampler.scores(logits[node], context))

    def log_probabilities(self, questions: Sequence[Question], sampler: Sampler) -> list[Answer]:
        """Answers all of a round's questions in one call, so that a device is waited for once."""
        return [answer(question, sampler) for question in questions]


class Runner(Scorer, Protocol):
    """A model with a KV cache of its own. The defaults suit any back end that queues no work."""

    def prefill(self, prompts: Mapping[int, Sequence[int]]) -> None:
        """Adds these tokens to the cache for good."""

    def extend(self, trees: Mapping[int, Tree]) -> Mapping[int, Logits]:
        """Reads the trees tentatively, in one pass, and returns the logits after each node.

        A tree may be grown and given again before the commit. Only its new nodes are then read.
        """

    def commit(self, paths: Mapping[int, Sequence[int]]) -> None:
        """Keeps these nodes, which are a path from the root, and forgets the rest of the tree."""

    def clear(self, place: int) -> None:
        """Forgets a sequence, so that another can take its place."""

    def rewind(self, place: int, length: int) -> int:
        """Keeps at most this many of a sequence's first tokens, and returns how many it kept.

        A runner that cannot go back to just any position keeps fewer, and the rest is read again.
        Any tree is forgotten, and so is the work of a call that was interrupted.
        """
        self.clear(place)
        return 0

    def tap(self, taps: Sequence[int]) -> None:
        """Keeps these hidden states of each token that is read for good from here on, for a head.

        They are numbered as in transformers: 0 is the embedding, i has left layer i - 1, and only
        the last has passed the final norm. Asking for other taps, or none, drops what was kept.
        It is called between rounds, and before `prepare_verifier`.
        """
        if taps:
            raise NotImplementedError(f"{type(self).__name__} hands over no hidden states.")

    def features(self, place: int) -> Features:
        """Hands over what has been kept of a sequence since the last call, and forgets it.

        It ends where the committed text ends, and may be empty. `rewind` cuts it with the text.
        """
        raise NotImplementedError(f"{type(self).__name__} hands over no hidden states.")

    def fork(self) -> "Runner":
        """Returns a runner on the same weights, with a copy of the cache, taps and features."""

    def grown(self, capacity: int) -> "Runner":
        """Returns a runner to use in place of this one, with its cache and room for so many tokens.

        The default suits a cache that grows by itself.
        """
        return self

    def stopwatch(self) -> Stopwatch:
        """Starts a stopwatch that can time this runner's work."""
        return Stopwatch()

    def prepare_verifier(self, verifier: Verifier, sampler: Sampler, drafts: int) -> Verify:
        """Returns the fastest form of this verifier, warmed up for this many drafts a sequence."""
        return verifier.verify

    def tree_drawer(self, target: "Runner", ids: np.ndarray | None) -> "TreeDrawer | None":
        """Returns a way to draft whole trees for that target, if this back end has one.

        `ids` holds this model's id for each of the target's, or -1. It is None if all are equal.
        """
        return None


class TreeDrawer(Protocol):
    """Runs all the steps of a draft on a device, without a trip to the host between them."""

    most_unread: int  # A draft can begin by reading this many of the sequence's last tokens.
    deepest: int  # Each depth is slow to warm up, so the planner tries none beyond this.
    most_drafts: int  # The planner gives the model no more, which leaves rows for lookup.

    def warm_up(self, shapes: Sequence[TreeShape], sampler: Sampler, noise: Purpose) -> None:
        """Prepares every place to draw these shapes with this noise, and keeps the cache."""

    def draw(
        self, place: int, sequence: TokenSequence, unread: Sequence[int], shape: TreeShape
    ) -> tuple[Tree, Logits]:
        """Returns a draft of this shape, and the logits after each node that the model read.

        `unread` holds the sequence's last tokens, in the draft model's ids.
        """
