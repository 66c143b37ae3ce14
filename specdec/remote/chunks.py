"""Defines what is kept of a server's answer. A recording's format is made from these classes."""

from dataclasses import dataclass
from typing import Literal

from ..events import Amount, Count

# A chunk is all kept drafts, or all the target's own, or a round: kept drafts and then one token of
# the target's, with no word of where its text begins.
Writer = Literal["draft", "target", "round"]
Finish = Literal["stop", "length"]  # Servers do not tell an end token from a stop string.


@dataclass(frozen=True)
class Round:
    drafted: Count
    accepted: Count


@dataclass(frozen=True)
class Chunk:
    """Is a piece of text as it arrived. None stands for what the server does not report."""

    text: str
    clock: Amount  # seconds since the request was begun
    tokens: Count | None  # the answer's tokens so far
    writer: Writer | None = None
    rounds: tuple[Round, ...] = ()  # These rounds became known with this chunk.
    finish_reason: Finish | None = None


@dataclass(frozen=True)
class Figures:
    """Sums up one answer. None stands for what the server does not report."""

    tokens: Count | None
    drafted: Count | None
    accepted: Count | None
    first_token_seconds: Amount
    seconds: Amount
    tokens_per_second: Amount | None  # It is counted from the first token on.
