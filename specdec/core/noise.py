"""Random numbers as a pure function of (seed, purpose, position, token).

With no state to advance, a token's luck does not depend on how many drafts came before it.
"""

import enum
import functools

import numpy as np

GOLDEN = 0x9E3779B97F4A7C15
MIXING = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)  # SplitMix64: shift, factor


class Purpose(enum.IntEnum):
    """Each purpose has a stream of numbers that is independent of the others."""

    TARGET = 1  # the target's choice of token
    DRAFT = 2  # the draft's choice, where the p/q test needs it to be independent
    ACCEPT = 3  # the p/q test


def keys(seed: int, purpose: Purpose, positions: np.ndarray) -> np.ndarray:
    """Hashes, for each position, everything that its numbers depend on except the token."""
    key = _mix(np.array([(seed + GOLDEN) % 2**64], np.uint64))
    return _mix(key + (4 * positions + int(purpose)).astype(np.uint64) * np.uint64(GOLDEN))


def uniform(seed: int, purpose: Purpose, position: int, tokens: np.ndarray) -> np.ndarray:
    """Returns a number strictly between 0 and 1 for each token."""
    bits = _mix(_key(seed, purpose, position) + tokens.astype(np.uint64) * np.uint64(GOLDEN))
    return ((bits >> np.uint64(12)).view(np.int64) + 0.5) * 2.0**-52


def gumbel(seed: int, purpose: Purpose, position: int, tokens: np.ndarray) -> np.ndarray:
    """Returns noise such that the argmax of log-probabilities plus noise is an exact sample."""
    return -np.log(-np.log(uniform(seed, purpose, position, tokens)))


@functools.lru_cache(maxsize=256)  # The draft and the target ask for the same positions.
def _key(seed: int, purpose: Purpose, position: int) -> np.uint64:
    return keys(seed, purpose, np.array([position]))[0]


def _mix(x: np.ndarray) -> np.ndarray:
    """Applies SplitMix64's finaliser in place."""
    for shift, factor in MIXING:
        x ^= x >> np.uint64(shift)
        x *= np.uint64(factor)
    return x
