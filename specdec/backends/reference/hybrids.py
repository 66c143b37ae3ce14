"""A hybrid model has recurrent layers among its attention layers. This module reads its config."""

from typing import Any, NamedTuple

import torch
import transformers

from ...settings import MAX_GAMMA

# These models are tested to be rolled back exactly. The state of the last two is a convolution's.
DELTA_NETS = ("qwen3_5", "qwen3_5_text", "qwen3_5_moe", "qwen3_5_moe_text", "qwen3_next")
CONVOLUTIONS = ("lfm2", "lfm2_moe")
ATTENTION = "full_attention"  # Any other kind of layer in these models is recurrent.
# A sequence has a snapshot for each row of a round, one for its text, and one for two prompts each.
_SNAPSHOTS = (MAX_GAMMA + 1) + 1 + 2


def is_hybrid(config: Any) -> bool:
    return config.model_type in DELTA_NETS + CONVOLUTIONS


def what_it_needs(config: Any) -> str | None:
    """If transformers is too old to roll this model back, returns the words that say so."""
    if config.model_type in CONVOLUTIONS or _hands_over_each_state():
        return None
    return (
        "needs transformers 5.25 or later to roll back a rejected draft, but "
        f"{transformers.__version__} is installed. With Python 3.11 or later, run: "
        'pip install "transformers>=5.25,<6"'
    )


def _hands_over_each_state() -> bool:
    return hasattr(transformers.Cache, "get_recurrent_states_to_keep")


class Sizes(NamedTuple):
    """These are the bytes that one sequence of a hybrid takes."""

    token: int  # for one position's keys and values
    snapshot: int  # for the state of all recurrent layers at one position

    @classmethod
    def of(cls, config: Any, dtype: torch.dtype) -> "Sizes":
        text = config.get_text_config()
        attending = text.layer_types.count(ATTENTION)
        width = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
        token = attending * 2 * text.num_key_value_heads * width * dtype.itemsize
        if config.model_type in CONVOLUTIONS:
            inputs, matrix = (text.conv_L_cache - 1) * text.hidden_size, 0
        else:
            keys = text.linear_num_key_heads * text.linear_key_head_dim
            values = text.linear_num_value_heads * text.linear_value_head_dim
            inputs = (text.linear_conv_kernel_dim - 1) * (2 * keys + values)
            matrix = text.linear_key_head_dim * values
        state = inputs * dtype.itemsize + matrix * torch.float32.itemsize
        return cls(token, (len(text.layer_types) - attending) * state)

    @property
    def spacing(self) -> int:
        """Snapshots that lie this far apart in a text take no more than its keys and values."""
        return 1 + self.snapshot // max(1, self.token)

    def cache_bytes(self, capacity: int) -> int:
        """Returns the most that a sequence of this many tokens takes, with the longest drafts."""
        snapshots = min(capacity, _SNAPSHOTS + capacity // self.spacing)
        return capacity * self.token + snapshots * self.snapshot


def snapshot_bytes(config: Any, dtype: str) -> int:
    """Returns the memory that any model needs for snapshots, however short its text is."""
    return _SNAPSHOTS * Sizes.of(config, getattr(torch, dtype)).snapshot if is_hybrid(config) else 0
