"""Knows which files make up a model's folder or an adapter's, and whether they are all there."""

import contextlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath
from typing import Any

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
TOKENIZER_FILES = ("vocab.json", "tokenizer.model", "tokenizer.json")
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")

_INDEX = ".index.json"
_WEIGHTS = [
    whole + ending
    for whole in ("model.safetensors", "pytorch_model.bin")
    for ending in ("", _INDEX)
]
_DAMAGE = OSError, ValueError, LookupError, TypeError, AttributeError  # Loading will name these.
_FOREIGN = {
    "GGUF": (".gguf",),
    "GGML": (".ggml",),
    "llamafile": (".llamafile",),
    "ONNX": (".onnx",),
    "TensorFlow": (".h5", ".keras", ".tflite"),
    "Flax": (".msgpack",),
    "Core ML": (".mlmodel", ".mlpackage"),
    "NeMo": (".nemo",),
    "torch.save": (".pt", ".pth", ".ckpt"),
}


def plain_config(folder: Path) -> dict[str, Any]:
    """Returns config.json as plain data, or nothing if it is missing or damaged."""
    with contextlib.suppress(*_DAMAGE, RecursionError):
        return {**json.loads((folder / CONFIG).read_bytes())}
    return {}


def has_tokenizer(folder: Path) -> bool:
    return any((folder / name).exists() for name in TOKENIZER_FILES)


def weight_names(folder: Path) -> Sequence[str]:
    """Returns the names under which transformers looks for weights. A config may give its own."""
    with contextlib.suppress(*_DAMAGE):
        if named := json.loads((folder / CONFIG).read_bytes()).get("transformers_weights"):
            return [str(named)]
    return _WEIGHTS


def files_of(folder: Path, name: str) -> list[str]:
    """Returns the shards that an index lists, or else the file itself."""
    if not name.endswith(_INDEX) or not (folder / name).exists():
        return [name]
    return sorted(set(json.loads((folder / name).read_bytes())["weight_map"].values()))


def weight_files(folder: Path, names: Iterable[str]) -> list[Path]:
    """Returns the files of the first name that is there. Some of its shards may be missing."""
    name = next((name for name in names if (folder / name).exists()), None)
    return [folder / file for file in files_of(folder, name)] if name else []


def has_weights(folder: Path, names: Iterable[str] | None = None) -> bool:
    with contextlib.suppress(*_DAMAGE):
        files = weight_files(folder, names or weight_names(folder))
        return bool(files) and all(file.exists() for file in files)
    return False


def is_usable(folder: Path) -> bool:
    """Says whether a download has all its weights, which for an adapter are the adapter's own."""
    return has_weights(folder, ADAPTER_WEIGHTS if (folder / ADAPTER_CONFIG).exists() else None)


def why_foreign(name: str, files: Iterable[str]) -> str | None:
    """Returns a refusal if these files hold weights in another library's format."""
    endings = {PurePath(file).suffix.lower() for file in files}
    kinds = (kind for kind, own in _FOREIGN.items() if endings.intersection(own))
    return next((unread_format(name, kind) for kind in kinds), None)


def unread_format(name: str, kind: str) -> str:
    return (
        f"{name} is in {kind} format, which specdec does not read. Give the hub id or the folder "
        "of the same model for transformers, which has a config.json and safetensors weights."
    )
