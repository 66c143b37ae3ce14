"""Gives a head's replay the target's real hidden states, which no script could make up."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...backends.model import Model

_AHEAD = 64  # The answer is read in passes of at least this many tokens.


class States:
    """The target reads a known text once, and only as far as some replay has come.

    The states before position `kept` are a prompt's, which may be long. They are handed over once.
    """

    def __init__(self, target: Model, taps: Sequence[int], text: Sequence[int], kept: int) -> None:
        self._runner, self._text, self._kept = target.runner(1, len(text)), text, kept
        self._runner.tap(taps)
        self._chunk = target.prefill_chunk
        self._first, self._states = self._runner.features(0)

    def reach(self, end: int) -> None:
        parts, read = [self._states], self._first + len(self._states)
        while read < min(end, len(self._text)):
            tokens = self._text[read : read + min(self._chunk, max(_AHEAD, end - read))]
            self._runner.prefill({0: tokens})
            parts.append(self._runner.features(0).states)
            read += len(tokens)
        self._states = torch.cat(parts) if len(parts) > 1 else self._states

    def between(self, start: int, end: int) -> Tensor:
        assert start >= self._first, "a prompt's states were asked for twice"
        self.reach(end)
        states, first = self._states, self._first
        self._first = max(first, min(end, self._kept))
        self._states = states[self._first - first :]
        return states[start - first : end - first]
