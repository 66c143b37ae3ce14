"""A back end reads `Weights` and makes a `Model`, from which any number of Runners are made."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from ..core.interfaces import Runner
from .plan import Quantization

UNLIMITED = 2**30
# A config may state its context under these names. Past the last, Doge picks keys by chance.
_LENGTHS = ("max_seq_len", "max_target_positions", "keep_window_size")

LinearMap = Callable[[Tensor], Tensor]  # It takes [..., inputs] to [..., outputs].
# It takes a weight, [outputs, inputs], of any dtype and device, and a bias or None.
MakeLinear = Callable[[Tensor, Tensor | None], LinearMap]


class Weights(Protocol):
    """This is a model before a back end has loaded it. Its weights are fetched only when read."""

    name: str
    config: Any
    module: Any  # This is the caller's loaded model, or None for one that is still in its files.
    adapter: Any  # This is None unless a PEFT adapter has yet to be applied.
    stored_dtype: str
    quantization: Quantization | None  # It is set if the weights are stored quantised.

    @property
    def skeleton(self) -> Any:
        """Returns transformers' model of the config, without its weights."""

    def load_module(self, **options: Any) -> Any:
        """Returns the model as `from_pretrained` loads it with these options."""

    def weight_files(self) -> list[Path]:
        """Fetches the files that hold the weights. A caller's loaded model has none to ask for."""

    def tensors(self) -> dict[str, Callable[[], Tensor]]:
        """Returns a function that reads each weight. The tensors must not be written to."""


class Tables(Protocol):
    """A model lends its embedding and its output layer to a head, without a copy of either."""

    device: torch.device
    dtype: torch.dtype  # Hidden states have this dtype, whichever the weights have.

    @property
    def width(self) -> int: ...

    @property
    def depth(self) -> int:
        """Returns the number of layers, which is the index of the last hidden state."""

    def embed(self, ids: Tensor) -> Tensor:
        """Takes ids of any shape, on `device`, and returns [..., width], as stored."""

    def logits(self, hidden: Tensor) -> Tensor:
        """Takes [..., width], and returns [..., vocabulary] in float32. It applies no norm."""


class Model(Protocol):
    vocab_size: int
    context: int  # It can read this many positions.
    prefill_chunk: int  # A prompt is best read in passes of this many tokens.
    pass_sizes: Sequence[int]  # Between these numbers of rows, a pass's cost rises evenly.
    takes_trees: bool
    shares_passes: bool  # If so, the sequences of a batch go through one pass together.
    draws_shapes: bool  # If so, its runners draft a whole tree at once, for one sequence at a time.
    weight_bytes: int  # A pass reads this many bytes.
    memory_bytes: int  # The weights take this many bytes.

    @property
    def tables(self) -> Tables: ...

    def cache_bytes(self, capacity: int) -> int:
        """Returns the size of one sequence's cache when it holds `capacity` tokens."""

    def runner(self, places: int, capacity: int) -> Runner:
        """Returns an empty runner for this many sequences of `capacity` tokens, drafts included."""


def context_length(config: Any) -> int:
    """The context ends where a token's logits would begin to depend on the rest of its pass."""
    rope = getattr(config, "rope_parameters", None) or {}
    ropes = [rope, *(part for part in rope.values() if isinstance(part, dict))]  # by kind of layer
    lengths = [_stretched(config, ropes), *(getattr(config, name, None) for name in _LENGTHS)]
    lengths += [
        part["original_max_position_embeddings"]
        for part in ropes
        if part.get("rope_type") == "longrope"
    ]
    return min(filter(None, lengths), default=UNLIMITED)


def _stretched(config: Any, ropes: list[dict[str, Any]]) -> int | None:
    """YaRN and linear scaling reach past the stated length. Dynamic RoPE rescales there instead."""
    if not (stated := getattr(config, "max_position_embeddings", None)):
        return None
    reaches = [
        (part.get("factor") or 1) * (part.get("original_max_position_embeddings") or stated)
        for part in ropes
        # Gemma 3 scales only one kind of layer linearly, and states the length that results.
        if part.get("rope_type") == "yarn"
        or (part is ropes[0] and part.get("rope_type") == "linear")
    ]
    return int(max([stated, *reaches]))


def layer_windows(config: Any) -> list[int]:
    """Returns each layer's attention window: a token sees fewer positions back than this."""
    window = getattr(config, "sliding_window", None) or UNLIMITED
    kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * config.num_hidden_layers
    return [window if kind == "sliding_attention" else UNLIMITED for kind in kinds]
