"""Finds the revision that a loaded model came from, since transformers keeps only its hub id.

Whatever revision it was, loading left its weights in the cache.
"""

import contextlib
from pathlib import Path
from typing import Any

import torch

from ..events import Report
from . import hub, mapped, model_files, revisions

_SAMPLE = 64  # So many numbers of each weight are compared, so that hardly anything is read.


def tokenizer_folder(module: Any, repo: str, report: Report) -> Path:
    """Main stands in where the cache leaves doubt, and for a revision without a tokenizer."""
    main = hub.cached(repo)
    others = (folder for folder in hub.cached_copies(repo) if folder != main)
    found = next((folder for folder in others if _may_be_from(module, folder)), None)
    if found and not (main and _may_be_from(module, main)):
        folder = hub.tokenizer_folder(revisions.joined(repo, found.name), report)
        if model_files.has_tokenizer(folder):
            return folder
    return hub.tokenizer_folder(repo, report)


def _may_be_from(module: Any, folder: Path) -> bool:
    """Weights that were renamed, quantised or offloaded, or are pickled, say nothing either way."""
    if not model_files.has_weights(folder):
        return False
    own = module.state_dict() | module.base_model.state_dict()
    files = model_files.weight_files(folder, model_files.weight_names(folder))
    with contextlib.suppress(OSError, ValueError):  # Such a file is damaged.
        return not any(
            _differs(own[name], stored)
            for file in files
            if file.suffix == ".safetensors"
            for name, stored in mapped.contents(file).items()
            if name in own
        )
    return False


def _differs(weight: torch.Tensor, stored: mapped.Stored) -> bool:
    is_plain = type(weight) is torch.Tensor and not weight.is_meta and weight.dtype.itemsize > 1
    if not is_plain or weight.shape != stored.shape:
        return False
    ours, theirs = (each.flatten()[:_SAMPLE].cpu() for each in (weight, stored.read()))
    return not torch.equal(ours, theirs.to(ours.dtype))
