"""The pairs file: named model pairs, and which of them is the default.

Reading it imports no torch, so that a mistake in it is named at once.
"""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from .errors import SpecdecError
from .events import Report
from .files import read_yaml, shipped
from .settings import Checked, LoadOptions

if TYPE_CHECKING:
    from .loaded_pair import LoadedPair


class Pair(LoadOptions):
    target: str = Field(min_length=1, description="A hub id or a folder.")
    draft: str | None = Field(default=None, description="A hub id or a folder.")
    tokenizer: str | None = Field(default=None, description="A hub id or a folder.")
    label: str | None = Field(default=None, description="The pair's name on the page.")

    def load(self, report: Report) -> "LoadedPair":
        from .loaded_pair import LoadedPair

        return LoadedPair.load(self.target, self.draft, self.tokenizer, self, report)

    def place(self, report: Report) -> "LoadedPair":
        from .loaded_pair import LoadedPair

        return LoadedPair.place(self.target, self.draft, self.tokenizer, self, report)

    def changed(self, changes: dict[str, Any]) -> "Pair":
        return Pair.parse(self.model_dump() | changes)


class _File(Checked):
    pairs: dict[str, dict[str, Any]] = Field(
        min_length=1, description="It holds named pairs, each with a target and a draft."
    )
    without_gpu: str | None = Field(default=None, description="The name of one of the pairs.")


@dataclass(frozen=True)
class Catalogue:
    pairs: dict[str, Pair]
    without_gpu: str | None

    @classmethod
    def read(cls, path: Path | None = None) -> "Catalogue":
        path = path or shipped("configs/pairs.yaml")
        content, where = read_yaml(path), str(path)
        try:
            file = _File.parse(content)
            pairs = {}
            for name, entry in file.pairs.items():
                where = f"{path}, pair {name}"
                pairs[name] = Pair.parse(entry)
            where = f"{path}, without_gpu"
            catalogue = cls(pairs, file.without_gpu)
            if file.without_gpu:
                catalogue.get(file.without_gpu)
        except SpecdecError as error:
            raise SpecdecError(f"{where}: {error}") from None
        return catalogue

    def get(self, name: str) -> Pair:
        if name not in self.pairs:
            raise SpecdecError(f"There is no pair called {name}. Use {', '.join(self.pairs)}.")
        return self.pairs[name]

    def default(self, changes: dict[str, Any]) -> tuple[str, Pair]:
        """With these changes: the first pair that fits the GPU, or else the one for a CPU."""
        from .loaded_pair import plan_pair
        from .runners.devices import best_device

        fallback = self.without_gpu or next(iter(self.pairs))
        device = changes.get("device", "auto")
        if (best_device() if device == "auto" else device) == "cpu":
            return fallback, self.pairs[fallback].changed(changes)
        for name in self.pairs:
            pair = self.pairs[name].changed(changes)
            with contextlib.suppress(SpecdecError):  # too large, gated or out of reach
                plans = plan_pair(pair.target, pair.draft, pair, glance=True)
                if not any("cpu" in info.device for _, info in plans):
                    return name, pair
            if name == self.without_gpu:
                break
        on_cpu = {"device": "cpu"} if device == "auto" else {}
        return fallback, self.pairs[fallback].changed(changes | on_cpu)
