"""The draft model with its cache, which follows each sequence and reads guesses tentatively."""

import abc
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..backends.model import Model
from ..core.interfaces import Runner, Scorer
from ..core.sampling import Logits
from ..core.sequence import TokenSequence
from ..core.tree import Tree
from ..core.verifiers import Verdict
from ..events import Step
from ..settings import MAX_GAMMA
from .vocabulary import Vocabulary

MAX_GUESSES = 64  # The cache keeps room for this many guesses a round.
WITH_A_STEP = 12  # A step also catches up on this many tokens. More need a pass of their own.
CHUNK = 64  # tokens in such a pass
STOPPED = "Drafting stopped"  # A note that begins so is recognised by the advisor.


class Guessed(NamedTuple):
    """The guesses that the model has read in one round, with its logits after each."""

    length: int  # of the sequence when the round began
    tree: Tree
    logits: Logits  # by node


class DraftModel(abc.ABC):
    """Takes and gives the target's ids, whichever tokenizer the model has."""

    is_confident = False  # If so, it estimates whether its own guesses will be kept.

    def __init__(self, runner: Scorer, context: int) -> None:
        self.runner = runner
        self._context = context  # positions that the model can read
        self._guessed: dict[int, Guessed] = {}  # by place, from the last round that used the model
        self._round: dict[int, list[np.ndarray]] = {}  # by place, this round's logits so far
        self._stopped: set[int] = set()

    def admit(self, place: int, text: Sequence[int] = (), shared: int = 0) -> Sequence[int]:
        """Gives the place to a new text, whose first `shared` tokens are those of the last one.

        Returns what `prefill` has yet to be given, which is more if the cache cannot go back there.
        """
        self._guessed.pop(place, None)
        self._round.pop(place, None)  # The last round may have been interrupted.
        self._stopped.discard(place)
        return self._rewind(place, text, shared)

    def reach(self, place: int, sequence: TokenSequence, most: int = MAX_GAMMA) -> int:
        """Returns how deep the model can draft. Call it each round, before `unread` or `read`."""
        room = self._room(place, sequence)
        if room <= 0 and place not in self._stopped:
            self._stopped.add(place)
            why = self._why_full(sequence)
            sequence.notes.append(f"{STOPPED}: {why}. The target goes on without it.")
        return max(0, min(room, sequence.remaining - 1, most))

    def read(
        self, sequences: Mapping[int, TokenSequence], trees: Mapping[int, Tree]
    ) -> dict[int, list[np.ndarray]]:
        """Takes one step, and returns the logits after the nodes that are new since the last."""
        fresh = self._step(sequences, trees)
        for place, logits in fresh.items():
            known = self._round[place] = self._round.get(place, []) + logits
            self._guessed[place] = Guessed(len(sequences[place].tokens), trees[place], known)
        return fresh

    def settle(self, verdicts: Mapping[int, Verdict]) -> None:
        """Ends the round: the cache forgets the guesses that the target did not keep."""
        for place in self._round:
            self.keep(place, self._guessed[place], verdicts[place])
        self._round = {}

    def logits_after(
        self, place: int, length: int, branch: Sequence[int]
    ) -> tuple[Logits, int] | None:
        """Returns the logits of the round that began at this length, and the branch's node."""
        if (guessed := self._guessed.get(place)) is None or guessed.length != length:
            return None
        path = guessed.tree.path_of(branch)
        return (guessed.logits, path[-1]) if len(path) > len(branch) else None

    def confidences(self, place: int) -> Sequence[float]:
        """If it `is_confident`, each node read has the chance that its first guess is kept."""
        return ()

    def described(self, place: int, step: Step) -> Step:
        """Returns the latest round's Step, with whatever the model has to add to it."""
        return step

    @abc.abstractmethod
    def prefill(self, prompts: Mapping[int, Sequence[int]]) -> None:
        """Adds the next piece of what `admit` returned to the cache, for good."""

    @abc.abstractmethod
    def grow(self, tokens: int) -> None:
        """Makes room for sequences of this many tokens, and keeps what the cache holds."""

    @abc.abstractmethod
    def _rewind(self, place: int, text: Sequence[int], shared: int) -> Sequence[int]: ...

    @abc.abstractmethod
    def unread(self, place: int, sequence: TokenSequence) -> int:
        """Counts the tokens that the model has yet to read, the root among them."""

    @abc.abstractmethod
    def _room(self, place: int, sequence: TokenSequence) -> int:
        """Returns the deepest draft that fits in the model's context."""

    @abc.abstractmethod
    def _step(
        self, sequences: Mapping[int, TokenSequence], trees: Mapping[int, Tree]
    ) -> dict[int, list[np.ndarray]]: ...

    @abc.abstractmethod
    def keep(self, place: int, guessed: Guessed, verdict: Verdict) -> None: ...

    def _why_full(self, sequence: TokenSequence) -> str:
        return f"the draft model reads only {self._context:,} tokens"


class MappedDraftModel(DraftModel):
    """A model that has the target's tokens, though perhaps under other ids."""

    runner: Runner

    def __init__(self, model: Model, vocabulary: Vocabulary, places: int, tokens: int) -> None:
        runner = model.runner(places, min(tokens, model.context) + MAX_GUESSES)
        super().__init__(runner, model.context)
        self.vocabulary = vocabulary
        self._known = [0] * places  # So many of each place's tokens are in the cache for good.

    def grow(self, tokens: int) -> None:
        self.runner = self.runner.grown(min(tokens, self._context) + MAX_GUESSES)

    def _rewind(self, place: int, text: Sequence[int], shared: int) -> Sequence[int]:
        self._known[place] = self.runner.rewind(place, shared)
        return text[self._known[place] :]

    def prefill(self, prompts: Mapping[int, Sequence[int]]) -> None:
        for place, tokens in prompts.items():
            self.runner.prefill({place: self.vocabulary.to_draft(tokens)})
            self._known[place] += len(tokens)

    def unread(self, place: int, sequence: TokenSequence) -> int:
        return len(sequence.tokens) - self._known[place]

    def commit(self, place: int, path: Sequence[int]) -> None:
        self.runner.commit({place: path})
        self._known[place] += len(path)

    def keep(self, place: int, guessed: Guessed, verdict: Verdict) -> None:
        """Commits the tokens up to the root, and the accepted guesses that the model has read."""
        self._guessed[place] = guessed
        before = guessed.length - 1 - self._known[place]
        path = guessed.tree.path_of([verdict.tree.tokens[node] for node in verdict.path[1:]])
        self.commit(place, [*range(before), *(before + node for node in path)])

    def _room(self, place: int, sequence: TokenSequence) -> int:
        return self._context + 1 - len(sequence.tokens)  # The deepest guess is never read.

    def _step(
        self, sequences: Mapping[int, TokenSequence], trees: Mapping[int, Tree]
    ) -> dict[int, list[np.ndarray]]:
        whole = {}
        for place, tree in trees.items():
            tokens = sequences[place].tokens
            while len(behind := tokens[self._known[place] : -1]) >= WITH_A_STEP:
                self.prefill({place: behind[:CHUNK]})
            own = tree.behind(behind)
            whole[place] = replace(own, tokens=tuple(self.vocabulary.to_draft(own.tokens)))
        fresh = {}
        for place, logits in self.runner.extend(whole).items():
            new = range(len(self._round.get(place, ())) - len(trees[place]), 0)  # the last rows
            fresh[place] = [self.vocabulary.to_target(logits[row]) for row in new]
        return fresh
