"""The exactness test runs thousands of rounds at one position, through the real verifiers."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from ..core.sampling import Sampler
from ..core.text import spelling
from ..core.tree import Tree
from ..core.verifiers import COUPLED, MISTAKE, REJECTION, Verifier
from ..engine.inspection import Position
from ..engine.request import Request
from ..engine.session import Session
from ..errors import SpecdecError
from ..events import Report, Step, quiet

SAMPLES = 10_000
SEARCHED = 16  # positions of the answer
_KEPT = 100  # This many of the likeliest tokens of p and of q are kept. The rest count as one.
_BARS = 8
_LEAST_EXPECTED = 5  # The chi-squared test holds only if every bin expects this many samples.

VARIANTS = {"coupled": COUPLED, "rejection": REJECTION, "mistake": MISTAKE}


@dataclass(frozen=True)
class Exactness:
    """Holds what the test found. Each mapping is by the name of a verifier."""

    answer: str  # The sampled token follows this much of the answer.
    distances: dict[str, float]  # the total variation between the samples and p
    p_values: dict[str, float | None]  # of the chi-squared test; None if only one token can occur
    _rows: tuple[dict[str, Any], ...] = field(repr=False)

    @classmethod
    def of(cls, like: Request) -> "Exactness":
        if like.pair.tokenizer is None:
            raise SpecdecError("This test needs a tokenizer. Load the model with one.")
        position, *_, last = experiment(sampling_request(like), quiet)
        found = last["variants"]
        columns = {"text": [*position["tokens"], "(any other)"]} | {n: position[n] for n in "pq"}
        columns |= {name: [n / last["count"] for n in own["counts"]] for name, own in found.items()}
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        distances, p_values = ({n: found[n][key] for n in found} for key in ("distance", "p_value"))
        return cls(position["answer"], distances, p_values, tuple(rows))

    def table(self) -> list[dict[str, Any]]:
        """Returns a row for each likely token: its p and q, and its share under each verifier."""
        return [dict(row) for row in self._rows]


def sampling_request(like: Request) -> Request:
    """Greedy decoding has no distribution to converge on, so it is sampled at temperature 1."""
    if not like.pair.draft:
        raise SpecdecError("This test needs a draft model. Pick a pair that has one.")
    changes = {
        "method": "chain",
        "gamma": 4,
        "temperature": like.settings.temperature or 1.0,
        "max_new_tokens": SEARCHED,
        "seed": like.sampler.seed,
        "stop": (),
    }
    return Request(like.pair, like.prompt, like.settings.model_copy(update=changes))


def experiment(request: Request, report: Report) -> Iterator[dict[str, Any]]:
    """Yields an event that says what is sampled, and then the counts as they grow."""
    at = _telling_position(request, report)
    assert at.q is not None
    tokens, p, q = _condensed(at.p, at.q)
    bars = np.argsort(-np.maximum(p, q)[:-1], kind="stable")[:_BARS]
    bars = bars[np.argsort(-p[bars], kind="stable")]
    bin_of = np.full(len(p), len(bars))
    bin_of[bars] = range(len(bars))
    expected = np.bincount(bin_of, p)
    tokenizer = request.backend_tokenizer
    assert tokenizer is not None
    yield {
        "type": "position",
        "answer": tokenizer.decode(at.context[len(request.prompt) :], skip_special_tokens=False),
        "temperature": request.sampler.temperature,
        "tokens": [spelling(tokenizer, token) for token in tokens[bars].tolist()],
        "p": expected.tolist(),
        "q": np.bincount(bin_of, q).tolist(),
        "samples": SAMPLES,
    }
    counts, done = {name: np.zeros(len(expected), int) for name in VARIANTS}, 0
    for total in np.unique(np.geomspace(10, SAMPLES, 40).round().astype(int)).tolist():
        seeds = [(request.sampler.seed + 1 + n) % 2**64 for n in range(done, total)]
        for name, verifier in VARIANTS.items():
            drawn = bin_of[first_tokens(verifier, p, q, seeds)]
            counts[name] += np.bincount(drawn, minlength=len(expected))
        done = total
        found = {name: _compare(own, expected) for name, own in counts.items()}
        yield {"type": "samples", "count": total, "variants": found}


def first_tokens(verifier: Verifier, p: np.ndarray, q: np.ndarray, seeds: list[int]) -> list[int]:
    """For each seed, drafts one token from q and returns the first that the verifier gives."""
    with np.errstate(divide="ignore"):
        target, draft = np.log([p, p]), np.log(q)
    tokens = []
    for sampler in (Sampler(seed, temperature=1) for seed in seeds):
        guess = sampler.choose(draft, 1, verifier.draft_noise).token
        tree = Tree.chain([0]).grow(0, guess, "model", q)
        tokens.append(verifier.verify(tree, target, [0], sampler).choices[0].token)
    return tokens


def _telling_position(request: Request, report: Report) -> Position:
    """Returns the position, among the answer's first few, at which the mistake shows most."""
    seen: list[Position] = []

    def collect(step: Step, positions: Iterator[Position]) -> Step:
        seen.extend(at for at in positions if at.q is not None)
        return step

    for _ in Session([request], report=report).steps(collect):
        report("Finding a position where the two models differ", len(seen) / SEARCHED)
    if not seen:
        raise SpecdecError("The prompt leaves no room for a draft. Shorten it.")

    def bias(at: Position) -> float:
        assert at.q is not None
        kept = np.minimum(at.p, at.q)
        return float(np.abs(kept - kept.sum() * at.p).max())

    return max(seen, key=bias)


def _condensed(p: np.ndarray, q: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the likely tokens, and p and q over them with a last bin for all the others."""
    tokens = np.union1d(*(np.argsort(-each)[:_KEPT] for each in (p, q)))
    tokens = tokens[np.maximum(p, q)[tokens] > 0]
    p, q = (np.append(each[tokens], np.delete(each, tokens).sum()).astype(float) for each in (p, q))
    return tokens, p / p.sum(), q / q.sum()


def _compare(counts: np.ndarray, p: np.ndarray) -> dict[str, Any]:
    distance = np.abs(counts / counts.sum() - p).sum() / 2
    return {"counts": counts.tolist(), "distance": float(distance), "p_value": p_value(counts, p)}


def p_value(counts: np.ndarray, p: np.ndarray) -> float | None:
    """Runs Pearson's chi-squared test with the rarest bins pooled, unless only one bin is left."""
    if counts[p == 0].any():
        return 0.0
    order = np.argsort(p)
    expected, seen = counts.sum() * p[order], counts[order]
    pooled = max(1, int(np.sum(expected < _LEAST_EXPECTED)))
    pooled += expected[:pooled].sum() < _LEAST_EXPECTED
    expected, seen = (np.append(each[:pooled].sum(), each[pooled:]) for each in (expected, seen))
    if len(expected) < 2:
        return None
    halves = torch.tensor([len(expected) - 1, ((seen - expected) ** 2 / expected).sum()]) / 2
    return float(torch.special.gammaincc(*halves))
