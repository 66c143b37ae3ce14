"""The reference runner: any causal LM, through transformers, on any device."""

import copy
import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from ..core.stopwatch import Stopwatch
from ..core.tree import Tree
from ..errors import SpecdecError
from .model import context_length, layer_windows
from .slots import Slots

# The models whose attention a tree's mask and positions are tested to reproduce.
WINDOWED = ("mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "gemma2", "gemma3_text", "phi3")
UNWINDOWED = ("llama", "gpt2", "gpt_neox", "opt", "gemma", "phi", "olmo2", "smollm3")


def cache_argument(module: Any) -> str:
    """Its name changed during transformers 5, and **kwargs swallows the wrong one. "" for none."""
    return next((name for name in ("cache", "past_key_values") if _takes(module, name)), "")


def input_device(module: Any) -> torch.device:
    """Offloaded weights claim to be on "meta"; accelerate's hooks then move the inputs."""
    return torch.device("cpu") if module.device.type == "meta" else module.device


def _takes(module: Any, argument: str) -> bool:
    # A subclass that wraps forward(*args, **kwargs) takes what its parents take.
    forwards = (vars(kind)["forward"] for kind in type(module).__mro__ if "forward" in vars(kind))
    return any(argument in inspect.signature(forward).parameters for forward in forwards)


def _takes_trees(config: Any) -> bool:
    """Others build their own masks, attend in chunks or count positions in a way of their own."""
    known = WINDOWED if getattr(config, "sliding_window", None) else WINDOWED + UNWINDOWED
    return config.model_type in known and config._attn_implementation in ("eager", "sdpa")


class ReferenceModel:
    prefill_chunk = 512
    pass_sizes: Sequence[int] = (1, 2, 4, 8, 16)
    shares_passes = False

    def __init__(self, module: Any) -> None:
        self.module = module
        self.device = input_device(module)
        self.config = module.config.get_text_config()
        self.vocab_size: int = self.config.vocab_size
        self.context = context_length(self.config)
        self.weight_bytes = self.memory_bytes = int(module.get_memory_footprint())
        self.takes_trees = _takes_trees(self.config)
        self.cache_argument = cache_argument(module)
        self.last_logits_only = {"logits_to_keep": 1} if _takes(module, "logits_to_keep") else {}

    def cache_bytes(self, capacity: int) -> int:
        return capacity * self._bytes_a_token if capacity else 0  # which needs no device

    @functools.cached_property
    def _bytes_a_token(self) -> int:
        cache = DynamicCache()
        ReferenceRunner(self, [(cache, Slots())]).prefill({0: [0]})
        return sum(layer.keys.nbytes + layer.values.nbytes for layer in cache.layers)

    def runner(self, rows: int, capacity: int) -> "ReferenceRunner":
        # Given no config, a cache keeps every position, even behind a sliding window, so it can
        # always be rolled back. The model's own mask applies the window.
        return ReferenceRunner(self, [(DynamicCache(), Slots()) for _ in range(rows)])


class ReferenceRunner:
    """Each row has a cache of transformers' own, and a pass to itself."""

    stopwatch = Stopwatch

    def __init__(self, model: ReferenceModel, rows: list[tuple[Any, Slots]]) -> None:
        self._model = model
        self._rows = rows

    def prefill(self, prompts: Mapping[int, Sequence[int]]) -> None:
        for row, tokens in prompts.items():
            cache, slots = self._rows[row]
            self._forward(cache, tokens, **self._model.last_logits_only)
            slots.commit(len(tokens))

    def extend(self, trees: Mapping[int, Tree]) -> dict[int, np.ndarray]:
        logits = {}
        for row, tree in trees.items():
            cache, slots = self._rows[row]
            layout = {} if tree.is_chain else self._tree_layout(tree, slots)
            logits[row] = self._forward(cache, tree.tokens[slots.tentative :], **layout)
            slots.tentative = len(tree)
            if {layer.get_seq_length() for layer in cache.layers} != {slots.used}:
                raise SpecdecError(
                    f"{self._model.config.model_type} keeps a state outside its KV cache, which "
                    "cannot be rolled back. Pick a model with plain attention."
                )
        return logits

    @torch.inference_mode()
    def commit(self, paths: Mapping[int, Sequence[int]]) -> None:
        for row, path in paths.items():
            cache, slots = self._rows[row]
            keep, moves = slice(slots.committed + len(path)), slots.moves(path)
            sources, places = [source for source, _ in moves], [place for _, place in moves]
            for layer in cache.layers:
                for part in (layer.keys, layer.values) if moves else ():
                    part[..., places, :] = part[..., sources, :]
                layer.keys, layer.values = layer.keys[..., keep, :], layer.values[..., keep, :]
            slots.commit(len(path))

    def clear(self, row: int) -> None:
        self._rows[row] = DynamicCache(), Slots()

    @torch.inference_mode()
    def fork(self) -> "ReferenceRunner":
        return ReferenceRunner(self._model, copy.deepcopy(self._rows))

    @torch.inference_mode()
    def _forward(self, cache: Any, tokens: Sequence[int], **extra: Any) -> np.ndarray:
        module = self._model.module
        ids = torch.tensor([tokens], device=self._model.device)
        output = module(
            input_ids=ids, use_cache=True, **{self._model.cache_argument: cache}, **extra
        )
        return output.logits[0].float().cpu().numpy()  # waits for the device, so times are true

    def _tree_layout(self, tree: Tree, slots: Slots) -> dict[str, Any]:
        module, config = self._model.module, self._model.config
        if not self._model.takes_trees:
            raise ValueError(f"{type(module).__name__} is not known to take a tree.")
        positions, distances = slots.place(tree)

        def mask(window: int) -> torch.Tensor:
            # Additive, and with the window applied: transformers uses a 4D mask just as it is.
            hidden = torch.from_numpy(distances >= window)[None, None]
            return (hidden * torch.finfo(module.dtype).min).to(self._model.device, module.dtype)

        windows = layer_windows(config)
        masks: Any = mask(windows[0])
        if len(set(windows)) > 1:
            by_kind = dict(zip(config.layer_types, windows, strict=True))
            masks = {kind: mask(window) for kind, window in by_kind.items()}
        position_ids = torch.from_numpy(positions).to(self._model.device, torch.long)[None]
        return {"attention_mask": masks, "position_ids": position_ids}
