"""Works out who wrote each chunk from a server's counts, and says nothing where they leave doubt.

A round gives its kept drafts and then one token of the target's. Tokens are numbered from 1.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from .chunks import Chunk, Round, Writer


def _writer(tokens: Sequence[Writer | None]) -> Writer | None:
    """Names a chunk's writer, given those of its tokens."""
    if len(set(tokens)) == 1:
        return tokens[0]
    is_round = tokens and tokens[-1] == "target" and set(tokens[:-1]) == {"draft"}
    return "round" if is_round else None


class RunningCounts:
    """Follows llama.cpp, whose counts rise by a whole round at that round's first token."""

    def __init__(self) -> None:
        self._tokens, self._total = 0, Round(0, 0)
        # Drafts reach to the first number for certain, and perhaps to the second.
        self._drafts_to = self._doubt_to = 0
        self._round_to = 0  # The last round lasts at least to this token.

    def explain(self, chunk: Chunk, total: Round) -> Chunk:
        before, last = self._tokens, chunk.tokens or self._tokens
        writers = [self._of(token) for token in range(before + 1, last + 1)]
        drafted = total.drafted - self._total.drafted
        accepted = total.accepted - self._total.accepted
        self._tokens, self._total = last, total
        if drafted <= 0 or not 0 <= accepted <= drafted:
            return replace(chunk, writer=_writer(writers))
        # A token that is half a character has no chunk, so the round may have begun before `last`.
        earliest = min(max(before, self._round_to) + 1, last)
        if accepted and writers:
            doubted = min(last - earliest + 1, len(writers))
            writers[-doubted:] = ["draft" if earliest == last else None] * doubted
        self._drafts_to, self._doubt_to = earliest + accepted - 1, last + accepted - 1
        self._round_to = earliest + accepted
        return replace(chunk, writer=_writer(writers), rounds=(Round(drafted, accepted),))

    def _of(self, token: int) -> Writer | None:
        if token <= self._drafts_to:
            return "draft"
        return None if token <= self._doubt_to else "target"


def explain_afterwards(chunks: Sequence[Chunk], rounds: Sequence[Round]) -> list[Chunk]:
    """Lays vLLM's list of rounds over its chunks. The list lacks the passes that had no draft."""
    ends = [chunk.tokens for chunk in chunks if chunk.tokens is not None]
    spans = list(zip([0, *ends], ends, strict=False))
    starts = None
    if len(ends) == len(chunks):
        starts = _back_to_back(ends, rounds) or _by_size(spans, rounds)
    if not starts:
        return [*chunks[:-1], replace(chunks[-1], rounds=tuple(rounds))]
    placed = list(zip(starts, rounds, strict=True))
    drafts = {start + at for start, each in placed for at in range(min(each.accepted, ends[-1]))}
    return [
        replace(
            chunk,
            writer=_writer(["draft" if at + 1 in drafts else "target" for at in range(low, high)]),
            rounds=tuple(each for start, each in placed if low < start <= high),
        )
        for chunk, (low, high) in zip(chunks, spans, strict=True)
    ]


def _back_to_back(ends: Sequence[int], rounds: Sequence[Round]) -> list[int] | None:
    """Returns each round's first token if every pass after the prompt's had a draft."""
    *starts, after = accumulate((each.accepted + 1 for each in rounds), initial=2)
    fits = starts[-1] <= ends[-1] < after and all(
        end + 1 in starts for end in ends if 0 < end < ends[-1]
    )
    return starts if fits else None


def _by_size(spans: Sequence[tuple[int, int]], rounds: Sequence[Round]) -> list[int] | None:
    """Returns each round's first token if no chunks were merged.

    A round that kept nothing looks like a plain pass, and either gives the target's own token.
    """
    starts: list[int] = []
    total = spans[-1][1]
    for low, high in spans:
        size = rounds[len(starts)].accepted + 1 if len(starts) < len(rounds) else 0
        if high > low and (high - low == size or (high == total and high - low < size)):
            starts.append(low + 1)
        elif high - low > 1:
            return None
    return starts if len(starts) == len(rounds) else None
