"""Describes a race before it starts: its prompt, settings, models and machine."""

import datetime
from pathlib import PurePath
from typing import Any

from ..backends import machine
from ..engine.request import Request
from ..events import Event
from ..loading.loaded_pair import LoadedPair
from ..methods import BASELINE, Method
from .flat_settings import recorded
from .recording import MAX_MESSAGES

_NO_CHAT = "This is not a chat model, so it continues the prompt instead of answering it."
_CACHES = {"Target": 2, "Draft": 1}  # Each lane has its own cache of the target.


def start_event(request: Request, rival: Method = BASELINE) -> Event:
    event: Event = {
        "type": "start",
        **_asked(request),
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
        compared["tokenizers"] = spec.doubt or ""  # The page words what a head reads by itself.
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


def _asked(request: Request) -> dict[str, Any]:
    """Returns the prompt and the settings. Their `chat` says whether a template is still to come.

    A prompt that is neither a string nor a plain conversation is shown as the target read it.
    """
    given, settings = request.given, recorded(request.settings)
    if isinstance(given, str):
        return {"prompt": given, "settings": settings}
    if _is_plain_conversation(given):
        *earlier, last = given
        before = {"earlier": earlier} if earlier else {}
        return {"prompt": last["content"], "settings": settings | {"chat": True}, **before}
    text = " ".join(map(str, request.prompt))
    if (tokenizer := request.backend_tokenizer) is not None:
        text = tokenizer.decode(request.prompt, skip_special_tokens=False)
    return {"prompt": text, "settings": settings | {"chat": False}}


def _is_plain_conversation(prompt: list[Any]) -> bool:
    """Whether a recording can hold these messages whole, and the user speaks first and last."""
    if isinstance(prompt[0], int) or any(m.keys() != {"role", "content"} for m in prompt):
        return False
    roles = [message["role"] for message in prompt if message["role"] != "system"]
    return (
        len(prompt) <= MAX_MESSAGES + 1
        and all(role in ("user", "assistant") for role in roles)
        and prompt[-1]["role"] == "user" == roles[0]
    )


def _notes(request: Request) -> list[str]:
    tokenizer, method = request.pair.tokenizer, request.method
    notes = [_NO_CHAT] if tokenizer is not None and not tokenizer.chat_template else []
    if method.gamma != request.settings.gamma == "auto" and method.propose is None:
        notes.append(
            f"With the {request.settings.verifier} verifier, auto is a {method.name} with "
            f"gamma {method.gamma}: if timings sized the drafts, a seed would not repeat."
        )
    return notes
