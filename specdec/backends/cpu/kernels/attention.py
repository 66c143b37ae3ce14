"""Computes attention over a cache as two products, with the same tiles as the linear layers.

A slot that a token may not see gets a weight of exactly 0, which changes no sum, and a token's
ancestors lie in the cache in position order. So a tree gives the same bits as a chain.
"""

from typing import NamedTuple

import numpy as np

from .elementwise import F, bf16_bits, exp
from .isa import COLUMNS, DEAL, RUN, TILE_ROWS
from .jit import kernel
from .packing import aligned_zeros, panel_count
from .tiles import Walk, tile
from .vectors import address, as_halves

_LOWEST = np.int32(-(2**31))
_UNITS = F(2**30)  # Weights are summed as integers, and the greatest has this many units.


class Cache(NamedTuple):
    """It holds keys and values in panels, as float32 or as the bits of bf16."""

    keys: np.ndarray  # [places, layers, heads, slots / COLUMNS, head_dim, COLUMNS]
    values: np.ndarray  # [places, layers, heads, head_dim / COLUMNS, slots, COLUMNS]


def allocate(rows: int, layers: int, heads: int, slots: int, head_dim: int, kind: type) -> Cache:
    lead, across, down = (rows, layers, heads), panel_count(slots), panel_count(head_dim)
    return Cache(
        aligned_zeros((*lead, across, down * COLUMNS, COLUMNS), kind),
        aligned_zeros((*lead, down, across * COLUMNS, COLUMNS), kind),
    )


def move(cache: Cache, row: int, source: int, slot: int) -> None:
    """Copies one slot to another in every layer."""
    keys, values = cache.keys[row], cache.values[row]
    keys[:, :, slot // COLUMNS, :, slot % COLUMNS] = keys[
        :, :, source // COLUMNS, :, source % COLUMNS
    ]
    values[:, :, :, slot] = values[:, :, :, source]


def copy(source: Cache, cache: Cache, slots: int) -> None:
    """Copies the first slots to a cache of the same shape."""
    cache.keys[:, :, :, : panel_count(slots)] = source.keys[:, :, :, : panel_count(slots)]
    cache.values[:, :, :, :, :slots] = source.values[:, :, :, :, :slots]


def scratch(cache: Cache, threads: int, slots: int) -> np.ndarray:
    """Returns room for each thread's inputs and outputs of one tile."""
    longest = max(cache.keys.shape[-2], panel_count(slots) * COLUMNS)
    return np.empty((threads, 2, TILE_ROWS, longest), np.float32)


@kernel
def remember(
    keys: np.ndarray, values: np.ndarray, slot: int, key: np.ndarray, value: np.ndarray
) -> None:
    """Writes one head's key and value for one token."""
    narrow = keys.itemsize == 2
    for d in range(len(key)):
        keys[slot // COLUMNS, d, slot % COLUMNS] = bf16_bits(key[d]) if narrow else key[d]
        values[d // COLUMNS, slot, d % COLUMNS] = bf16_bits(value[d]) if narrow else value[d]


@kernel
def attend(
    keys: np.ndarray,  # The keys and values are those of one head.
    values: np.ndarray,
    queries: np.ndarray,  # [tokens, width], heads side by side
    distances: np.ndarray,  # [tokens, slots]: how many positions back each slot lies
    out: np.ndarray,  # [tokens, width]
    places: np.ndarray,  # [at most TILE_ROWS, 2]: the token and first column of each query
    head_dim: int,
    slots: int,
    window: int,
    room: np.ndarray,
) -> None:
    rows, stride = len(places), room.shape[2]
    x, y = address(room[0], 0), room[1]
    no_scales = as_halves(x)  # A tile reads scales only for quantised weights.
    depth, padded = keys.shape[1], -(-slots // COLUMNS) * COLUMNS

    scale = F(head_dim**-0.5)
    for row in range(rows):
        query = queries[places[row, 0]][places[row, 1] :]
        for d in range(depth):
            x[d * rows + row] = query[d] * scale if d < head_dim else F(0)
    for panel in range(padded // COLUMNS):
        scores = address(y, panel * COLUMNS)
        tile(rows, address(keys[panel], 0), no_scales, _walk(depth), x, scores, stride)

    for row in range(rows):
        weights = y[row][:slots]
        gain = F(1) / _exponentiate(weights, distances[places[row, 0]], window)
        for slot in range(slots):
            x[slot * rows + row] = weights[slot] * gain
    for i in range(slots * rows, padded * rows):
        x[i] = 0
    for panel in range(len(values)):
        mixed = address(y, panel * COLUMNS)
        tile(rows, address(values[panel], 0), no_scales, _walk(padded), x, mixed, stride)

    for row in range(rows):
        head = out[places[row, 0]][places[row, 1] :]
        for d in range(head_dim):
            head[d] = y[row, d]


@kernel
def _walk(depth: int) -> Walk:
    step = DEAL * COLUMNS
    return Walk(1, depth // DEAL, step, RUN * COLUMNS, 8 * step, step)


@kernel
def _exponentiate(scores: np.ndarray, distances: np.ndarray, window: int) -> F:
    """Turns scores into the softmax's numerators, in place, and returns their sum."""
    # The maximum and the sum are taken in integers, where order is free, so they can vectorise.
    highest, near = _LOWEST, np.int32(window)
    for slot in range(len(scores)):
        rank = _ordered(F(scores[slot]).view(np.int32))
        highest = np.int32(max(highest, rank if distances[slot] < near else _LOWEST))
    top, total = np.int32(_ordered(highest)).view(F), np.int64(0)
    for slot in range(len(scores)):
        weight = exp(scores[slot] - top)
        scores[slot] = weight if distances[slot] < near else F(0)
    for slot in range(len(scores)):
        total += np.int32(scores[slot] * _UNITS)
    return F(total) / _UNITS


@kernel
def _ordered(bits: np.int32) -> np.int32:
    """Turns a float's bits into an integer that compares as the float does, or back again."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))
