"""Tries four short passes, to catch an unfit model whose config does not give it away."""

import numpy as np

from ...core.interfaces import Runner
from ...core.tree import Tree
from ...errors import SpecdecError, first_line
from ..memory import is_shortage

NOT_CAUSAL = "is not a causal LM. Pick a model that generates text."
NO_ROLLBACK = (
    "keeps a state that cannot be rolled back after a rejected draft. "
    "Pick a model with plain attention, or Qwen3.5, Qwen3-Next or LFM2."
)

# Rounding may change logits by this share of what reading other tokens changes them by.
_IN_FLOAT32, _OTHERWISE = 0.01, 0.5


def probe(runner: Runner, name: str, vocab_size: int, in_float32: bool) -> None:
    """Refuses a model that cannot be decoded speculatively. The runner must be empty."""
    try:
        text, rival, resumed = _read(runner, vocab_size)
    except Exception as error:
        if isinstance(error, SpecdecError) or is_shortage(error):
            raise
        raise SpecdecError(
            f"{name} could not read a few tokens of text into a KV cache ({first_line(error)}). "
            "Pick a causal LM with plain attention."
        ) from error
    if text.shape[1] != vocab_size:
        raise SpecdecError(
            f"{name} scores {text.shape[1]:,} tokens, but its config has {vocab_size:,}. "
            "Correct vocab_size in its config."
        )
    share = _IN_FLOAT32 if in_float32 else _OTHERWISE
    rounding = share * _size(text[1:] - rival[1:]) + 1e-4 * _size(text)
    if _size(text[0] - rival[0]) > rounding:
        raise SpecdecError(f"{name} reads ahead, so it {NOT_CAUSAL}")
    # Passes of other sizes round differently, and in half precision may even pick other experts.
    if in_float32 and _size(text[1:] - resumed) > rounding:
        raise SpecdecError(f"{name} {NO_ROLLBACK}")


def _read(runner: Runner, vocab_size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the logits of a text, of a rival with its first token, and of its rest read later."""

    def read(tokens: list[int], kept: int) -> np.ndarray:
        logits = runner.extend({0: Tree.chain(tokens)})[0]
        runner.commit({0: range(kept)})
        return np.nan_to_num(np.asarray(logits), posinf=0, neginf=0)

    ids = [vocab_size * step // 16 for step in range(1, 8)]  # Special tokens lie at either end.
    text, rival = read(ids[:4], kept=0), read(ids[:1] + ids[4:], kept=1)
    return text, rival, np.concatenate([read(ids[1:3], kept=2), read(ids[3:4], kept=0)])


def _size(values: np.ndarray) -> float:
    return float(np.abs(values).mean(dtype=np.float64))
