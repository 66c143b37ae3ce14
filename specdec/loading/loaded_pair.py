"""A loaded pair is a target and its draft in memory, with what they share."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..backends import devices
from ..backends.memory import shortage_refused
from ..backends.model import Model
from ..backends.plan import ModelPlan
from ..drafters.planner.costs import Costs
from ..errors import SpecdecError
from ..events import Report, quiet
from ..settings import LoadOptions
from .draft import Draft
from .head_draft import HeadDraft, HeadSizes
from .head_source import HeadSource, open_draft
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


@dataclass
class LoadedPair:
    target: Model
    plan: ModelPlan
    draft: Draft | HeadDraft | None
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
        tokenizer = _tokenizer(large.model, tokenizer, report)
        ends = large.model.eos_token_ids(tokenizer), large.model.stop_strings()
        return cls(*_placed([large, *rest], tokenizer, report), tokenizer, *ends)

    @classmethod
    def borrow(cls, target: Any, draft: Any) -> "LoadedPair":
        """Takes models as they are, to decode ids alone. It is quick, as it reads no tokenizer."""
        models = plan_pair(target, draft, LoadOptions(runner="reference"))
        return cls(*_placed(models, None, quiet), None, ()).set_up()

    def precompile(self) -> None:
        """Makes `set_up` quicker. It may be called after `place`, while there is no GPU yet."""
        for _, model, plan in self._models():
            if not isinstance(model, HeadSizes):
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
        source = open_draft(draft, lambda: Source(self.plan.name, report, glance=True), report)
        planned = plan_model(source, options, self.plan.device, is_draft=True)
        if options.check_memory:
            check_memory([planned])
        finish = _draft_maker(planned, self.target.vocab_size, self.tokenizer, report)
        small = finish(self.target).set_up(report)
        costs = small.timed(self._costs) if self._costs else None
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
        model = self.draft.model if isinstance(self.draft, Draft) else None
        costs = Costs.measure(self.target, model, report)
        return self.head.timed(costs) if self.head else costs

    @property
    def head(self) -> HeadDraft | None:
        return self.draft if isinstance(self.draft, HeadDraft) else None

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

    def _models(self) -> list[tuple[str, Model | HeadSizes, ModelPlan]]:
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


def _placed(
    models: Sequence[PlannedModel], tokenizer: Any, report: Report
) -> tuple[Model, ModelPlan, Draft | HeadDraft | None]:
    large, *rest = models
    if not rest:
        return large.load(report), large.plan, None
    finish = _draft_maker(rest[0], large.model.vocab_size, tokenizer, report)
    target = large.load(report)
    return target, large.plan, finish(target)


def _draft_maker(
    draft: PlannedModel, target_size: int, tokenizer: Any, report: Report
) -> Callable[[Model], Draft | HeadDraft]:
    """Does all that needs no target, so that a faulty draft is refused before the larger load."""
    source, plan = draft
    if isinstance(source, HeadSource):
        return functools.partial(HeadDraft.place, source, plan, source.tensors(), report=report)
    placed = Draft.place(source, plan, target_size, tokenizer, report)
    return lambda _target: placed
