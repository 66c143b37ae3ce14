"""What to expect of a chain, after Leviathan et al., arXiv 2211.17192, section 3.

`alpha` is the chance that a draft is kept, the same for all; `gamma` is the chain's length;
`cost` is a draft step's as a share of a target pass's, which is taken not to grow with its rows.
"""

import math
import numbers

from .errors import SpecdecError
from .settings import MAX_GAMMA

__all__ = ["best_gamma", "expected_tokens", "operations", "speedup"]


def expected_tokens(alpha: float, gamma: int) -> float:
    """Tokens a round: 1 + alpha + ... + alpha**gamma."""
    _require("alpha", alpha, "from 0 to 1", most=1)
    _require("gamma", gamma, "from 0")
    if alpha == 1:
        return gamma + 1.0
    if alpha == 0:
        return 1.0
    return -math.expm1((gamma + 1) * math.log(alpha)) / (1 - alpha)  # exact close to 1 too


def speedup(alpha: float, gamma: int, cost: float = 0) -> float:
    """Times as fast as plain decoding, with `cost` in seconds."""
    _require("cost", cost, "from 0")
    return expected_tokens(alpha, gamma) / (gamma * cost + 1)


def operations(alpha: float, gamma: int, cost: float = 0) -> float:
    """Times as much arithmetic as plain decoding, with `cost` in operations."""
    _require("cost", cost, "from 0")
    tokens = expected_tokens(alpha, gamma)
    return (gamma * cost + gamma + 1) / tokens


def best_gamma(alpha: float, cost: float) -> int:
    """The fastest chain, up to the 16 that a decoder takes; 0 where none beats plain decoding."""
    # Rounded, so that of two that tie the shorter wins.
    return max(range(MAX_GAMMA + 1), key=lambda gamma: round(speedup(alpha, gamma, cost), 12))


def _require(name: str, value: float, span: str, most: float = math.inf) -> None:
    if not (isinstance(value, numbers.Real) and math.isfinite(value) and 0 <= value <= most):
        raise SpecdecError(f"{name} cannot be {value!r}. Give a number {span}.")
