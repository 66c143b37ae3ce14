"""A loaded pair is a target and its draft in memory, with what they share."""

import contextlib
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..backends import devices
from ..backends.memory import shortage_refused
from ..backends.model import Model
from ..backends.plan import ModelPlan
from ..drafters.draft_model import DraftModel, MappedDraftModel
from ..drafters.planner.costs import Costs
from ..drafters.translation import TranslatedDraftModel, Translation
from ..drafters.vocabulary import Vocabulary, are_akin
from ..errors import SpecdecError
from ..events import Report, quiet
from ..settings import LoadOptions
from .naming import parts, tidy
from .placement import PlannedModel, check_memory
from .planning import plan_model, plan_pair
from .source import Source, open_tokenizer

_TO_FIT = "Pick a smaller pair, set quantize to 4bit or close other programs."
_TIMING = threading.Lock()  # Two threads would slow each other's timings.


class Footprint(NamedTuple):
    role: str  # It is "Target" or "Draft".
    plan: ModelPlan
    weight_bytes: int
    cache_bytes: int  # This is the size of one sequence's cache.


@dataclass(frozen=True)
class Draft:
    model: Model
    plan: ModelPlan
    vocabulary: Vocabulary | Translation

    def set_up(self, report: Report) -> "Draft":
        backend = devices.backend_for(self.plan)
        return Draft(*backend.warm_up(self.model, self.plan, report), self.vocabulary)

    def open(self, places: int, tokens: int) -> DraftModel:
        """Gives the model a cache for this many sequences of this many of the target's tokens."""
        if isinstance(self.vocabulary, Translation):
            return TranslatedDraftModel(self.model, self.vocabulary, places, tokens)
        return MappedDraftModel(self.model, self.vocabulary, places, tokens)


@dataclass
class LoadedPair:
    target: Model
    plan: ModelPlan
    draft: Draft | None
    tokenizer: Any
    eos: tuple[int, ...]
    stops: tuple[str, ...] = ()  # These are the checkpoint's own stop strings.
    pass_seconds: Sequence[tuple[int, float]] = ()  # `timings.py` measures these for the page.
    _costs: Costs | None = None
    _batch_costs: Costs | None = None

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
        """Does the first half of `load`, which runs nothing on the device: ZeroGPU has none yet.

        Everything that can be refused is refused before any weights are fetched.
        """
        report("Reading the models' configs", None)
        large, *rest = plan_pair(target, draft, options, report)
        tokenizer = _tokenizer(large.source, tokenizer, report)
        ends = large.source.eos_token_ids(tokenizer), large.source.stop_strings()
        small = _place_draft(rest[0], large.source.vocab_size, tokenizer, report) if rest else None
        return cls(large.load(report), large.plan, small, tokenizer, *ends)

    @classmethod
    def borrow(cls, target: Any, draft: Any) -> "LoadedPair":
        """Takes models as they are, to decode ids alone. It is quick, as it reads no tokenizer."""
        large, *rest = plan_pair(target, draft, LoadOptions(runner="reference"))
        small = _place_draft(rest[0], large.source.vocab_size, None, quiet) if rest else None
        return cls(large.load(quiet), large.plan, small, None, ()).set_up()

    def precompile(self) -> None:
        """Makes `set_up` quicker. It may be called after `place`, while there is no GPU yet."""
        for _, model, plan in self._models():
            devices.backend_for(plan).precompile(model, plan)

    @shortage_refused("warming up", _TO_FIT)
    def set_up(self, report: Report = quiet) -> "LoadedPair":
        """Does the second half of `load`, and returns the pair checked and warmed up."""
        devices.backend_of(self.plan.device).start(self.plan.device)
        target, plan = devices.backend_for(self.plan).warm_up(self.target, self.plan, report)
        draft = self.draft.set_up(report) if self.draft else None
        return replace(self, target=target, plan=plan, draft=draft)

    @shortage_refused("loading the draft", _TO_FIT)
    def with_draft(self, draft: str, options: LoadOptions, report: Report = quiet) -> "LoadedPair":
        """Returns another pair on the same target, whose passes are not timed again."""
        planned = plan_model(Source(draft, report), options, self.plan.device, is_draft=True)
        if options.check_memory:
            check_memory([planned])
        small = _place_draft(planned, self.target.vocab_size, self.tokenizer, report).set_up(report)
        costs = self._costs.with_draft(small.model) if self._costs else None
        return replace(self, draft=small, _costs=costs, _batch_costs=None)

    @shortage_refused("timing the models", _TO_FIT)
    def costs(self, report: Report, places: int = 1) -> Costs:
        """Returns the costs of passes for a batch of this many places, measuring them only once."""
        known = self._costs if places == 1 else self._batch_costs
        with contextlib.nullcontext() if known else _TIMING:
            if self._costs is None:
                self._costs = self.measure_costs(report)
            if places == 1:
                return self._costs
            if self._batch_costs is None:
                self._batch_costs = self._costs.widened(self.target, report)
            return self._batch_costs.reaching(2 * places)

    def assume_costs(self, costs: Costs) -> None:
        """Uses these costs from now on, in place of any that were measured."""
        self._costs, self._batch_costs = costs, None

    @shortage_refused("timing the models", _TO_FIT)
    def measure_costs(self, report: Report) -> Costs:
        return Costs.measure(self.target, self.draft.model if self.draft else None, report)

    @property
    def takes_no_tree(self) -> str | None:
        """Returns the name of a model that cannot read a tree, or None if both can."""
        return next((plan.name for _, model, plan in self._models() if not model.takes_trees), None)

    def footprints(self, tokens: int = 0) -> list[Footprint]:
        """Sizes each model with a cache of `tokens`, which must be 0 before `set_up`."""
        return [
            Footprint(role, plan, model.memory_bytes, model.cache_bytes(min(tokens, model.context)))
            for role, model, plan in self._models()
        ]

    def describe(self) -> list[str]:
        lines = [f"{role} {plan}" for role, _, plan in self._models()]
        lines += [self.draft.vocabulary.finding] if self.draft else []
        return [*lines, *dict.fromkeys(n for _, _, plan in self._models() for n in plan.left_out)]

    def _models(self) -> list[tuple[str, Model, ModelPlan]]:
        drafts = [("Draft", self.draft.model, self.draft.plan)] if self.draft else []
        return [("Target", self.target, self.plan), *drafts]


def _tokenizer(target: Source, given: Any, report: Report) -> Any:
    tokenizer = target.tokenizer() if given is None else given
    if isinstance(given, str | os.PathLike):
        # Naming the target again as the tokenizer must not mix two of its revisions.
        is_targets = tidy(str(given)) == parts(target.name)[0]
        tokenizer = open_tokenizer(target.name if is_targets else str(given), report)
    if tokenizer is not None and not hasattr(tokenizer, "backend_tokenizer"):
        raise SpecdecError(
            f"{type(tokenizer).__name__} cannot stream text. Give a transformers tokenizer that "
            "has a tokenizer.json."
        )
    return tokenizer


def _place_draft(draft: PlannedModel, target_size: int, tokenizer: Any, report: Report) -> Draft:
    sizes = target_size, draft.source.vocab_size
    own = draft.source.tokenizer() if tokenizer is not None else None
    tokens = () if own is None else (tokenizer.get_vocab(), own.get_vocab())
    vocabulary: Vocabulary | Translation
    if tokens and not are_akin(*tokens):
        vocabulary = Translation(*sizes, tokenizer, own)
    else:
        vocabulary = Vocabulary(*sizes, *tokens)
    return Draft(draft.load(report), draft.plan, vocabulary)
