"""Reads the pairs file. It imports no torch, so that a mistake in the file is named at once."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, ValidationInfo, field_validator

from ..errors import SpecdecError, Unfit
from ..events import Report
from ..files.shipped import shipped
from ..files.yaml_entries import Entries
from ..settings import LoadOptions
from .naming import pinned

if TYPE_CHECKING:
    from .loaded_pair import LoadedPair


REVISION_KEYS = {"target": "revision", "draft": "draft_revision"}
_REVISION = "A branch, a tag or a commit's hash."


class Pair(LoadOptions):
    # The revisions are declared first, so that they can be written into the models' names.
    revision: str | None = Field(default=None, description=_REVISION)
    draft_revision: str | None = Field(default=None, description=_REVISION)
    target: str = Field(min_length=1, description="A hub id or a folder.")
    draft: str | None = Field(
        default=None, validate_default=True, description="A hub id, a folder or mtp."
    )
    tokenizer: str | None = Field(default=None, description="A hub id or a folder.")
    label: str | None = Field(default=None, description="The pair's name on the page.")

    @field_validator(*REVISION_KEYS)
    @classmethod
    def _at_its_revision(cls, name: str | None, about: ValidationInfo) -> str | None:
        key = REVISION_KEYS[str(about.field_name)]
        try:
            return pinned(name, about.data.get(key), key)
        except SpecdecError as error:
            raise Unfit(f"is refused: {error}") from None

    def load(self, report: Report) -> "LoadedPair":
        return self.place(report).set_up(report)

    def place(self, report: Report) -> "LoadedPair":
        from .loaded_pair import LoadedPair

        return LoadedPair.place(self.target, self.draft, self.tokenizer, self, report)

    def changed(self, changes: dict[str, Any]) -> "Pair":
        """A model that is replaced takes its revision with it."""
        stale = {key for model, key in REVISION_KEYS.items() if model in changes}
        return Pair.parse(self.model_dump(exclude=stale) | changes)


@dataclass(frozen=True)
class Catalogue:
    pairs: dict[str, Pair]
    without_gpu: str | None

    @classmethod
    def read(cls, path: Path | None = None) -> "Catalogue":
        file = Entries(path or shipped("configs/pairs.yaml"), "pairs", "without_gpu")
        pairs = file.parse(Pair)
        if not pairs:
            raise file.refusal("There are no pairs. Add one, with a target and a draft.", "pairs")
        catalogue = cls(pairs, file.text("without_gpu"))
        if catalogue.without_gpu:
            with file.blaming("without_gpu"):
                catalogue.get(catalogue.without_gpu)
        return catalogue

    @property
    def usual(self) -> str:
        """Names the pair for a machine that has no GPU and enough memory."""
        return self.without_gpu or next(iter(self.pairs))

    def with_pair(self, name: str, pair: Pair) -> "Catalogue":
        return Catalogue(self.pairs | {name: pair}, self.without_gpu)

    def get(self, name: str) -> Pair:
        if name not in self.pairs:
            raise SpecdecError(f"There is no pair called {name}. Use {', '.join(self.pairs)}.")
        return self.pairs[name]
