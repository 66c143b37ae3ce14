"""Works out the figures of each load, and the load at which a gain is gone."""

from collections.abc import Callable, Sequence

import numpy as np

from ....race.race import LANES
from ..tables import Data
from .traffic import Turn

LEAST_GAIN = 1.05
GAINS = "reader", "total"


def _reader(turns: Sequence[Turn]) -> float | None:
    amounts = [answer.after_the_first() for turn in turns for answer in turn.answers]
    tokens, seconds = map(sum, zip(*amounts, strict=True))
    return tokens / seconds if tokens else None


def _total(turns: Sequence[Turn]) -> float | None:
    return sum(turn.tokens for turn in turns) / sum(turn.seconds for turn in turns) or None


def _of_server(turns: Sequence[Turn]) -> Data:
    answers = [answer for turn in turns for answer in turn.answers]
    drafts = [answer.drafts for answer in answers if answer.drafts]
    median, high = np.percentile([answer.chunks[0].clock for answer in answers], [50, 95]).tolist()
    return {
        "tokens": sum(answer.tokens or 0 for answer in answers),
        "reader_tokens_per_second": _reader(turns),
        "total_tokens_per_second": _total(turns),
        "first_token_seconds_median": median,
        "first_token_seconds_p95": high,
        "drafted": sum(each.drafted for each in drafts) if drafts else None,
        "accepted": sum(each.accepted for each in drafts) if drafts else None,
    }


def _gain(
    rate: Callable[[Sequence[Turn]], float | None], ours: Sequence[Turn], theirs: Sequence[Turn]
) -> tuple[float | None, list[float] | None]:
    """Returns the ratio, and its lowest and highest value in a repeat.

    Requests that run together slow each other, so only whole turns are independent samples.
    """

    def ratio(one: Sequence[Turn], other: Sequence[Turn]) -> float | None:
        above, below = rate(one), rate(other)
        return above / below if above and below else None

    each = [found for a, b in zip(ours, theirs, strict=True) if (found := ratio([a], [b]))]
    return ratio(ours, theirs), [min(each), max(each)] if each else None


def of_load(load: int, ours: Sequence[Turn], theirs: Sequence[Turn]) -> Data:
    texts = [[answer.text for turn in turns for answer in turn.answers] for turns in (ours, theirs)]
    figures: Data = {"concurrency": load, "requests": len(texts[0])}
    figures |= dict(zip(LANES, map(_of_server, (ours, theirs)), strict=True))
    for name, rate in zip(GAINS, (_reader, _total), strict=True):
        figures[f"{name}_speedup"], figures[f"{name}_speedup_range"] = _gain(rate, ours, theirs)
    return figures | {"same_texts": sum(a == b for a, b in zip(*texts, strict=True))}


def has_gain(figures: Data, name: str) -> bool:
    """A gain must be worth having, and must show in every repeat."""
    speedup, span = figures[f"{name}_speedup"], figures[f"{name}_speedup_range"]
    return bool(span) and speedup >= LEAST_GAIN and span[0] > 1


def gone_at(loads: Sequence[Data], name: str) -> int | None:
    """Returns the lowest load from which on none has a gain, or None if the highest has one."""
    gone = None
    for figures in loads:
        if figures[f"{name}_speedup"] is not None:
            gone = None if has_gain(figures, name) else gone or figures["concurrency"]
    return gone
