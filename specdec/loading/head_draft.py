"""A trained head in memory, as a pair's draft. It borrows its target's tables."""

from dataclasses import dataclass
from typing import NamedTuple

import torch

from ..backends import devices
from ..backends.model import Model, Tables
from ..backends.plan import ModelPlan
from ..drafters.head_model import HeadModel
from ..drafters.planner.costs import Costs
from ..drafters.planner.head_costs import HeadSeconds, time_head
from ..events import Report
from ..heads.build import build_head
from ..heads.protocol import Head, HeadSpec
from .head_source import HeadSource, Tensors, weight_bytes


class HeadSizes:
    """Answers what a pair asks of each of its models."""

    takes_trees = True

    def __init__(self, head: Head, plan: ModelPlan) -> None:
        self.vocab_size, self.context = head.spec.vocab_size, head.spec.context
        self.memory_bytes = weight_bytes(head.spec, plan)
        self.cache_bytes = head.cache_bytes


class _Vocabulary(NamedTuple):
    """A head has no tokenizer of its own, so there is nothing to compare."""

    finding: str
    translated: bool = False
    renumbered: int = 0


@dataclass(frozen=True)
class HeadDraft:
    head: Head
    model: HeadSizes
    plan: ModelPlan
    vocabulary: _Vocabulary
    tables: Tables  # These are the target's.

    @classmethod
    def place(
        cls, source: HeadSource, plan: ModelPlan, tensors: Tensors, target: Model, report: Report
    ) -> "HeadDraft":
        report(f"Loading {source.name}", None)
        tables, kept = target.tables, getattr(torch, plan.dtype)
        backend = devices.backend_for(plan)
        make = backend.linear_maker(str(tables.device), tables.dtype, bool(plan.quantization))
        head = build_head(source.spec, tensors, tables, lambda w, bias: make(w.to(kept), bias))
        vocabulary = _Vocabulary(_finding(source.spec))
        return cls(head, HeadSizes(head, plan), plan, vocabulary, tables)

    def set_up(self, report: Report) -> "HeadDraft":
        report("Warming up the head", None)
        self.seconds(times=1)
        return self

    def open(self, places: int, tokens: int) -> HeadModel:
        return HeadModel(self.head, places, tokens)

    def seconds(self, times: int = 3) -> HeadSeconds:
        return time_head(self.head, self.tables, times)

    def timed(self, costs: Costs) -> Costs:
        return costs.with_head(self.seconds())


def _finding(spec: HeadSpec) -> str:
    *others, last = map(str, spec.taps)
    taps = f"states {', '.join(others)} and {last}" if others else f"state {last}"
    how = f"up to {spec.block} tokens in one pass" if spec.block else "one token in each pass"
    found = f"The {spec.title} head reads the target's hidden {taps}, and drafts {how}."
    if spec.draft_vocab_size < spec.vocab_size:
        found += f" It knows {spec.draft_vocab_size:,} of the target's {spec.vocab_size:,} tokens."
    return f"{found} {spec.doubt}" if spec.doubt else found
