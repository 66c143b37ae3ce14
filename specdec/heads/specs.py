"""The three architectures, free of any maker's spelling, and the weights that each must have."""

from dataclasses import dataclass
from typing import Literal

from .protocol import HeadSpec

Shapes = dict[str, tuple[int, ...]]
EMBEDDING, OUTPUT = "embed_tokens.weight", "lm_head.weight"


@dataclass(frozen=True)
class Rope:
    frequencies: tuple[float, ...]  # one for each pair of channels that rotates
    gain: float = 1.0
    adjacent: bool = False  # Otherwise the first half of the channels pairs with the second.


@dataclass(frozen=True)
class Experts:
    """They join the MLP, which becomes the expert that every row uses."""

    count: int
    chosen: int  # for each row
    intermediate: int


@dataclass(frozen=True, kw_only=True)
class Layers:
    """A stack of decoder layers."""

    width: int
    intermediate: int
    heads: int
    kv_heads: int
    head_dim: int
    epsilon: float
    rope: Rope
    windows: tuple[int | None, ...]  # one for each layer; None sees everything
    head_norms: bool = True
    attention_bias: bool = False
    mlp_bias: bool = False
    gated: bool = False  # q_proj follows each head's query with a gate for its output.
    norm_offset: float = 0.0  # Every norm scales by this plus its weight.
    experts: Experts | None = None

    def shapes(self) -> Shapes:
        queries, keys = self.heads * self.head_dim, self.kv_heads * self.head_dim
        attention = {
            "q": (queries * (1 + self.gated), self.width),
            "k": (keys, self.width),
            "v": (keys, self.width),
            "o": (self.width, queries),
        }
        layer = norms(self.width, "input_layernorm", "post_attention_layernorm")
        for name, shape in attention.items():
            layer |= linear(f"self_attn.{name}_proj", *shape, bias=self.attention_bias)
        if experts := self.experts:
            layer |= self._mlp("mlp.shared_expert", self.intermediate)
            layer |= linear("mlp.shared_expert_gate", 1, self.width)
            layer |= linear("mlp.gate", experts.count, self.width)
            for expert in range(experts.count):
                layer |= self._mlp(f"mlp.experts.{expert}", experts.intermediate)
        else:
            layer |= self._mlp("mlp", self.intermediate)
        if self.head_norms:
            layer |= norms(self.head_dim, "self_attn.q_norm", "self_attn.k_norm")
        each = range(len(self.windows))
        stack = {f"layers.{i}.{name}": shape for i in each for name, shape in layer.items()}
        return stack | norms(self.width, "norm")

    def _mlp(self, name: str, intermediate: int) -> Shapes:
        return (
            linear(f"{name}.gate_proj", intermediate, self.width, self.mlp_bias)
            | linear(f"{name}.up_proj", intermediate, self.width, self.mlp_bias)
            | linear(f"{name}.down_proj", self.width, intermediate, self.mlp_bias)
        )


@dataclass(frozen=True, kw_only=True)
class BlockSpec(HeadSpec):
    """DFlash, and DSpark, which adds a Markov head or a confidence head to it."""

    layers: Layers
    slots: int  # The anchor and the masks fill this many. The last `block` of them draft.
    mask_token: int
    causal: tuple[bool, ...]  # For each layer, it says whether a slot is blind to later ones.
    window_from_anchor: bool = False  # Otherwise a window is measured from each slot.
    embedding_scale: float = 1.0
    logit_scale: float = 1.0
    logit_cap: float | None = None
    markov_rank: int = 0
    markov_type: Literal["vanilla", "gated", "rnn"] = "vanilla"
    confidence_with_markov: bool = False

    def shapes(self) -> Shapes:
        width, rank = self.layers.width, self.markov_rank
        shapes = self.layers.shapes() | norms(width, "hidden_norm")
        shapes |= linear("fc", width, len(self.taps) * width)
        if self.draft_vocab_size < self.vocab_size:
            shapes[OUTPUT] = self.draft_vocab_size, width
        if rank:
            shapes["markov_head.markov_w1.weight"] = self.vocab_size, rank
            shapes |= linear("markov_head.markov_w2", self.draft_vocab_size, rank)
        if rank and self.markov_type == "gated":
            shapes |= linear("markov_head.gate_proj", rank, width + rank, bias=True)
        if rank and self.markov_type == "rnn":
            shapes |= linear("markov_head.joint_proj", 3 * rank, 2 * rank + width, bias=True)
        if self.has_confidence:
            inputs = width + rank * self.confidence_with_markov
            shapes |= linear("confidence_head.proj", 1, inputs, bias=True)
        return shapes


@dataclass(frozen=True, kw_only=True)
class EagleSpec(HeadSpec):
    layers: Layers
    own_embedding: bool = False
    own_output: bool = True
    norm_joined_taps: bool = False
    norm_each_tap: bool = False
    normed_residual: bool = False  # The first layer's residual is taken after `hidden_norm`.
    normed_feedback: bool = False  # The next step reads the output after `norm`.
    normed_logits: bool = True

    def shapes(self) -> Shapes:
        width, joined = self.layers.width, len(self.taps) * self.tap_width
        shapes = self.layers.shapes() | linear("fc", width, joined)
        shapes |= norms(width, "layers.0.hidden_norm")
        for part in "qkv":  # They read a token's embedding and a feature, side by side.
            name = f"layers.0.self_attn.{part}_proj.weight"
            shapes[name] = shapes[name][0], 2 * width
        if self.own_embedding:
            shapes[EMBEDDING] = self.vocab_size, width
        if self.own_output:
            shapes[OUTPUT] = self.draft_vocab_size, width
        if self.norm_joined_taps:
            shapes |= norms(joined, "input_norm")
        if self.norm_each_tap:
            shapes |= norms(self.tap_width, *(f"fc_norm.{i}" for i in range(len(self.taps))))
        return shapes


@dataclass(frozen=True, kw_only=True)
class MtpSpec(HeadSpec):
    layers: Layers

    def shapes(self) -> Shapes:
        width = self.layers.width
        entry = norms(width, "pre_fc_norm_embedding", "pre_fc_norm_hidden")
        return self.layers.shapes() | entry | linear("fc", width, 2 * width)


def linear(name: str, outputs: int, inputs: int, bias: bool = False) -> Shapes:
    shapes: Shapes = {f"{name}.weight": (outputs, inputs)}
    return shapes | {f"{name}.bias": (outputs,)} if bias else shapes


def norms(width: int, *names: str) -> Shapes:
    return {f"{name}.weight": (width,) for name in names}
