"""The reference runner runs any causal LM through transformers, on any device."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from ...core.interfaces import Features, Runner
from ...core.tree import Tree
from ...errors import SpecdecError
from ..model import context_length, layer_windows
from ..slots import Slots
from ..taps import Receiver, Taps
from .causal_mask import causal_mask_on
from .packed import PackedRunner
from .probe import NO_ROLLBACK, probe
from .roomy_cache import roomy_cache
from .tables import ModuleTables

# These models are tested to give the right logits under a tree's mask and positions.
WINDOWED = (
    *("mistral", "ministral", "mixtral", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "gemma2"),
    *("gemma3_text", "phi3", "phimoe", "cohere2", "gpt_oss", "olmo3", "starcoder2", "smollm3"),
)
UNWINDOWED = (
    *("llama", "gpt2", "gpt_bigcode", "gpt_neox", "opt", "gemma", "phi", "olmo", "olmo2", "olmoe"),
    *("cohere", "glm4", "granite", "granitemoe", "stablelm"),
)
_WRAPPERS = ("gemma3",)  # These multimodal models hand a mask on to their text model as it is.
_QUANTISERS = ("quant", "bitsandbytes", "torchao")


def cache_argument(module: Any) -> str:
    """Returns its name, or "". transformers 5 renamed it, and **kwargs swallows a wrong name."""
    return next((name for name in ("cache", "past_key_values") if _takes(module, name)), "")


def input_device(module: Any) -> torch.device:
    """Offloaded weights claim to be on "meta"; accelerate's hooks then move the inputs."""
    return torch.device("cpu") if module.device.type == "meta" else module.device


def _takes(module: Any, argument: str) -> bool:
    # A subclass that wraps forward(*args, **kwargs) takes what its parents take.
    forwards = (vars(kind)["forward"] for kind in type(module).__mro__ if "forward" in vars(kind))
    return any(argument in inspect.signature(forward).parameters for forward in forwards)


def _takes_trees(config: Any) -> bool:
    """Other models build their own masks, attend in chunks or count positions in their own way."""
    text = config.get_text_config()
    known = WINDOWED if getattr(text, "sliding_window", None) else WINDOWED + UNWINDOWED
    return (
        text.model_type in known
        and config.model_type in (text.model_type, *_WRAPPERS)
        and text._attn_implementation in ("eager", "sdpa")
    )


def _runs_in_float32(module: Any) -> bool:
    """A model that was quantised after loading shows it only in the types of its parts."""
    makers = {type(part).__module__ for part in (*module.modules(), *module.parameters())}
    return (
        module.dtype == torch.float32
        and not getattr(module.config, "quantization_config", None)
        and not any(word in maker for maker in makers for word in _QUANTISERS)
        and not torch.is_autocast_enabled(input_device(module).type)
    )


def _filled(cache: Any) -> list[Any]:
    """A layer that reads another's keys and values has none of its own."""
    return [layer for layer in cache.layers if layer.keys is not None]


class ReferenceModel:
    prefill_chunk = 512
    pass_sizes: Sequence[int] = (1, 2, 4, 8, 16)
    draws_shapes = False

    def __init__(self, module: Any, linear_dtype: str | None = None) -> None:
        """With a `linear_dtype`, our CPU kernel reads the large weights, which are kept in it."""
        self.module, self.linear_dtype = module, linear_dtype
        self.name = f"{type(module).__name__} ({module.config.model_type})"
        self.device = input_device(module)
        self.config = module.config.get_text_config()
        self.vocab_size: int = self.config.vocab_size
        self.context = context_length(self.config)
        kept = (*module.parameters(), *module.buffers())
        self.weight_bytes = sum(getattr(tensor, "kept_bytes", tensor.nbytes) for tensor in kept)
        self.memory_bytes = self.weight_bytes
        self.takes_trees = self.shares_passes = _takes_trees(module.config)
        self.cache_argument = cache_argument(module)
        self.last_logits_only = {"logits_to_keep": 1} if _takes(module, "logits_to_keep") else {}
        self._takes_positions = _takes(module, "position_ids")
        self._probed = False
        self._diverting: Callable[[int], Any] = contextlib.nullcontext  # It takes a pass's rows.
        if linear_dtype:
            from . import products  # It needs Numba.

            self.pass_sizes = products.PASS_SIZES
            # Narrow weights go to the kernel by themselves, and diverting slows every operation.
            if getattr(torch, linear_dtype) is module.dtype:
                self._diverting = products.diverting(module)
        self.tables = ModuleTables(module, self.device, self._diverting)

    def cache_bytes(self, capacity: int) -> int:
        return capacity * self._bytes_a_token if capacity else 0  # A capacity of 0 runs no pass.

    @functools.cached_property
    def _bytes_a_token(self) -> int:
        self.read(cache := self.new_cache(), [0], 0)
        return sum(layer.keys.nbytes + layer.values.nbytes for layer in _filled(cache))

    def runner(self, places: int, capacity: int) -> "ReferenceRunner | PackedRunner":
        """The first call, which is the warm-up's, refuses a model that proves unfit."""
        if not self._probed:
            probe(self._separate(1), self.name, self.vocab_size, _runs_in_float32(self.module))
            self._probed = True
        is_shared = places > 1 and self.shares_passes
        return PackedRunner(self, places) if is_shared else self._separate(places)

    def read(self, cache: Any, tokens: Sequence[int], start: int, **extra: Any) -> np.ndarray:
        """Returns the logits of a chain from position `start` on, under the model's own mask."""
        if self._takes_positions:  # `generate` gives them too, as some models count differently.
            positions = torch.arange(start, start + len(tokens), device=self.device)
            extra["position_ids"] = positions[None]
        # transformers leaves a chain's mask to torch only when nothing comes before the chain.
        with contextlib.nullcontext() if start else causal_mask_on(self.device):
            return self._forward(cache, tokens, **extra)

    def read_nodes(
        self,
        cache: Any,
        tokens: Sequence[int],
        positions: np.ndarray,
        distances: np.ndarray,
        **extra: Any,
    ) -> np.ndarray:
        """Returns the logits of nodes that lie as `Slots.locate` says."""
        if not self.takes_trees:
            raise ValueError(f"{self.name} is not known to take a tree.")
        dtype = self.module.dtype

        def mask(window: int) -> torch.Tensor:
            # transformers uses a 4D mask as it is, so this one is additive and has the window.
            hidden = torch.from_numpy(distances >= window)[None, None]
            return (hidden * torch.finfo(dtype).min).to(self.device, dtype)

        windows = layer_windows(self.config)
        masks: Any = mask(windows[0])
        if len(set(windows)) > 1:
            by_kind = dict(zip(self.config.layer_types, windows, strict=True))
            masks = {kind: mask(window) for kind, window in by_kind.items()}
        position_ids = torch.from_numpy(positions).to(self.device, torch.long)[None]
        return self._forward(
            cache, tokens, attention_mask=masks, position_ids=position_ids, **extra
        )

    def new_cache(self) -> Any:
        # Given no config, a cache keeps every position, even behind a sliding window, so it can
        # always be rolled back. The model's own mask applies the window.
        # An unknown model may need contiguous keys, which only transformers' own layers give.
        return roomy_cache() if self.takes_trees else DynamicCache()

    def _separate(self, places: int) -> "ReferenceRunner":
        return ReferenceRunner(self, places)

    @torch.inference_mode()
    def _forward(
        self, cache: Any, tokens: Sequence[int], receiver: Receiver | None = None, **extra: Any
    ) -> np.ndarray:
        ids = torch.tensor([tokens], device=self.device)
        extra[self.cache_argument] = cache
        if receiver:
            extra["output_hidden_states"] = True
        with self._diverting(len(tokens)):
            output = self.module(input_ids=ids, use_cache=True, return_dict=True, **extra)
        if receiver:
            receiver(output.hidden_states)
        logits = output.logits[0].float().cpu().numpy()  # This waits for the device to finish.
        if (unscored := self.vocab_size - logits.shape[1]) > 0:  # Some ids are only ever read.
            return np.pad(logits, ((0, 0), (0, unscored)), constant_values=-np.inf)
        return logits


class ReferenceRunner(Runner):
    """Each sequence has a cache of transformers' own, and a pass to itself."""

    def __init__(self, model: ReferenceModel, places: int) -> None:
        self._model = model
        self._places = [(model.new_cache(), Slots()) for _ in range(places)]
        self._taps = Taps()

    def prefill(self, prompts: Mapping[int, Sequence[int]]) -> None:
        for place, tokens in prompts.items():
            cache, slots = self._places[place]
            wanted = {"receiver": self._taps.receiver({place: range(len(tokens))})}
            self._model.read(cache, tokens, slots.used, **wanted, **self._model.last_logits_only)
            self._taps.commit(place, range(len(tokens)), slots.committed)
            slots.commit(len(tokens))

    def extend(self, trees: Mapping[int, Tree]) -> dict[int, np.ndarray]:
        logits = {}
        for place, tree in trees.items():
            cache, slots = self._places[place]
            tokens = tree.tokens[slots.tentative :]
            receiver = self._taps.receiver({place: range(slots.tentative, len(tree))})
            if tree.is_chain:
                logits[place] = self._model.read(cache, tokens, slots.used, receiver=receiver)
            else:
                located = slots.locate(tree)
                logits[place] = self._model.read_nodes(cache, tokens, *located, receiver=receiver)
            slots.tentative = len(tree)
            if {part.get_seq_length() for part in (cache, *_filled(cache))} != {slots.used}:
                raise SpecdecError(f"{self._model.name} {NO_ROLLBACK}")
        return logits

    @torch.inference_mode()
    def commit(self, paths: Mapping[int, Sequence[int]]) -> None:
        for place, path in paths.items():
            cache, slots = self._places[place]
            keep, moves = slice(slots.committed + len(path)), slots.moves(path)
            sources, targets = [source for source, _ in moves], [target for _, target in moves]
            for layer in _filled(cache):
                for part in (layer.keys, layer.values) if moves else ():
                    part[..., targets, :] = part[..., sources, :]
                layer.keys, layer.values = layer.keys[..., keep, :], layer.values[..., keep, :]
            self._taps.commit(place, path, slots.committed)
            slots.commit(len(path))

    def clear(self, place: int) -> None:
        self._places[place] = self._model.new_cache(), Slots()
        self._taps.rewind(place, 0)

    def rewind(self, place: int, length: int) -> int:
        if kept := self._places[place][1].rewind(length):
            self.commit({place: []})  # This cuts every layer there.
            self._taps.rewind(place, kept)
        else:
            self.clear(place)
        return kept

    def tap(self, taps: Sequence[int]) -> None:
        self._taps.choose(taps, self._model.tables)

    def features(self, place: int) -> Features:
        return self._taps.take(place, self._places[place][1].committed)

    @torch.inference_mode()
    def fork(self) -> "ReferenceRunner":
        return copy.deepcopy(self, {id(self._model): self._model})
