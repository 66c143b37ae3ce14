"""Describes a race before it starts: its prompt, settings, models and machine."""

import datetime
from pathlib import PurePath
from typing import Any

from ..backends import machine
from ..engine.request import Request
from ..events import Event
from ..loading.loaded_pair import LoadedPair
from ..methods import BASELINE, Method
from ..template_kwargs import THINKING
from .flat_settings import recorded

_NO_CHAT = "This is not a chat model, so it continues the prompt instead of answering it."
_NO_THINKING = "Thinking changes nothing here: no chat template with that switch is in use."
_CACHES = {"Target": 2, "Draft": 1}  # Each lane has its own cache of the target.


def start_event(request: Request, rival: Method = BASELINE) -> Event:
    event: Event = {
        "type": "start",
        "prompt": _prompt(request),
        "settings": recorded(request.settings),
        "seed": str(request.sampler.seed),  # JavaScript would round a long number.
        "method": {"name": request.method.name, "gamma": request.method.gamma},
        "limit": request.limit,
        "models": models(request.pair, request.tokens),
        "machine": machine.name(request.pair.plan),
        "date": datetime.date.today().isoformat(),
        "notes": _notes(request),
    }
    if rival != BASELINE:
        event["rival"] = {"name": rival.name, "gamma": rival.gamma}
    if passes := request.pair.pass_seconds:
        event["passes"] = [{"tokens": rows, "seconds": seconds} for rows, seconds in passes]
    return event


def models(loaded: LoadedPair, tokens: int) -> list[dict[str, Any]]:
    compared: dict[str, Any] = {}
    if loaded.draft:
        vocabulary = loaded.draft.vocabulary
        compared = {"renumbered": vocabulary.renumbered, "tokenizers": vocabulary.finding}
    if head := loaded.head:
        spec = head.head.spec
        compared["tokenizers"] = ""  # The page words what a head reads by itself.
        compared["head"] = {
            "kind": spec.title,
            "taps": list(spec.taps),
            "layers": head.tables.depth,
            "block": spec.block or 0,
        }
    return [
        model.plan.as_data()
        | {
            "role": model.role,
            "name": PurePath(model.plan.name).name,
            "weight_bytes": model.weight_bytes,
            "cache_bytes": model.cache_bytes,
            "cache_tokens": tokens,
            "caches": _CACHES[model.role],
        }
        | (compared if model.role == "Draft" else {"renumbered": 0})
        for model in loaded.footprints(tokens)
    ]


def _prompt(request: Request) -> str:
    """Returns a string as it was typed, and messages or ids as the target read them."""
    if request.typed is not None:
        return request.typed
    if (tokenizer := request.backend_tokenizer) is None:
        return " ".join(map(str, request.prompt))
    return tokenizer.decode(request.prompt, skip_special_tokens=False)


def _notes(request: Request) -> list[str]:
    tokenizer, method = request.pair.tokenizer, request.method
    notes = [_NO_CHAT] if tokenizer is not None and not tokenizer.chat_template else []
    notes += [
        _NO_THINKING if key == THINKING else f"No chat template in use reads {key:.60}."
        for key in request.unread
    ]
    if method.gamma != request.settings.gamma == "auto" and method.propose is None:
        notes.append(
            f"With the {request.settings.verifier} verifier, auto is a {method.name} with "
            f"gamma {method.gamma}: if timings sized the drafts, a seed would not repeat."
        )
    return notes
