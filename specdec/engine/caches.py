"""The models' caches for one lane. They may outlive a Session, so that the next reads less."""

from collections.abc import Sequence

from ..core.interfaces import Runner
from ..core.sequence import shared_length
from ..drafters.draft_model import MAX_GUESSES, DraftModel
from ..drafters.head_model import HeadModel
from ..loading.loaded_pair import LoadedPair

_GROWTH = 1.5  # A cache that is too small grows at least this much, so that it is seldom copied.


class Caches:
    """Each cache holds a beginning of its place's text, even after a round that was interrupted.

    So a prompt is matched by its ids alone, whatever a template or a user has done to the messages.
    Only one Session may use them at a time, and always with the same pair and number of places.
    """

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.target: Runner | None = None
        self.draft: DraftModel | None = None
        self._texts: dict[int, Sequence[int]] = {}  # by place
        self._tokens = 0  # Each place has room for this many, and for a round's drafts.

    def open(
        self,
        pair: LoadedPair,
        places: int,
        tokens: int,
        drafts: bool,
        beside: "Caches | None" = None,
    ) -> Runner:
        """Makes room for texts of this many tokens, and returns the target's runner.

        The caches `beside` these have read the prompt. Their target's is copied but not kept, and
        their head's is copied with it.
        """
        if tokens > self._tokens:
            self._tokens = min(max(tokens, int(self._tokens * _GROWTH)), pair.target.context)
        slots = self._tokens + MAX_GUESSES
        if beside and beside.target:
            target, self.target = beside.target.fork(), None
        elif self.target:
            target = self.target = self.target.grown(slots)
        else:
            target = self.target = pair.target.runner(places, slots)
        if not (drafts and pair.draft):
            self.draft = None
        elif beside and beside.head:
            self.draft = beside.head.fork()
        elif self.draft:
            self.draft.grow(self._tokens)
        else:
            self.draft = pair.draft.open(places, self._tokens)
        if self.head:
            self.head.follow(target)
        else:
            target.tap(())  # An earlier Session may have had a head.
        return target

    @property
    def head(self) -> HeadModel | None:
        return self.draft if isinstance(self.draft, HeadModel) else None

    def rewind(self, place: int, text: Sequence[int]) -> tuple[Sequence[int], Sequence[int]]:
        """Keeps what a new text shares with the last, as far as each model can go back to it.

        Returns what the target and the draft model have yet to read of it.
        """
        shared = shared_length(self._texts.get(place, ()), text)
        shared = self.head.lets_keep(place, text, shared) if self.head else shared
        kept = self.target.rewind(place, shared) if self.target else len(text)
        shared = kept if self.head else shared  # A head reads again whatever the target does.
        for_draft = self.draft.admit(place, text, shared) if self.draft else ()
        self._texts[place] = text
        return text[kept:], for_draft

    def follow(self, place: int, tokens: list[int]) -> None:
        """Takes the list in which the place's text grows. The next text is matched against it."""
        self._texts[place] = tokens
