"""What the states of all heads share: the length of the text, and the nodes of the draft."""

import abc
import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .protocol import Guesses

_CHUNK = 256  # A prompt is read in pieces, which bounds the memory for activations and masks.


class State(abc.ABC):
    """It implements `HeadState`, and leaves the passes to a subclass."""

    _head: Any  # It holds the weights, which all its states share.

    def __init__(self) -> None:
        self.length = 0
        self._lineages: list[list[int]] = []  # For each node, the nodes from the anchor to itself.

    @torch.inference_mode()
    def read(self, tokens: Sequence[int], features: Tensor) -> None:
        if len(tokens) != len(features):
            raise ValueError(f"{len(tokens)} tokens came with {len(features)} rows of features.")
        self._lineages = []
        for start in range(0, len(tokens), _CHUNK):
            piece = slice(start, start + _CHUNK)
            self._read(tokens[piece], features[piece].float())
            self.length += len(tokens[piece])

    def rewind(self, length: int) -> None:
        self.length, self._lineages = min(self.length, length), []

    @torch.inference_mode()
    def fork(self) -> "State":
        return copy.deepcopy(self, {id(self._head): self._head})

    @torch.inference_mode()
    def begin(self, anchor: int, depth: int) -> Guesses:
        if not self.length:
            raise ValueError("A head cannot draft before it has read a position.")
        self._lineages = [[0]]
        return self._begin(anchor, depth)

    @torch.inference_mode()
    def extend(self, tokens: Sequence[int], parents: Sequence[int]) -> Guesses:
        # One pass takes the nodes up to the first whose parent is among them.
        known = len(self._lineages)
        ready = next((i for i, parent in enumerate(parents) if parent >= known), len(parents))
        if not ready:
            raise ValueError("A node's parent must be an earlier node of a draft that has begun.")
        lineages = [[*self._lineages[p], node] for node, p in enumerate(parents[:ready], known)]
        self._lineages += lineages
        guesses = self._extend(tokens[:ready], lineages)
        if ready == len(parents):
            return guesses
        rest = self.extend(tokens[ready:], parents[ready:])
        logits = torch.cat([guesses.logits, rest.logits])
        if guesses.confidence is None or rest.confidence is None:
            return Guesses(logits)
        return Guesses(logits, torch.cat([guesses.confidence, rest.confidence]))

    @abc.abstractmethod
    def _read(self, tokens: Sequence[int], features: Tensor) -> None: ...

    @abc.abstractmethod
    def _begin(self, anchor: int, depth: int) -> Guesses: ...

    @abc.abstractmethod
    def _extend(self, tokens: Sequence[int], lineages: list[list[int]]) -> Guesses: ...
