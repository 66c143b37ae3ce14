"""Loads the pair as transformers runs it, in each dtype that is worth a trial."""

import logging
from dataclasses import replace
from typing import Any

from ...backends.model import Model
from ...backends.plan import ModelPlan, Quantization
from ...backends.reference import loader
from ...backends.reference.runner import ReferenceModel
from ...errors import SpecdecError
from ...events import Report
from ...loading.draft import Draft
from ...loading.loaded_pair import LoadedPair
from ...loading.placement import PlannedModel, shortage
from ...loading.source import Source
from .peers import Peer, seeded


class PeerModels:
    """It loads weights at their first use, unless our own runner already holds the same ones."""

    def __init__(self, placed: LoadedPair, pinned: str, report: Report) -> None:
        """`placed` is the pair before `set_up`, which hides a GPU's transformers modules."""
        # Assisted generation warns about the way it calls its own assistant.
        logging.getLogger("transformers.generation.utils").setLevel(logging.ERROR)
        self._pair = placed
        self._report = report
        self._loaded: dict[tuple[str, str], ReferenceModel] = {}
        plan = placed.plan
        # Most CPUs have no 16-bit matmul, and torch's stand-in is slow for more than one row.
        wider = ["float32"] if plan.device == "cpu" and not _for_transformers(plan) else []
        self.dtypes = list(dict.fromkeys([*wider, plan.dtype])) if pinned == "auto" else [pinned]

    def peer(self, kind: str, dtype: str, options: dict[str, Any]) -> Peer:
        assistant = self._assistant(dtype) if kind == "assisted" else None
        if ("target", dtype) not in self._loaded:
            self._loaded["target", dtype] = self._model(self._pair.target, self._pair.plan, dtype)
        return Peer(kind, self._loaded["target", dtype], assistant, options)

    def _assistant(self, dtype: str) -> ReferenceModel:
        draft = self._pair.draft
        if not isinstance(draft, Draft):
            raise SpecdecError("The draft is a head, which the peer is not set up for.")
        if draft.vocabulary.translated:
            raise SpecdecError("The draft has another tokenizer, which the peer is not set up for.")
        if draft.vocabulary.renumbered:
            raise SpecdecError("The draft numbers its tokens differently from the target.")
        if ("draft", dtype) not in self._loaded:
            fits = draft.vocabulary.identical
            model = self._model(draft.model if fits else None, draft.plan, dtype)
            self._loaded["draft", dtype] = model if fits else self._padded(model)
        return self._loaded["draft", dtype]

    def _padded(self, draft: ReferenceModel) -> ReferenceModel:
        """With tables of unequal size, transformers would translate every draft through text."""
        with seeded(0, draft.device):
            draft.module.resize_token_embeddings(self._pair.target.vocab_size)
        return ReferenceModel(draft.module)

    def _model(self, ours: Model | None, plan: ModelPlan, dtype: str) -> ReferenceModel:
        is_stock = plan.linear_dtype in (None, plan.dtype)  # Narrow weights would call our kernel.
        if isinstance(ours, ReferenceModel) and plan.dtype == dtype and is_stock:
            return ours
        rounding = _for_transformers(plan)
        plan = replace(plan, fused=False, dtype=dtype, quantization=rounding, linear_dtype=None)
        planned = PlannedModel(Source(plan.name, self._report), plan)
        if shortage([planned]):
            size = planned.needs_bytes / 1e9
            raise SpecdecError(f"{size:.1f} GB more do not fit on {plan.location}.")
        return loader.load(planned.model, plan)


def _for_transformers(plan: ModelPlan) -> Quantization | None:
    """A model that we round runs unrounded there, which on a CPU is faster than bitsandbytes."""
    return None if plan.has_our_rounding else plan.quantization
