"""Picks each peer's best settings, on a prompt that is not measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from ...engine.prompts import encode
from ...engine.request import Request
from ...errors import quoted
from ...events import Report, Step
from .peer_models import PeerModels
from .peers import Peer

# The answer both repeats this prompt and adds to it, so it resembles a mix of the shipped tasks.
_PROMPT = (
    "The swimming pool on Mill Road opens at seven on weekdays and at nine at weekends. Children "
    "under eight must come with an adult. Tell a parent these rules, and why they make sense."
)
_FAR_BEHIND = 1.5  # A dtype is dropped if its first trial takes this many times the best time.


def _assistant(tokens: int, schedule: str, threshold: float) -> dict[str, Any]:
    return {
        "num_assistant_tokens": tokens,
        "num_assistant_tokens_schedule": schedule,
        "assistant_confidence_threshold": threshold,
    }


CANDIDATES: dict[str, list[dict[str, Any]]] = {
    "plain": [{}],
    "assisted": [
        _assistant(20, "constant", 0.4),  # This is transformers' default.
        _assistant(8, "constant", 0.2),
        _assistant(2, "constant", 0.0),
        _assistant(4, "constant", 0.0),
        _assistant(5, "heuristic_transient", 0.0),
    ],
    "lookup": [
        {"prompt_lookup_num_tokens": tokens, "max_matching_ngram_size": longest}
        for tokens, longest in ((5, 2), (2, 3), (5, 4), (10, 3))
    ],
}


@dataclass
class Trial:
    dtype: str  # For llama.cpp, it is the file's label.
    options: dict[str, Any]
    tokens: int = 0  # A trial that ran out of time has fewer than the others.
    seconds: float | None = None  # They include the prefill, except for llama.cpp.
    problem: str | None = None
    chosen: bool = False


def practice(like: Request, tokens: int, prompt_tokens: int | None = None) -> Request:
    """Returns a request for the practice prompt, with the same sampling and no early end."""
    pair, settings = like.pair, like.settings
    kwargs = settings.chat_template_kwargs
    ids = encode(_PROMPT, pair.tokenizer, settings.chat, pair.target.vocab_size, inf, kwargs)
    length = min(tokens, settings.max_new_tokens)
    changes = {"max_new_tokens": length, "eos_token_id": (), "stop": (), "seed": 0}
    room = prompt_tokens or pair.target.context // 2
    return Request(pair, ids[-room:], settings.model_copy(update=changes))


def choose(
    kind: str, models: PeerModels, like: Request, report: Report
) -> tuple[Peer | None, list[Trial]]:
    """Returns the peer that would be quickest over a whole answer, and all the trials."""
    request = practice(like, 32 if like.pair.plan.device == "cpu" else 128)
    trials, best, winner, chosen = [], inf, None, None
    for dtype in models.dtypes:
        activity = f"Trying transformers' {kind} generation in {dtype}"
        for index, options in enumerate(CANDIDATES[kind]):
            report(activity, index / len(CANDIDATES[kind]))
            trials.append(trial := Trial(dtype, options))
            try:
                peer = models.peer(kind, dtype, options)
                if index == 0:
                    peer.run(practice(like, 3, prompt_tokens=3))  # This warms it up.
                steps = peer.run(request, best)  # Past the best time, it has lost.
            except Exception as error:  # transformers raises errors of many kinds.
                trial.problem = quoted(error)
                break
            trial.tokens, trial.seconds = sum(len(s.token_ids) for s in steps), steps[-1].clock
            if (whole := _projected(steps, like.limit)) < best:
                chosen, best, winner = peer, whole, trial
            elif index == 0 and whole > _FAR_BEHIND * best:
                break  # Other settings would not make up for this dtype.
    if winner:
        winner.chosen = True
    return chosen, trials


def _projected(steps: Sequence[Step], limit: int) -> float:
    """Estimates a whole answer's seconds, in which the prefill weighs less than in a trial."""
    first, later = steps[0], sum(len(step.token_ids) for step in steps[1:])
    pace = (steps[-1].clock - first.clock) / later if later else 0.0
    return first.clock + pace * (limit - len(first.token_ids))
