"""Tells a trained head from a draft model by its config, and finds the head's weights."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from ..backends.plan import ModelPlan
from ..errors import SpecdecError
from ..events import Report
from ..heads.protocol import HeadSpec
from ..heads.recognise import head_spec, mtp_spec
from . import mapped, model_files
from .checkpoint import Checkpoint
from .naming import MTP, is_mtp
from .source import IsHead, Source

Tensors = dict[str, Callable[[], torch.Tensor]]


class HeadSource:
    """This is a head that fits its target, before its weights are fetched."""

    module = None  # A head is never given already loaded.

    def __init__(self, spec: HeadSpec, files: Checkpoint, target: Source, dtype: object) -> None:
        self.spec, self.target, self._files = spec, target, files
        self.name = MTP if spec.kind == "mtp" else files.name
        self.architecture, self.parameters = spec.kind, spec.parameters
        self.stored_dtype = str(dtype or "float32")

    def has_weights(self) -> bool:
        return model_files.has_weights(self._files.folder)

    def tensors(self) -> Tensors:
        """Fetches the weights, and returns a function that reads each."""
        files = self._files.fetch_weights()
        with self._files.reading("weights"):
            tensors = {name: read for file in files for name, read in _contents(file).items()}
        if self.spec.kind == "mtp" and not any(name.startswith("mtp.") for name in tensors):
            raise SpecdecError(
                f"The weights of {self._files.name} hold no MTP head, though its config names one. "
                "transformers leaves it out when it saves a model. Use the original checkpoint."
            )
        return tensors


def open_draft(
    given: Any, target: Callable[[], Source], report: Report, glance: bool = False
) -> Source | HeadSource:
    """Refuses a head that is not for the target. `Source` explains `glance`."""
    if is_mtp(given):
        own = target()
        spec = mtp_spec(own.config, own.name)
        if not own.files.name:
            raise SpecdecError(
                "draft mtp is read from the target's files, and this target came from none. Give "
                "the target as a hub id or a folder."
            )
        return HeadSource(spec, own.files, own, own.stored_dtype)
    try:
        return Source(given, report, glance)
    except IsHead as found:
        files, config = found.files, model_files.plain_config(found.files.folder)
    own = target()
    spec = head_spec(files.name, config, own.config, own.name)
    return HeadSource(spec, files, own, config.get("dtype") or config.get("torch_dtype"))


def weight_bytes(spec: HeadSpec, plan: ModelPlan) -> int:
    """The target's tables are not counted, since the head has no copy of them."""
    return spec.parameters * (1 if plan.quantization else getattr(torch, plan.dtype).itemsize)


def _contents(file: Path) -> Tensors:
    if file.suffix == ".safetensors":
        return {name: each.read for name, each in mapped.contents(file, integers=True).items()}
    stored = torch.load(file, "cpu", weights_only=True, mmap=True)  # It runs no code of the file's.
    return {name: tensor.cpu for name, tensor in stored.items()}
