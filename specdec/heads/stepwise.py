"""EAGLE-3 and MTP: one pass for each drafted token, each fed the output of the pass before.

Row t pairs position t's feature with token t + 1, and guesses token t + 2. So the row of the
newest feature waits for the anchor, and it is node 0 of the draft.
"""

import abc
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .layers import Cache, Layer, Rotary, Rotation, with_room
from .protocol import Guesses
from .specs import EagleSpec, MtpSpec
from .state import State
from .tokens import Tokens
from .weights import HeadWeights

# It takes a layer's window, and returns the rows of the cache that are seen, and a mask over them.
View = Callable[[int | None], tuple[slice, Tensor | None]]
_NODES = 64  # A new cache has room for a draft of this many.


class StepwiseHead(abc.ABC):
    memory_bytes: int

    def __init__(self, spec: EagleSpec | MtpSpec, weights: HeadWeights) -> None:
        self.spec, self.device = spec, weights.device
        self.tokens = Tokens(spec, weights)
        self.rotary = Rotary(spec.layers.rope, self.device)
        self._fc, self._norm = weights.linear("fc"), weights.norm("norm")
        self._layers = [Layer(spec.layers, weights, i) for i in range(len(spec.layers.windows))]

    def cache_bytes(self, capacity: int) -> int:
        layers = self.spec.layers
        return Cache.size(layers, capacity + _NODES) + 4 * capacity * layers.width

    def state(self, capacity: int) -> "StepwiseState":
        return StepwiseState(self, capacity)

    def run(
        self,
        tokens: Sequence[int],
        features: Tensor,
        rotation: Rotation,
        cache: Cache,
        start: int,
        view: View,
        finish: bool,
    ) -> Tensor:
        """Stores rows from `start` on. Only a row that drafts has to `finish` the last layer."""
        cache.reserve(start + len(tokens))
        x, inputs = self._enter(self.tokens.embed(self.tokens.ids(tokens)), features)
        for index, layer in enumerate(self._layers):
            inputs = layer.input_norm(x) if index else inputs
            layer.store(inputs, rotation, cache, start)
            if finish or layer is not self._layers[-1]:
                x = layer.attend(x, inputs, rotation, cache, *view(layer.window))
        return x

    @abc.abstractmethod
    def project(self, features: Tensor) -> Tensor:
        """Brings the target's features to the form in which the head feeds its own back."""

    @abc.abstractmethod
    def _enter(self, embedded: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the first layer's residual, and the input of its attention."""

    @abc.abstractmethod
    def leave(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the input of the output layer, and the features for the next step."""


class EagleHead(StepwiseHead):
    spec: EagleSpec

    def __init__(self, spec: EagleSpec, weights: HeadWeights) -> None:
        super().__init__(spec, weights)
        self._feature_norm = weights.norm("layers.0.hidden_norm")
        self._joined_norm = weights.norm("input_norm") if spec.norm_joined_taps else None
        count = len(spec.taps) if spec.norm_each_tap else 0
        self._tap_norms = [weights.norm(f"fc_norm.{i}") for i in range(count)]
        self.memory_bytes = weights.bytes_read

    def project(self, features: Tensor) -> Tensor:
        if self._joined_norm:
            features = self._joined_norm(features)
        if self._tap_norms:
            taps = zip(self._tap_norms, features.split(self.spec.tap_width, dim=1), strict=True)
            features = torch.cat([norm(tap) for norm, tap in taps], dim=1)
        return self._fc(features)

    def _enter(self, embedded: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        normed = self._feature_norm(features)
        inputs = torch.cat([self._layers[0].input_norm(embedded), normed], dim=1)
        return normed if self.spec.normed_residual else features, inputs

    def leave(self, x: Tensor) -> tuple[Tensor, Tensor]:
        normed, spec = self._norm(x), self.spec
        return normed if spec.normed_logits else x, normed if spec.normed_feedback else x


class MtpHead(StepwiseHead):
    def __init__(self, spec: MtpSpec, weights: HeadWeights) -> None:
        super().__init__(spec, weights)
        self._token_norm = weights.norm("pre_fc_norm_embedding")
        self._feature_norm = weights.norm("pre_fc_norm_hidden")
        self.memory_bytes = weights.bytes_read

    def project(self, features: Tensor) -> Tensor:
        return features

    def _enter(self, embedded: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        x = self._fc(torch.cat([self._token_norm(embedded), self._feature_norm(features)], dim=1))
        return x, self._layers[0].input_norm(x)

    def leave(self, x: Tensor) -> tuple[Tensor, Tensor]:
        normed = self._norm(x)
        return normed, normed


class StepwiseState(State):
    _head: StepwiseHead

    def __init__(self, head: StepwiseHead, capacity: int) -> None:
        super().__init__()
        self._head, layers = head, head.spec.layers
        self._cache = Cache(layers, capacity + _NODES, head.device)
        # Every position's feature is kept, since a rewind can make any of them the newest.
        self._features = self._cache.rows.new_empty(capacity, layers.width)
        self._fed_back: list[Tensor] = []  # by node

    def _read(self, tokens: Sequence[int], features: Tensor) -> None:
        head, end = self._head, self.length + len(tokens)
        self._features = with_room(self._features, end, dim=0)
        self._features[self.length : end] = head.project(features)
        start, stop = max(self.length - 1, 0), end - 1  # These rows' next tokens are known.
        if start == stop:
            return

        def view(window: int | None) -> tuple[slice, Tensor]:
            first = max(0, start + 1 - (window or end))
            positions = torch.arange(first, stop, device=head.device)
            behind = positions[start - first :, None] - positions
            return slice(first, stop), (behind >= 0) & (behind < (window or end))

        rows = tokens[start - stop :], self._features[start:stop]
        head.run(*rows, head.rotary.span(start, stop), self._cache, start, view, finish=False)

    def _begin(self, anchor: int, depth: int) -> Guesses:
        self._fed_back = []
        return self._guess([anchor], self._features[self.length - 1 : self.length], [[0]])

    def _extend(self, tokens: Sequence[int], lineages: list[list[int]]) -> Guesses:
        features = torch.stack([self._fed_back[line[-2]] for line in lineages])
        return self._guess(tokens, features, lineages)

    def _guess(self, tokens: Sequence[int], features: Tensor, lineages: list[list[int]]) -> Guesses:
        head, root = self._head, self.length - 1  # Node i is row root + i of the cache.
        nodes = lineages[-1][-1] + 1

        def view(window: int | None) -> tuple[slice, Tensor | None]:
            # As in training, a window stays where it was for node 0.
            first = max(0, self.length - (window or self.length))
            if len(lineages) == 1 and len(lineages[0]) == nodes:  # A chain sees every row.
                return slice(first, root + nodes), None
            among = [[node in line for node in range(nodes)] for line in map(set, lineages)]
            mask = torch.tensor(among, device=head.device)
            text = mask.new_ones(len(mask), root - first)
            return slice(first, root + nodes), torch.cat([text, mask], dim=1)

        rotation = head.rotary.at(head.tokens.ids([root + len(line) - 1 for line in lineages]))
        start = root + lineages[0][-1]
        x = head.run(tokens, features, rotation, self._cache, start, view, finish=True)
        output, fed_back = head.leave(x)
        self._fed_back.extend(fed_back)
        return Guesses(head.tokens.widened(head.tokens.logits(output)))
