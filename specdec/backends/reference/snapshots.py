"""A hybrid's cache. A recurrent state cannot be cut like keys and values, so it has snapshots.

transformers' `crop` goes back only once, and only within the latest passes. Here no state is ever
written to, so a snapshot costs no copy, and an interrupted pass spoils nothing.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers.cache_utils import Cache, DynamicLayer, LinearAttentionLayer

from .hybrids import ATTENTION


class _State(NamedTuple):
    """This is all that a recurrent layer remembers of a text."""

    inputs: Tensor | None = None  # its convolution's last ones: [1, channels, kernel - 1]
    matrix: Tensor | None = None  # a delta net's: [1, heads, key width, value width]


class _RecurrentLayer(LinearAttentionLayer):
    """For one pass, it gives the model a state and takes down those after some of the rows."""

    keys = None  # The runner cuts only the layers that have some.

    def begin(self, start: int, state: _State, ends: Sequence[int]) -> None:
        self._length, self._ends = start, ends
        self.has_previous_state[0] = start > 0
        self.conv_states[0], self.recurrent_states[0] = state
        self.record_past = True  # Otherwise transformers would write to the convolution's state.
        self.recurrent_states_to_keep = ends[-1] - ends[0] + 1
        self._inputs: list[Tensor] = []
        self._matrices: list[Tensor] = []

    def get_seq_length(self) -> int:
        return self._length

    def update_conv_state(
        self, inputs: Tensor, state_idx: int = 0, *, conv_kernel_size: int, **_: Any
    ) -> Tensor:
        reach, before = conv_kernel_size - 1, self.conv_states[0]
        if before is None:
            before = inputs.new_zeros(*inputs.shape[:-1], reach)
        whole = torch.cat([before, inputs], -1)
        self._length += inputs.shape[-1]
        # A view would keep all the rows of the pass in memory.
        self._inputs = [whole[..., end : end + reach].clone() for end in self._ends]
        return whole

    def update_recurrent_state(self, matrices: Any, state_idx: int = 0, **_: Any) -> Tensor:
        """It is given the matrices after the last rows of the pass, or only the very last."""
        last = [matrices] if isinstance(matrices, Tensor) else matrices
        self._matrices = [last[end - self._ends[-1] - 1] for end in self._ends]
        return last[-1]

    def end(self) -> list[_State]:
        matrices: Sequence[Tensor | None] = self._matrices or [None for _ in self._ends]
        states = [_State(*parts) for parts in zip(self._inputs, matrices, strict=True)]
        self.conv_states[0], self.recurrent_states[0] = _State()
        self._inputs, self._matrices = [], []
        return states


class SnapshotCache(Cache):
    """Each pass lies between `begin` and `end`. The runner cuts the keys and values itself."""

    def __init__(self, layer_types: Sequence[str], spacing: int) -> None:
        layers = [
            DynamicLayer() if kind == ATTENTION else _RecurrentLayer() for kind in layer_types
        ]
        super().__init__(layers=layers)
        self._recurrent = [layer for layer in layers if isinstance(layer, _RecurrentLayer)]
        self._spacing = spacing
        # Each holds every recurrent layer's state after so many tokens. They are in rising order.
        self.snapshots: dict[int, Sequence[_State]] = {0: [_State()] * len(self._recurrent)}
        self._wanted: list[int] = []

    def begin(self, start: int, ends: Sequence[int]) -> None:
        """Prepares a pass from this position, with a snapshot after each of these numbers of rows.

        `ends` rises to the size of the pass. From the first of them on, a delta net takes the rows
        one at a time, which is slower than the chunks in which it takes the others.
        """
        self._wanted = [start + end for end in ends]
        for layer, state in zip(self._recurrent, self.snapshots[start], strict=True):
            layer.begin(start, state, ends)

    def end(self) -> None:
        by_layer = [layer.end() for layer in self._recurrent]
        for index, length in enumerate(self._wanted):
            self.snapshots[length] = [states[index] for states in by_layer]

    def nearest(self, length: int) -> int:
        """Returns the longest text of at most this length that it can go back to."""
        return max(known for known in self.snapshots if known <= length)

    def keep(self, length: int, marks: Collection[int]) -> None:
        """Keeps the snapshot of this length, and of the earlier ones the marked and a few more."""
        kept, due = {}, 0
        for known, snapshot in self.snapshots.items():
            if known <= length and (known >= due or known == length or known in marks):
                kept[known] = snapshot
            if known >= due:
                due = known + self._spacing
        self.snapshots = kept
