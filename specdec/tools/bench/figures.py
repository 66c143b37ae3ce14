"""Computes the benchmark's figures from Steps. docs/bench.md defines each of them."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ...events import Stats, Step

_RESAMPLES = 4000

Amount = tuple[float, float]  # An Amount is some tokens and the seconds that they took.


@dataclass(frozen=True)
class Run:
    """A Run is one method's answer to one prompt."""

    steps: list[Step]
    prompt_tokens: int
    peer: str | None = None  # A peer's first round includes reading the prompt.
    comparable: bool = True  # It is true if the ids should be the baseline's.
    # In a batch, this holds the number of sequences that shared each round and its seconds.
    sharing: list[int] = field(default_factory=list)
    # A server tells no rounds apart. It gives only the numbers of drafts made and kept.
    drafts: tuple[int, int] | None = None

    @property
    def token_ids(self) -> list[int]:
        return [token for step in self.steps for token in step.token_ids]

    def whole(self) -> Amount:
        tokens, seconds = self.all_rounds()
        return tokens, self.steps[0].seconds.prefill + seconds

    def all_rounds(self) -> Amount:
        shares = zip(self.steps, self.sharing or itertools.repeat(1), strict=False)
        return len(self.token_ids), sum(step.seconds.decode / texts for step, texts in shares)

    def later_rounds(self) -> Amount:
        later = self.steps[1:]
        return sum(len(s.token_ids) for s in later), sum(s.seconds.decode for s in later)

    def first_token(self) -> Amount:
        return self.prompt_tokens, self.steps[0].clock

    def prefill(self) -> Amount:
        """Returns zeros where transformers drafts, because its first pass also checks drafts."""
        if self.peer is None:
            return self.prompt_tokens - 1, self.steps[0].seconds.prefill
        return self.first_token() if self.peer == "plain" or self.drafts else (0, 0)


def summarise(runs: Sequence[Run], baseline: Sequence[Run]) -> dict[str, Any]:
    """Returns one method's figures over some prompts, given the baseline's runs on the same."""
    stats = asdict(Stats.of([step for run in runs for step in run.steps]))
    stats["tokens_per_second"] = _rate(runs, Run.later_rounds if runs[0].peer else Run.all_rounds)
    stats["decode_seconds"] = sum(run.all_rounds()[1] for run in runs)
    if runs[0].peer:
        stats |= {"prefill_seconds": None, "decode_seconds": None}
    if runs[0].drafts:
        stats |= _from_counts(runs, stats["new_tokens"])
    later = [step for run in runs if not run.drafts for step in run.steps[1:]]
    waits = [step.seconds.decode / len(step.token_ids) for step in later for _ in step.token_ids]
    median, high = np.percentile(waits, [50, 95]).tolist() if waits else (None, None)
    same = [run.token_ids == other.token_ids for run, other in zip(runs, baseline, strict=True)]
    return {
        "prompts": len(runs),
        **stats,
        "seconds": sum(run.whole()[1] for run in runs),
        "tokens_per_second_with_prefill": _rate(runs, Run.whole),
        "prefill_tokens_per_second": _rate(runs, Run.prefill),
        **compare(runs, baseline),
        "first_token_seconds": float(np.median([run.steps[0].clock for run in runs])),
        "token_seconds_median": median,
        "token_seconds_p95": high,
        "same_text": all(same) if runs[0].comparable else None,
        "same_prompts": sum(same) if runs[0].comparable else None,
    }


def compare(runs: Sequence[Run], others: Sequence[Run]) -> dict[str, Any]:
    """Returns the speed-ups. If either side is a peer, both leave out their first round."""
    decoding = Run.later_rounds if runs[0].peer or others[0].peer else Run.all_rounds
    figures: dict[str, Any] = {}
    for name, amount in (("speedup", decoding), ("speedup_with_prefill", Run.whole)):
        paired = [(amount(run), amount(other)) for run, other in zip(runs, others, strict=True)]
        figures[name], interval = speedup(paired)
        # The sequences of a batch slow each other, so they are not independent samples.
        figures[f"{name}_interval"] = None if runs[0].sharing else interval
    return figures


def compare_reading(runs: Sequence[Run], others: Sequence[Run]) -> dict[str, Any]:
    """Returns the speed-up up to the first token, which both engines time in the same way."""
    paired = [(a.first_token(), b.first_token()) for a, b in zip(runs, others, strict=True)]
    return dict(zip(("speedup", "speedup_interval"), speedup(paired), strict=True))


def speedup(paired: Sequence[tuple[Amount, Amount]]) -> tuple[float | None, list[float] | None]:
    """Returns the ratio of the pooled rates, and its 95% interval by a paired bootstrap."""
    table = np.array([pair for pair in paired if pair[0][0] and pair[1][0]], float)
    if not len(table):
        return None, None

    def ratio(rows: np.ndarray) -> np.ndarray:  # [..., prompts, side, (tokens, seconds)]
        sums = rows.sum(axis=-3)
        rates = sums[..., 0] / sums[..., 1]
        return rates[..., 0] / rates[..., 1]

    if len(table) == 1:
        return float(ratio(table)), None
    random = np.random.default_rng(0)
    batches = (random.choice(table, (100, len(table))) for _ in range(_RESAMPLES // 100))
    ratios = np.concatenate([ratio(batch) for batch in batches])
    return float(ratio(table)), np.percentile(ratios, [2.5, 97.5]).tolist()


def parting(run: Run, baseline: Run) -> int | None:
    """Returns the index of the first new token that differs, if none should."""
    ours, theirs = run.token_ids, baseline.token_ids
    if not run.comparable or ours == theirs:
        return None
    differing = (i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b)
    return next(differing, min(len(ours), len(theirs)))


def _from_counts(runs: Sequence[Run], tokens: int) -> dict[str, Any]:
    """Each pass gives its kept drafts and one more token, unless the text ends among them."""
    drafted, accepted = map(sum, zip(*(run.drafts for run in runs if run.drafts), strict=True))
    passes = max(tokens - accepted, len(runs))
    return {
        "drafted": drafted,
        "accepted": accepted,
        "acceptance_rate": accepted / drafted if drafted else 0.0,
        "alpha": None,
        "target_passes": passes,
        "tokens_per_pass": tokens / passes,
    }


def _rate(runs: Sequence[Run], amount: Callable[[Run], Amount]) -> float | None:
    tokens, seconds = map(sum, zip(*map(amount, runs), strict=True))
    return tokens / seconds if tokens and seconds else None
