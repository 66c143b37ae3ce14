"""A draft model in memory, with the way in which its tokens line up with the target's."""

from dataclasses import dataclass
from typing import Any

from ..backends import devices
from ..backends.model import Model
from ..backends.plan import ModelPlan
from ..drafters.draft_model import DraftModel, MappedDraftModel
from ..drafters.planner.costs import Costs
from ..drafters.translation import TranslatedDraftModel, Translation
from ..drafters.vocabulary import Vocabulary, are_akin
from ..events import Report
from .source import Source


@dataclass(frozen=True)
class Draft:
    model: Model
    plan: ModelPlan
    vocabulary: Vocabulary | Translation

    @classmethod
    def place(
        cls, source: Source, plan: ModelPlan, target_size: int, tokenizer: Any, report: Report
    ) -> "Draft":
        sizes = target_size, source.vocab_size
        own = source.tokenizer() if tokenizer is not None else None
        tokens = () if own is None else (tokenizer.get_vocab(), own.get_vocab())
        vocabulary: Vocabulary | Translation
        if tokens and not are_akin(*tokens):
            vocabulary = Translation(*sizes, tokenizer, own)
        else:
            vocabulary = Vocabulary(*sizes, *tokens)
        return cls(devices.backend_for(plan).load(source, plan, report), plan, vocabulary)

    def set_up(self, report: Report) -> "Draft":
        backend = devices.backend_for(self.plan)
        return Draft(*backend.warm_up(self.model, self.plan, report), self.vocabulary)

    def open(self, places: int, tokens: int) -> DraftModel:
        """Gives the model a cache for this many sequences of this many of the target's tokens."""
        if isinstance(self.vocabulary, Translation):
            return TranslatedDraftModel(self.model, self.vocabulary, places, tokens)
        return MappedDraftModel(self.model, self.vocabulary, places, tokens)

    def timed(self, costs: Costs) -> Costs:
        """Returns the target's costs together with this draft's."""
        return costs.with_draft(self.model)
