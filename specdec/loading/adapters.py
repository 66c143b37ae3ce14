"""Applies or refuses PEFT adapters, and takes other wrappers off a loaded model."""

import importlib.util
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from ..errors import SpecdecError, prefixed
from .checkpoint import Checkpoint
from .model_files import ADAPTER_CONFIG, CONFIG, has_weights
from .naming import pinned

# These are tested to change only layers. Some others add tokens, or work in peft's wrapper.
_KINDS = ("LORA", "ADALORA", "IA3", "LOHA", "LOKR", "OFT", "VERA", "LN_TUNING", "TRAINABLE_TOKENS")
_LORA_VARIANTS = ("alora_invocation_tokens", "layer_replication")


def unwrapped(model: Any) -> Any:
    """Returns the transformers model inside a wrapper, or else the argument as it is."""
    peft = sys.modules.get("peft")  # Whoever holds one of its models has imported it.
    if (compiled := getattr(model, "_orig_mod", None)) is not None:  # torch.compile sets it.
        return unwrapped(compiled)
    if isinstance(model, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    if peft and isinstance(model, peft.PeftModel | peft.PeftMixedModel):
        for config in model.peft_config.values():
            _require_known(vars(config), f"The {type(model).__name__}")
        return unwrapped(model.base_model.model)
    return model


def base_of(adapter: Checkpoint) -> str | None:
    """Returns the name of the model that it changes, or None if that lies in the same folder."""
    with adapter.reading("adapter config"):
        config = dict(json.loads((adapter.folder / ADAPTER_CONFIG).read_bytes()))
    _require_known(config, adapter.name)
    if importlib.util.find_spec("peft") is None:
        raise SpecdecError(f"{adapter.name} has an adapter, which needs peft: pip install peft.")
    if adapter.is_local and adapter.has(CONFIG) and has_weights(adapter.folder):
        return None
    base = config.get("base_model_name_or_path")
    if not base or not isinstance(base, str):
        raise SpecdecError(
            f"{adapter.name} is an adapter that does not name its model. Set "
            "base_model_name_or_path in its adapter_config.json."
        )
    if (revision := config.get("revision")) in (None, "main"):
        return base
    with prefixed(f"{adapter.name} is an adapter for revision {revision!s:.60} of {base:.200}."):
        return pinned(base, revision)


def passed_over(folder: Path) -> tuple[Path, dict[str, Any]]:
    """Returns a path and options with which `from_pretrained` ignores a folder's adapter.

    If transformers found the adapter, it would no longer report what the model's weights lack.
    """
    if not (folder / ADAPTER_CONFIG).exists():
        return folder, {}
    folder = folder.resolve()
    # Some versions look for an adapter at the path, and others in the adapter's subfolder.
    return folder.parent, {"subfolder": folder.name, "adapter_kwargs": {"subfolder": "no-adapter"}}


def apply(adapter: Checkpoint, module: Any) -> None:
    """Applies all of an adapter or refuses it. transformers' own loader misses part of DoRA."""
    import peft

    folder = str(adapter.folder)
    # New layers start with random numbers, which must not use up the caller's.
    with adapter.reading("adapter"), torch.random.fork_rng(devices=[]):
        config = peft.PeftConfig.from_pretrained(folder)
        config.inference_mode = True
        wrapper = peft.PeftModel(module, config)
        found = wrapper.load_adapter(
            folder, "default", torch_device="cpu", ignore_mismatched_sizes=True
        )
    if unfit := [*found.missing_keys, *found.unexpected_keys]:
        raise SpecdecError(
            f"The adapter of {adapter.name} does not fit its model, at {min(unfit)}. If it was "
            "trained with added tokens or on another model, load it with peft, and give that."
        )


def _require_known(config: Mapping[str, Any], name: str) -> None:
    kind = getattr(config.get("peft_type"), "value", config.get("peft_type"))
    variant = next((f" with {key}" for key in _LORA_VARIANTS if config.get(key)), "")
    if kind not in _KINDS or variant:
        raise SpecdecError(
            f"{name} has an adapter of type {kind}{variant}, which specdec cannot apply. If peft "
            "can merge it, give the model that merge_and_unload() returns; if not, pick another."
        )
