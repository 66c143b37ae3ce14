"""Works out, between rounds, why each token was chosen: p and q at its position."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..core import noise
from ..core.interfaces import Runner
from ..core.noise import Purpose
from ..core.sampling import Logits, Sampler
from ..core.sequence import TokenSequence
from ..core.text import spelling
from ..core.tree import Tree
from ..core.verifiers import Verdict, Verify, residual
from ..drafters.draft_model import DraftModel
from ..events import Decision, Option, Rule, Step
from .request import Request

_SHOWN = 4  # This many of the likeliest tokens are shown under p, under q and under the residual.


class Position(NamedTuple):
    """Where the target chose a token. When greedy, p and q are those at temperature 1."""

    context: list[int]
    node: int  # The token follows this node of the round's tree.
    drafts: list[int]
    token: int
    p: np.ndarray
    q: np.ndarray | None  # It is None if no draft model read the node.


Explain = Callable[[Step, Iterator[Position]], Step]


@dataclass
class Inspector:
    """Wraps a verifier, and keeps the logits that it saw until the round has been explained."""

    verifier: Verify
    target: Runner
    model: DraftModel | None
    sequences: Mapping[int, TokenSequence]
    # Each verdict comes with its logits and the text's length, by the id of the list of tokens.
    _seen: dict[int, tuple[Verdict, Logits, int]] = field(default_factory=dict)

    def verify(self, tree: Tree, logits: Logits, tokens: list[int], sampler: Sampler) -> Verdict:
        verdict = self.verifier(tree, logits, tokens, sampler)
        self._seen[id(tokens)] = verdict, logits, len(tokens)
        return verdict

    def seen(self, place: int) -> tuple[Verdict, Logits, int]:
        return self._seen[id(self.sequences[place].tokens)]

    def forget(self) -> None:
        self._seen.clear()

    def explained(self, steps: Mapping[int, Step], explain: Explain) -> dict[int, Step]:
        return {place: explain(step, self._positions(place, step)) for place, step in steps.items()}

    def _positions(self, place: int, step: Step) -> Iterator[Position]:
        tokens, sampler = self.sequences[place].tokens, self.sequences[place].sampler
        (tree, path, _), logits, length = self.seen(place)
        for depth, (node, token) in enumerate(zip(path, step.token_ids, strict=False)):
            context, model, q = tokens[: length + depth], self.model, None
            p = self.target.distribution(logits, node, sampler, context)
            if model and (read := model.logits_after(place, length, context[length:])):
                q = model.runner.distribution(*read, sampler, context)
            drafts = [tree.tokens[child] for child in tree.children(node)]
            yield Position(context, node, drafts, token, p, q)


def add_decisions(request: Request, step: Step, positions: Iterator[Position]) -> Step:
    return replace(step, decisions=tuple(_decision(request, at, step.seed) for at in positions))


def _decision(request: Request, at: Position, seed: int) -> Decision:
    position, p, q, tokenizer = len(at.context), at.p, at.q, request.backend_tokenizer
    rule: Rule = "greedy" if request.sampler.greedy else "noise"
    random, left = None, None
    if at.drafts and not request.fixes_text:
        rule, drafted = "ratio", np.array(at.drafts)
        random = float(noise.uniform(seed, Purpose.ACCEPT, position, drafted)[0])
        q = (np.arange(len(p)) == drafted).astype(float) if q is None else q
        left = residual(p, q)
    tops = (token for each in (p, q, left) if each is not None for token in _top(each))
    tokens = sorted({at.token, *at.drafts, *tops}, key=lambda token: (-p[token], token))
    luck = noise.gumbel(seed, Purpose.TARGET, position, np.array(tokens))
    options = tuple(
        Option(
            token,
            spelling(tokenizer, token) if tokenizer else "",
            _short(p[token]),
            None if q is None else _short(q[token]),
            None if left is None else _short(left[token]),
            _short(own) if rule == "noise" else None,
        )
        for token, own in zip(tokens, luck, strict=True)
    )
    return Decision(at.node - 1, rule, options, random)


def _top(weights: np.ndarray) -> list[int]:
    likely = np.flatnonzero(weights > weights.max() / 1000)
    return likely[np.argsort(-weights[likely], kind="stable")[:_SHOWN]].tolist()


def _short(value: float) -> float:
    """Keeps five digits, since these numbers make up most of a recording."""
    return float(f"{value:.5g}")
