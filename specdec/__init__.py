"""Exact, fast speculative decoding. The names below are the whole public library."""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import SpecdecError
from .events import Result, Stats, Step

if TYPE_CHECKING:
    from . import classic, theory
    from .decoder import Decoder
    from .engine.conversation import Conversation
    from .race.race import Race

__all__ = [
    "Conversation",
    "Decoder",
    "Race",
    "Result",
    "SpecdecError",
    "Stats",
    "Step",
    "classic",
    "theory",
]


def __getattr__(name: str) -> Any:
    # torch and transformers take seconds to import, which `specdec --help` should not wait for.
    homes = {"Conversation": ".engine.conversation", "Decoder": ".decoder", "Race": ".race.race"}
    if module := homes.get(name):
        return getattr(importlib.import_module(module, __name__), name)
    if name in ("classic", "theory"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module 'specdec' has no attribute {name!r}")
