"""What a head offers a drafter. A `HeadSpec` is built into a `Head`, which makes `HeadState`s.

H[0] is the target's embedding, H[i + 1] leaves its layer i, and only the last is after the final
norm. A position's *features* are the H of a head's taps, joined in order. The *anchor* is the
text's newest token, which the target has not read yet. All ids are the target's.
"""

import abc
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from torch import Tensor

Kind = Literal["dflash", "dspark", "eagle3", "mtp"]
TITLES: dict[Kind, str] = {
    "dflash": "DFlash",
    "dspark": "DSpark",
    "eagle3": "EAGLE-3",
    "mtp": "MTP",
}


@dataclass(frozen=True, kw_only=True)
class HeadSpec(abc.ABC):
    """What is known of a head from its config and its target's, before any weight is fetched."""

    name: str
    kind: Kind
    layout: str  # It names the makers whose conventions the files follow.
    taps: tuple[int, ...]  # indices of H
    tap_width: int  # the target's hidden size
    block: int | None  # One pass drafts this many tokens. None drafts one by one, to any depth.
    has_confidence: bool
    context: int  # It can read this many positions.
    vocab_size: int  # the target's
    draft_vocab_size: int  # It can draft only this many of the target's tokens.
    target_layers: int | None = None  # Some configs say how many layers their target has.
    trained_for: str | None = None  # Some name their target, perhaps by its makers' local path.
    doubt: str | None = None  # It tells the user if the target in use has another name.

    @abc.abstractmethod
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Returns the shape of each of its own weights, so not of the tables that it borrows."""

    @property
    def parameters(self) -> int:
        return sum(map(math.prod, self.shapes().values()))

    @property
    def title(self) -> str:
        return TITLES[self.kind]


class Guesses(NamedTuple):
    """A head's opinion of the token after each of some nodes."""

    logits: Tensor  # float32 [nodes, vocab_size]; -inf for a token that the head cannot draft
    # float32 [nodes]: DSpark's chance that the next draft is accepted, given that the node is.
    confidence: Tensor | None = None


class HeadState(Protocol):
    """One sequence's cache. `read` and `rewind` forget the draft, so nothing is rolled back."""

    length: int  # It has read the features of this many positions.

    def read(self, tokens: Sequence[int], features: Tensor) -> None:
        """Adds the next positions for good: their own tokens, and [rows, taps × hidden]."""

    def rewind(self, length: int) -> None:
        """Keeps at most this many of the first positions. Any length can be gone back to."""

    def fork(self) -> "HeadState":
        """Returns a copy, on the same weights."""

    def begin(self, anchor: int, depth: int) -> Guesses:
        """Starts a draft whose node 0 is the anchor, at position `length`, which must be above 0.

        No token will be drafted deeper than `depth`, which is at most the spec's `block`.
        """

    def extend(self, tokens: Sequence[int], parents: Sequence[int]) -> Guesses:
        """Adds nodes, numbered on from the last, each less deep than `depth`.

        A parent is any earlier node, even one of the same call.
        """


class Head(Protocol):
    spec: HeadSpec
    memory_bytes: int  # Its own weights take this many bytes, as they were stored.

    def cache_bytes(self, capacity: int) -> int:
        """Returns the size of one state when it holds `capacity` positions."""

    def state(self, capacity: int) -> HeadState:
        """Returns an empty state with room for this many positions. It grows if it has to."""
