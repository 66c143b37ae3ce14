"""Decides what is measured: our methods at their gammas, and other engines' as peers."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Literal, get_args

from ...errors import SpecdecError, prefixed
from ...methods import AUTO, BASELINE, Method, Propose
from ...settings import Batching, LoadOptions, Settings
from .llama_cpp.options import LlamaOptions

PeerKind = Literal["plain", "assisted", "lookup", "llama.cpp"]
PEERS = get_args(PeerKind)
_USUAL = Method.of("chain", 3), Method.of("chain", 5), Method.of("tree"), Method.of("lookup")


class Lineup:
    def __init__(
        self,
        methods: Sequence[str] = (),
        gammas: Sequence[str] = (),
        peers: Sequence[str] = (),
        peer_dtype: str = "auto",
        memory_by_task: bool = False,
        batch_size: int | str = 1,
        drafter: Propose | None = None,
        llama_cpp: LlamaOptions | None = None,
    ) -> None:
        """Checks the flags. Each of the first three may be repeated, or hold a list with commas."""
        named = [*_split(methods), *([drafter] if drafter else [])]
        every = itertools.product(named or ["auto"], _split(gammas) or ["auto"])
        checked = (Settings.parse({"method": name, "gamma": gamma}) for name, gamma in every)
        self._asked = [Method.of(settings.method, settings.gamma) for settings in checked]
        self._if_allowed = () if named or gammas else _USUAL
        with prefixed("The peers'"):
            self.peer_dtype = LoadOptions.parse({"dtype": peer_dtype}).dtype
        self.batch_size = Batching.parse({"batch_size": batch_size}).batch_size
        self.memory_by_task, self._peers = memory_by_task, _split(peers)
        if self._peers != ["none"] and (unknown := [p for p in self._peers if p not in PEERS]):
            raise SpecdecError(
                f"peers cannot hold {unknown[0]!r}. Use some of {', '.join(PEERS)}; or none alone."
            )
        self.llama_cpp = llama_cpp
        if "llama.cpp" in self._peers and not llama_cpp:
            raise SpecdecError("llama.cpp needs the target as a GGUF file. Give one with --gguf.")
        if llama_cpp and self._peers and "llama.cpp" not in self._peers:
            raise SpecdecError("--gguf is for llama.cpp. Add llama.cpp to --peers.")
        alone = memory_by_task or llama_cpp or self._peers not in ([], ["none"])
        if self.batch_size > 1 and alone:
            raise SpecdecError(
                "The peers, and memory by task, are measured a prompt at a time. "
                "Leave them out, or leave out batch_size."
            )

    def resolve(self, resolve: Callable[[Method], Method]) -> dict[str, Method]:
        """Returns the methods that will really run, by name, with the baseline first."""
        lanes = {"baseline": BASELINE}
        for method in self._asked:
            real = resolve(method)
            lanes.setdefault(_label(method if method == AUTO else real), real)
        for method in self._if_allowed:
            with contextlib.suppress(SpecdecError):
                if (real := resolve(method)) not in lanes.values():
                    lanes[_label(real)] = real
        return lanes

    def peers_for(self, has_draft: bool) -> list[str]:
        """Returns the ways in which transformers is to generate."""
        if self.batch_size > 1 or self._peers == ["none"]:
            return []
        if "assisted" in self._peers and not has_draft:
            raise SpecdecError("The assisted peer needs a draft model. Give one with --draft.")
        asked = self._peers or [peer for peer in PEERS if has_draft or peer != "assisted"]
        return [peer for peer in asked if peer != "llama.cpp"]


def _label(method: Method) -> str:
    return method.name if method.gamma == "auto" else f"{method.name} {method.gamma}"


def _split(values: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(part.strip() for value in values for part in value.split(",")))
