"""Defines what a decoder reports, as frozen data that `dataclasses.asdict` turns into JSON.

The format of recordings is generated from these classes, ranges included. So a change to a field
needs a new version in race/recording.py.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Literal

from annotated_types import Ge, Le

from .methods import find

NodeVerdict = Literal["accepted", "rejected", "discarded", "corrected", "bonus", "plain"]
DROPPED = "rejected", "discarded"  # A node with any other verdict is part of the text.
# A token is written by the draft model, by prompt lookup, by a user's own drafter or by the target.
if TYPE_CHECKING:
    NodeSource = str
else:
    NodeSource = Literal["model", "lookup", "custom", "target"]
# A token is chosen by the highest p, by the highest log p plus noise, or by the p/q test.
Rule = Literal["greedy", "noise", "ratio"]
FinishReason = Literal["eos", "stop", "length"]
_REPR_CHARACTERS = 60

Count = Annotated[int, Ge(0)]
Amount = Annotated[float, Ge(0)]
Share = Annotated[float, Ge(0), Le(1)]
NodeIndex = Annotated[int, Ge(-1)]  # an index in the round's nodes, or -1 for the text so far

# Slow work calls a Report with what it is doing and, if known, the share that is done. The Report
# may raise to cancel that work.
Report = Callable[[str, float | None], None]

# An Event is plain data with a `type`. The page draws Events, and a recording keeps them.
Event = dict[str, Any]
Events = Generator[Event, None, None]


def quiet(_activity: str, _done: float | None) -> None:
    """This Report shows nothing."""


@dataclass(frozen=True)
class Node:
    """Describes one token of a round, which is either a draft or the target's own."""

    token: Count
    text: str  # It is empty until a character is whole, or while it may start a stop string.
    parent: NodeIndex
    verdict: NodeVerdict
    source: NodeSource
    margin: float | None = None  # a kept token's lead over the runner-up, in logits


@dataclass(frozen=True)
class Option:
    """Describes a token that could have been chosen at one position."""

    token: Count
    text: str
    p: Share
    q: Share | None  # It is None where no draft model read the position.
    residual: Share | None  # Only the rule "ratio" sets it.
    noise: float | None  # Only the rule "noise" sets it.


@dataclass(frozen=True)
class Decision:
    """Describes how the target chose one token of the text."""

    after: NodeIndex  # that token's parent
    rule: Rule
    options: tuple[Option, ...]  # They are sorted by falling p.
    random: Share | None  # Under the rule "ratio", p/q had to exceed this number.


@dataclass(frozen=True)
class Chance:
    """Says how likely a token was at its position."""

    logprob: float  # under the target's own logits, before every sampling setting
    p: Share
    q: Share | None  # It is None where no draft model read the position.


@dataclass(frozen=True)
class Seconds:
    """Says where a round's time went. Only the first round has a prefill."""

    prefill: Amount
    draft: Amount
    target: Amount
    verify: Amount

    @property
    def decode(self) -> float:
        return self.draft + self.target + self.verify


@dataclass(frozen=True)
class HeadRound:
    """Describes a trained head's part in one round."""

    block: bool  # If so, one pass gave all its drafts. Otherwise each pass went one token deeper.
    read: Count  # It read the target's hidden states at so many positions.
    passes: Count
    # Each draft has DSpark's confidence, or else the head's probability. Other nodes have None.
    confidences: tuple[Share | None, ...]


@dataclass(frozen=True)
class Step:
    """Describes one round, which takes one pass of the target."""

    text: str  # the text that this round adds
    token_ids: list[Count]
    nodes: tuple[Node, ...]
    seconds: Seconds
    clock: Amount  # seconds on the sequence's stopwatch after this round, prefill included
    seed: int
    finish_reason: FinishReason | None = None
    notes: tuple[str, ...] = ()  # They tell the user of events, such as that drafting stopped.
    decisions: tuple[Decision, ...] = ()  # With `inspect`, there is one for each new token.
    # A Result has one for each node, or None if it was never judged. No stream or recording holds
    # them, so they have no part in whether two Steps are equal.
    chances: tuple[Chance | None, ...] = field(default=(), compare=False)
    head: HeadRound | None = None  # It is None unless a head ran in this round.


@dataclass(frozen=True)
class Stats:
    """Holds a run's figures, which docs/api.md defines."""

    new_tokens: Count
    drafted: Count
    accepted: Count
    acceptance_rate: Share
    alpha: Share
    target_passes: Count
    tokens_per_pass: Amount
    prefill_seconds: Amount
    decode_seconds: Amount
    tokens_per_second: Amount

    @classmethod
    def of(cls, steps: Sequence[Step]) -> "Stats":
        verdicts = Counter(node.verdict for step in steps for node in step.nodes)
        accepted, rejections = verdicts["accepted"], verdicts["rejected"]
        drafted = accepted + rejections + verdicts["discarded"]
        tokens = sum(len(step.token_ids) for step in steps)
        seconds = sum(step.seconds.decode for step in steps)
        return cls(
            new_tokens=tokens,
            drafted=drafted,
            accepted=accepted,
            acceptance_rate=_ratio(accepted, drafted),
            alpha=_ratio(accepted, accepted + rejections),
            target_passes=len(steps),
            tokens_per_pass=_ratio(tokens, len(steps)),
            prefill_seconds=sum(step.seconds.prefill for step in steps),
            decode_seconds=seconds,
            tokens_per_second=_ratio(tokens, seconds),
        )


@dataclass(frozen=True)
class Result:
    """Describes a finished run."""

    text: str
    token_ids: list[int]  # the new tokens, with the EOS
    finish_reason: FinishReason
    seed: int
    steps: tuple[Step, ...]
    stats: Stats

    @classmethod
    def of(cls, stream: Iterable[Step]) -> "Result":
        steps = tuple(stream)
        last = steps[-1]
        assert last.finish_reason is not None, "the stream was cut short"
        text = "".join(step.text for step in steps)
        token_ids = [token for step in steps for token in step.token_ids]
        return cls(text, token_ids, last.finish_reason, last.seed, steps, Stats.of(steps))

    def table(self) -> list[dict[str, Any]]:
        """Returns a row for each token that was drafted or written, for `pandas.DataFrame`."""
        return find("ui.export.table:tokens")(self.steps)

    def _repr_html_(self) -> str:
        """Jupyter and Colab call this. The drawing is imported only then, since it lies above."""
        return find("ui.notebook:of_result")(self)

    def __repr__(self) -> str:
        text = self.text[:_REPR_CHARACTERS] + "…" * (len(self.text) > _REPR_CHARACTERS)
        return (
            f"<Result {text!r}: tokens={len(self.token_ids)}, passes={len(self.steps)}, "
            f"finish_reason={self.finish_reason!r}, seed={self.seed}>"
        )


def notes_of(results: Iterable[Result]) -> list[str]:
    """Returns the notes of all steps, in order and without repeats."""
    notes = (note for result in results for step in result.steps for note in step.notes)
    return list(dict.fromkeys(notes))


def warn_of_notes(results: Iterable[Result], stacklevel: int = 3) -> None:
    for note in notes_of(results):
        warnings.warn(note, stacklevel=stacklevel)


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
