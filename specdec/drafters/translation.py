"""Drafting with a model of another tokenizer, after Timor et al., arXiv 2502.05202.

The draft reads the text as its own tokenizer cuts it. Each of its tokens then lends its probability
to the target's token that begins the same characters. That gives a q over the target's ids, so the
verifiers, the shared noise and the planner need to know nothing of it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..backends.model import Model
from ..core.interfaces import Runner
from ..core.sequence import TokenSequence, shared_length
from ..core.tree import Tree
from ..core.verifiers import Verdict
from ..errors import SpecdecError, first_line
from .draft_model import CHUNK, MAX_GUESSES, WITH_A_STEP, DraftModel, Guessed
from .vocabulary import usable

STRETCH = 4  # The cache has room for this many of the draft's tokens for each of the target's.
_LONGEST_WORD = 8  # A text without spaces is cut into words of this many tokens.
# Tokenizers give the start of a text a space of their own. So a piece is encoded behind a letter
# that is too rare to merge with it.
_ANCHOR = "\ua66e"


class Translation:
    """Carries text between two tokenizers that are too unlike for a Vocabulary."""

    translated, identical, renumbered = True, False, 0

    def __init__(self, target_size: int, draft_size: int, target: Any, draft: Any) -> None:
        try:
            self._target, self._draft = _Side(target, target_size), _Side(draft, draft_size)
            self._from, self._to = self._draft.beginnings_in(self._target)
        except Exception as error:  # The tokenizers library raises a plain Exception.
            raise SpecdecError(
                f"The draft's tokenizer differs from the target's, and text cannot pass between "
                f"them: {first_line(error)}. Pick a draft of the target's own family."
            ) from error
        self._foreign = self._target.specials_beyond(self._draft)
        self._filler = self._draft.encode(["\n"])[0][-1:] or [0]
        self.start = self._draft.start
        shared = len(self._target.ids.keys() & self._draft.ids.keys()) / len(self._target.ids)
        self.finding = (
            f"The tokenizers differ: the draft has {shared:.0%} of the target's tokens, so the "
            "text is translated for it. The output is still exact."
        )

    def spell(self, tokens: Sequence[int]) -> list[int]:
        """Turns the target's tokens into at least one of the draft's, so that logits follow."""
        known = [token for token in tokens if token not in self._foreign]
        return self._draft.encode(self._target.decode([known]))[0] or self._filler

    def opens_word(self, token: int) -> bool:
        text = self._target.texts[token]
        return text.startswith(" ") and not text.isspace()

    def to_target(self, logits: np.ndarray) -> np.ndarray:
        """Returns the draft's logits over the target's ids."""
        logits = usable(logits[self._from])
        weights = np.bincount(self._to, np.exp(logits - logits.max()), len(self._target.texts))
        with np.errstate(divide="ignore"):
            return np.log(weights.astype(np.float32))


class _Side:
    """Uses a tokenizer on pieces from the middle of a text, with only the ids its model has."""

    def __init__(self, tokenizer: Any, size: int) -> None:
        self._tokenizer, self._size = tokenizer, size
        self._anchor = len(tokenizer.encode(_ANCHOR, add_special_tokens=False))
        self.texts = self.decode([[token] for token in range(size)])
        whole = (item for item in enumerate(self.texts) if item[1] and "\ufffd" not in item[1])
        self.ids = {text: token for token, text in whole}  # A later token replaces a byte token.
        bos = tokenizer.encode("")[:1]
        self.start = bos if bos == [tokenizer.bos_token_id] and bos[0] < size else []

    def decode(self, runs: Sequence[Sequence[int]]) -> list[str]:
        anchor, *texts = self._tokenizer.backend_tokenizer.decode_batch(
            [[0], *([0, *run] for run in runs)], skip_special_tokens=False
        )
        return [text[len(anchor) :] for text in texts]

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        anchored = [_ANCHOR + text for text in texts]
        runs = self._tokenizer(anchored, add_special_tokens=False, verbose=False).input_ids
        return [[token for token in run[self._anchor :] if token < self._size] for run in runs]

    def specials_beyond(self, other: "_Side") -> set[int]:
        """Returns special tokens, such as a template's marks, that the other would spell out."""
        added = self._tokenizer.backend_tokenizer.get_added_tokens_decoder().items()
        return {token for token, it in added if it.special and it.content not in other.ids}

    def beginnings_in(self, other: "_Side") -> np.ndarray:
        """Pairs each of our tokens with the other's first token for its text, as [2, tokens]."""
        foreign = self.specials_beyond(other)
        ours = {text: token for text, token in self.ids.items() if token not in foreign}
        pairs = [(token, other.ids[text]) for text, token in ours.items() if text in other.ids]
        rest = [text for text in ours if text not in other.ids]
        cut = zip(rest, other.encode(rest) if rest else (), strict=True)
        pairs += [(ours[text], run[0]) for text, run in cut if run]
        if not pairs:
            raise ValueError("they have no character in common")
        return np.array(pairs).T.copy()


@dataclass
class _Copy:
    """One sequence in the draft's tokens."""

    own: list[int]  # These spell the sequence's first `settled` tokens.
    settled: int = 0
    cached: int = 0  # This many of `own` are in the cache.
    word: list[int] = field(default_factory=list)  # The last word may yet be tokenized otherwise.
    tree: Tree = field(init=False)  # what this round has read
    ends: list[int] = field(init=False)  # Each node of the target's tree ends at one of `tree`.


def _stretched(tokens: int) -> int:
    """Returns the positions that the draft is allowed for this many of the target's tokens."""
    return STRETCH * (tokens + MAX_GUESSES)


class TranslatedDraftModel(DraftModel):
    """Keeps only whole words in the cache, so the draft reads tokens as it was trained on them."""

    runner: Runner

    def __init__(self, model: Model, translation: Translation, places: int, tokens: int) -> None:
        positions = min(_stretched(tokens), model.context)
        super().__init__(model.runner(places, positions + STRETCH * MAX_GUESSES), positions)
        self._translation, self._most_positions = translation, model.context
        self._copies = [_Copy([]) for _ in range(places)]

    def grow(self, tokens: int) -> None:
        positions = min(_stretched(tokens), self._most_positions)
        self.runner = self.runner.grown(positions + STRETCH * MAX_GUESSES)
        self._context = positions

    def _rewind(self, place: int, text: Sequence[int], shared: int) -> Sequence[int]:
        """Spells the whole text anew, so that the drafts do not depend on what was read before.

        The tokens that it returns are the draft's own.
        """
        copy = _Copy(list(self._translation.start))
        self._append(copy, text)
        copy.cached = self.runner.rewind(place, shared_length(self._copies[place].own, copy.own))
        self._copies[place] = copy
        return copy.own[copy.cached :] if len(copy.own) <= self._context else ()

    def prefill(self, prompts: Mapping[int, Sequence[int]]) -> None:
        for place, tokens in prompts.items():
            self.runner.prefill({place: tokens})
            self._copies[place].cached += len(tokens)

    def unread(self, place: int, sequence: TokenSequence) -> int:
        copy = self._copies[place]
        return len(copy.own) - copy.cached + len(copy.word)

    def _step(
        self, sequences: Mapping[int, TokenSequence], trees: Mapping[int, Tree]
    ) -> dict[int, list[np.ndarray]]:
        for place, tree in trees.items():
            if place not in self._round:
                self._begin(place)
            self._grow(self._copies[place], tree)
        fresh = {}
        for place, logits in self.runner.extend({p: self._copies[p].tree for p in trees}).items():
            copy = self._copies[place]
            ends = (end - len(copy.tree) for end in copy.ends[len(self._round.get(place, ())) :])
            fresh[place] = [self._translation.to_target(logits[end]) for end in ends]
        return fresh

    def keep(self, place: int, guessed: Guessed, verdict: Verdict) -> None:
        copy = self._copies[place]
        self.runner.commit({place: range(len(copy.own) - copy.cached)})
        copy.cached = len(copy.own)

    def _room(self, place: int, sequence: TokenSequence) -> int:
        """This is called once a round, so it also brings the copy up to date."""
        copy, tail = self._copies[place], sequence.tokens[self._copies[place].settled :]
        recent = range(max(0, len(tail) - _LONGEST_WORD), len(tail))
        starts = [k for k in recent if self._translation.opens_word(tail[k])]
        start = starts[-1] if starts else (len(tail) - 1 if recent.start else 0)
        self._append(copy, tail[:start])
        copy.word = self._translation.spell(tail[start:])
        # A batch's cache is sized for its longest text, but each text gets the room of a solo run.
        positions = min(_stretched(len(sequence.tokens) + sequence.remaining), self._context)
        return (positions - len(copy.own) - len(copy.word)) // STRETCH + 1

    def _why_full(self, sequence: TokenSequence) -> str:
        if self._context < _stretched(len(sequence.tokens) + sequence.remaining):
            return super()._why_full(sequence)
        return f"the draft's tokenizer cuts this text into over {STRETCH} times as many tokens"

    def _append(self, copy: _Copy, tokens: Sequence[int]) -> None:
        copy.own += self._translation.spell(tokens) if tokens else []
        copy.settled += len(tokens)

    def _begin(self, place: int) -> None:
        copy = self._copies[place]
        while len(copy.own) - copy.cached > WITH_A_STEP:
            self.prefill({place: copy.own[copy.cached : copy.cached + CHUNK]})
        copy.tree = Tree.chain(copy.own[copy.cached :] + copy.word)
        copy.ends = [len(copy.tree) - 1]

    def _grow(self, copy: _Copy, tree: Tree) -> None:
        for node in range(len(copy.ends), len(tree)):
            end = copy.ends[tree.parents[node]]
            for token in self._translation.spell([tree.tokens[node]])[:STRETCH]:
                copy.tree, end = copy.tree.grow(end, token, "model"), len(copy.tree)
            copy.ends.append(end)
