"""Lines the draft's token ids up with the target's."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..errors import SpecdecError

_LEAST_SHARED = 0.9


class Vocabulary:
    """Ids are matched by token where both tokenizers are known, and by number otherwise."""

    def __init__(
        self,
        target_size: int,
        draft_size: int,
        target_tokens: Mapping[str, int] | None = None,
        draft_tokens: Mapping[str, int] | None = None,
    ) -> None:
        same = np.arange(target_size)
        ids = same.copy()  # the draft's id for each of the target's
        if target_tokens and draft_tokens:
            shared = len(target_tokens.keys() & draft_tokens.keys()) / len(target_tokens)
            if shared < _LEAST_SHARED:
                raise SpecdecError(
                    f"The draft's tokenizer has only {shared:.0%} of the target's tokens. "
                    "Pick a draft of the target's own family."
                )
            for token, number in target_tokens.items():
                if number < target_size:
                    ids[number] = draft_tokens.get(token, draft_size)
        self.missing = np.flatnonzero(ids >= draft_size)
        renumbered = self.renumbered = int(np.sum((ids != same) & (ids < draft_size)))
        self.identical = target_size == draft_size and bool(np.all(ids == same))
        # The draft reads a token that it lacks as its token 0: that costs acceptance, never text.
        ids[self.missing] = 0
        self.ids = ids
        self.translated = False  # whether the tokenizers cut text differently
        self.finding = "The two tokenizers are the same."
        if renumbered:
            self.finding = f"The draft numbers {renumbered:,} tokens differently; they are mapped."

    def to_draft(self, tokens: Sequence[int]) -> list[int]:
        return self.ids[list(tokens)].tolist()

    def to_target(self, logits: np.ndarray) -> np.ndarray:
        """The draft's logits over the target's ids."""
        if not np.isfinite(logits.max()):  # a draft that overflows guesses blindly, and harmlessly
            logits = np.zeros_like(logits)
        if self.identical:
            return logits
        logits = logits[self.ids]
        logits[self.missing] = -np.inf
        return logits
