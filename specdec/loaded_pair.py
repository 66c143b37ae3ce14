"""A target and its draft in memory, with what they share."""

import contextlib
import os
import threading
from dataclasses import dataclass, replace
from typing import Any

from .drafters.costs import Costs
from .drafters.vocabulary import Vocabulary
from .errors import SpecdecError
from .events import Report, quiet
from .runners import loading, placement, planning
from .runners.memory import shortage_refused
from .runners.model import Footprint, Model, ModelInfo
from .runners.source import Source, open_tokenizer
from .settings import LoadOptions

_TO_FIT = "Pick a smaller pair, set quantize to 4bit or close other programs."
_TIMING = threading.Lock()  # two threads would time each other


@dataclass(frozen=True)
class Draft:
    model: Model
    info: ModelInfo
    vocabulary: Vocabulary


@dataclass
class LoadedPair:
    target: Model
    info: ModelInfo
    draft: Draft | None
    tokenizer: Any
    eos: tuple[int, ...]
    _costs: Costs | None = None

    @classmethod
    def load(
        cls, target: Any, draft: Any, tokenizer: Any, options: LoadOptions, report: Report = quiet
    ) -> "LoadedPair":
        return cls.place(target, draft, tokenizer, options, report).set_up(report)

    @classmethod
    @shortage_refused("loading the models", _TO_FIT)
    def place(
        cls, target: Any, draft: Any, tokenizer: Any, options: LoadOptions, report: Report = quiet
    ) -> "LoadedPair":
        """The first half of `load`, which runs nothing on the device: ZeroGPU has none yet.

        Everything that can be refused is refused before any weights are fetched.
        """
        report("Reading the models' configs", None)
        (source, info), *drafts = plan_pair(target, draft, options, report)
        tokenizer = _tokenizer(source, tokenizer, report)
        eos = source.eos_token_ids()
        small = None
        for draft_source, draft_info in drafts:
            vocabulary = _match_vocabularies(source, tokenizer, draft_source)
            small = Draft(loading.load(draft_source, draft_info, report), draft_info, vocabulary)
        return cls(loading.load(source, info, report), info, small, tokenizer, eos)

    def precompile(self) -> None:
        """Between `place` and `set_up`, with no GPU at hand: makes the latter quicker."""
        loading.precompile(self.target, self.info)
        if self.draft:
            loading.precompile(self.draft.model, self.draft.info)

    @shortage_refused("warming up", _TO_FIT)
    def set_up(self, report: Report = quiet) -> "LoadedPair":
        """The second half of `load`: the placed pair, checked on its device and warmed up."""
        target, info = loading.set_up(self.target, self.info, report)
        draft = self.draft
        if draft:
            draft = Draft(*loading.set_up(draft.model, draft.info, report), draft.vocabulary)
        return replace(self, target=target, info=info, draft=draft)

    @shortage_refused("timing the models", _TO_FIT)
    def costs(self, report: Report) -> Costs:
        """Measured at first use. They describe the machine, never a text."""
        with _TIMING if self._costs is None else contextlib.nullcontext():
            if self._costs is None:
                draft = self.draft.model if self.draft else None
                self._costs = Costs.measure(self.target, draft, report)
            return self._costs

    @property
    def takes_no_tree(self) -> str | None:
        """The name of a model that does not."""
        if not self.target.takes_trees:
            return self.info.name
        return self.draft.info.name if self.draft and not self.draft.model.takes_trees else None

    def footprints(self, tokens: int = 0) -> list[Footprint]:
        """With caches for a prompt and answer of so many tokens; none before `set_up`."""
        models = [("Target", self.target, self.info)]
        if self.draft:
            models.append(("Draft", self.draft.model, self.draft.info))
        return [
            Footprint(role, info, model.memory_bytes, model.cache_bytes(min(tokens, model.context)))
            for role, model, info in models
        ]

    def describe(self) -> list[str]:
        lines = [f"Target {self.info}"]
        if self.draft:
            lines.append(f"Draft {self.draft.info}")
            lines.append(self.draft.vocabulary.finding)
        infos = [self.info, self.draft.info] if self.draft else [self.info]
        return [*lines, *dict.fromkeys(note for info in infos for note in info.left_out)]


def plan_pair(
    target: Any, draft: Any, options: LoadOptions, report: Report = quiet, glance: bool = False
) -> list[placement.Plan]:
    """How the target, then the draft if any, would be run. Refuses a pair that would not fit."""
    given = [target] if draft is None else [target, draft]
    plans = planning.plan([Source(model, report, glance) for model in given], options)
    placement.check_memory(plans)
    return plans


def _tokenizer(target: Source, given: Any, report: Report) -> Any:
    tokenizer = target.tokenizer() if given is None else given
    if isinstance(given, str | os.PathLike):
        tokenizer = open_tokenizer(str(given), report)
    if tokenizer is not None and not hasattr(tokenizer, "backend_tokenizer"):
        raise SpecdecError(
            f"{type(tokenizer).__name__} cannot stream text. Give a transformers tokenizer that "
            "has a tokenizer.json."
        )
    return tokenizer


def _match_vocabularies(target: Source, tokenizer: Any, draft: Source) -> Vocabulary:
    sizes = (source.config.get_text_config().vocab_size for source in (target, draft))
    own = draft.tokenizer() if tokenizer is not None else None
    tokens = () if own is None else (tokenizer.get_vocab(), own.get_vocab())
    return Vocabulary(*sizes, *tokens)
