"""A target and its draft in memory, with what they share."""

import os
from dataclasses import dataclass
from typing import Any

import transformers

from .drafters.planner import LONGEST_AUTO, Costs
from .drafters.vocabulary import Vocabulary
from .errors import SpecdecError, first_line
from .events import Report, quiet
from .runners import loading, planning
from .runners.model import Model, ModelInfo
from .runners.source import Source, locate
from .settings import LoadOptions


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
        """Everything that can be refused is refused before any weights are fetched."""
        report("Reading the models' configs", None)
        (source, info), *drafts = plan_pair(target, draft, options, report)
        tokenizer = _tokenizer(source, tokenizer, report)
        eos = source.eos_token_ids()
        small = None
        for draft_source, draft_info in drafts:
            vocabulary = _match_vocabularies(source, tokenizer, draft_source)
            small = Draft(loading.load(draft_source, draft_info, report), draft_info, vocabulary)
        return cls(loading.load(source, info, report), info, small, tokenizer, eos)

    def costs(self, report: Report) -> Costs:
        """Measured at first use. They describe the machine, never a text."""
        assert self.draft is not None
        if self._costs is None:
            longest = min(LONGEST_AUTO, self.target.context - 1)
            runners = self.target.runner(1, longest + 1), self.draft.model.runner(1, 1)
            self._costs = Costs.measure(*runners, longest, report)
        return self._costs

    def describe(self) -> list[str]:
        lines = [f"Target {self.info}"]
        if self.draft:
            lines.append(f"Draft {self.draft.info}")
            if count := self.draft.vocabulary.renumbered:
                lines.append(f"The draft numbers {count:,} tokens differently; they are mapped.")
        return lines


def plan_pair(
    target: Any, draft: Any, options: LoadOptions, report: Report = quiet
) -> list[tuple[Source, ModelInfo]]:
    """How the target, then the draft if any, would be run. Refuses a pair that would not fit."""
    source = Source(target, report)
    plans = [(source, planning.plan(source, options))]
    if draft is not None:
        source = Source(draft, report)
        plans.append((source, planning.plan(source, options, is_draft=True)))
    planning.check_memory(plans)
    return plans


def _tokenizer(target: Source, given: Any, report: Report) -> Any:
    tokenizer = target.tokenizer() if given is None else given
    if isinstance(given, str | os.PathLike):
        folder = locate(str(given), report)
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        except (OSError, ValueError) as error:
            raise SpecdecError(
                f"Could not read the tokenizer {given}: {first_line(error)}"
            ) from error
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
