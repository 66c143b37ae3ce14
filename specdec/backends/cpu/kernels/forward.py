"""Runs a whole pass of a Llama-family model as one call, which needs the GIL only at its ends."""

from typing import NamedTuple

import numpy as np

from . import attention, team
from .attention import Cache, attend, remember
from .elementwise import gated_silu, rms_norm, rotate
from .isa import TILE_ROWS
from .jit import entry_point, kernel
from .matmul import linear
from .packing import Matrices, read_rows, staging
from .team import Worker, await_earlier_stages, take_task, task
from .tiles import share, tile_count


class Network(NamedTuple):
    attention_norm: np.ndarray  # [layers, hidden]
    qkv: Matrices
    head_norms: np.ndarray  # [layers, 2, head_dim], for queries and keys; empty except in Qwen3
    output: Matrices
    mlp_norm: np.ndarray  # [layers, hidden]
    gate_up: Matrices
    down: Matrices
    final_norm: np.ndarray  # [hidden]
    embedding: Matrices
    head: Matrices  # With tied weights, these are the very same arrays as the embedding.
    windows: np.ndarray  # [layers]: a token sees fewer positions back than this
    rotates: np.ndarray  # [layers]: whether a layer applies RoPE
    frequencies: np.ndarray  # [head_dim / 2], of RoPE
    rope_gain: float
    epsilon: float
    heads: int
    kv_heads: int
    intermediate: int


class Layout(NamedTuple):
    """It says where the tokens of a pass sit. The tokens of one sequence are neighbours."""

    positions: np.ndarray  # [tokens]
    spans: np.ndarray  # [sequences, 4]: place in the cache, first row, row count, first free slot
    distances: np.ndarray  # [tokens, slots]; larger than any window where a slot is hidden


class _Activations(NamedTuple):
    residual: np.ndarray
    normed: np.ndarray
    qkv: np.ndarray
    attended: np.ndarray
    gate_up: np.ndarray
    gated: np.ndarray
    update: np.ndarray  # The last block adds this to the residual.
    logits: np.ndarray
    cos: np.ndarray
    sin: np.ndarray
    staged: np.ndarray
    room: np.ndarray
    places: np.ndarray
    taps: np.ndarray
    tapped: np.ndarray  # [tokens, taps, hidden]
    finishes: bool  # Otherwise the pass ends with the last layer's keys and values.


def forward(
    net: Network,
    cache: Cache,
    tokens: np.ndarray,
    layout: Layout,
    threads: int,
    logits: bool,
    taps: tuple[int, ...] = (),
) -> tuple[np.ndarray, np.ndarray]:
    """Adds the tokens to the cache.

    Returns [tokens, padded vocabulary] logits, if asked to, and the hidden states at the taps.
    """
    count, hidden = len(tokens), len(net.final_norm)
    attended = net.heads * 2 * len(net.frequencies)
    angles = (layout.positions[:, None].astype(np.float32) * net.frequencies).astype(np.float64)

    def rows_of(width: int, rows: int = count) -> np.ndarray:
        return np.empty((rows, width), np.float32)

    state = _Activations(
        residual=np.ascontiguousarray(read_rows(net.embedding, tokens, hidden)),
        normed=rows_of(hidden),
        qkv=rows_of(net.qkv.bias.shape[1]),
        attended=rows_of(attended),
        gate_up=rows_of(net.gate_up.bias.shape[1]),
        gated=rows_of(net.intermediate),
        update=np.zeros((count, net.down.bias.shape[1]), np.float32),
        logits=rows_of(net.head.bias.shape[1], count if logits else 0),
        cos=(np.cos(angles) * net.rope_gain).astype(np.float32),
        sin=(np.sin(angles) * net.rope_gain).astype(np.float32),
        staged=staging(count, max(hidden, attended, net.intermediate)),
        room=attention.scratch(cache, threads, layout.distances.shape[1]),
        places=np.empty((threads, TILE_ROWS, 2), np.int64),
        taps=np.array(taps, np.int64),
        tapped=np.empty((count, len(taps), hidden), np.float32),
        finishes=logits or len(net.windows) in taps,
    )
    team.run(run_layers, threads, net, cache, layout, state)
    return state.logits, state.tapped.reshape(count, len(taps) * hidden)


@entry_point
def run_layers(worker: Worker, net: Network, cache: Cache, layout: Layout, a: _Activations) -> None:
    for layer in range(len(net.windows)):
        _add_and_norm(worker, a, net.attention_norm[layer], net.epsilon)
        _tap(worker, a, layer, a.residual)
        linear(worker, net.qkv, layer, a.normed, a.staged, a.qkv)
        for span in range(len(layout.spans)):
            _rotate_and_remember(worker, net, layer, cache, layout.spans[span], a)
        if layer + 1 == len(net.windows) and not a.finishes:
            break  # A prompt needs only its keys and values.
        for span in range(len(layout.spans)):
            _attend(worker, net, layer, cache, layout.spans[span], layout.distances, a)
        linear(worker, net.output, layer, a.attended, a.staged, a.update)

        _add_and_norm(worker, a, net.mlp_norm[layer], net.epsilon)
        linear(worker, net.gate_up, layer, a.normed, a.staged, a.gate_up)
        while take_task(worker, len(a.gated)):
            both = a.gate_up[task(worker)]
            gated_silu(both, both[net.intermediate :], a.gated[task(worker)])
        linear(worker, net.down, layer, a.gated, a.staged, a.update)
    if a.finishes:
        _add_and_norm(worker, a, net.final_norm, net.epsilon)
        _tap(worker, a, len(net.windows), a.normed)
    if len(a.logits):
        linear(worker, net.head, len(net.head.panels) - 1, a.normed, a.staged, a.logits)
    await_earlier_stages(worker)


@kernel
def _add_and_norm(worker: Worker, a: _Activations, weight: np.ndarray, epsilon: float) -> None:
    while take_task(worker, len(a.residual)):
        residual, update = a.residual[task(worker)], a.update[task(worker)]
        for i in range(len(residual)):
            residual[i] += update[i]
        rms_norm(residual, weight, epsilon, a.normed[task(worker)])


@kernel
def _tap(worker: Worker, a: _Activations, index: int, states: np.ndarray) -> None:
    for tap in range(len(a.taps)):
        while a.taps[tap] == index and take_task(worker, len(states)):
            row, out = states[task(worker)], a.tapped[task(worker), tap]
            for i in range(len(row)):
                out[i] = row[i]


@kernel
def _rotate_and_remember(
    worker: Worker, net: Network, layer: int, cache: Cache, span: np.ndarray, a: _Activations
) -> None:
    row, first, count, slot = span[0], span[1], span[2], span[3]
    size, group = 2 * len(net.frequencies), net.heads // net.kv_heads
    while take_task(worker, net.kv_heads):
        kv_head = task(worker)
        keys, values = cache.keys[row, layer, kv_head], cache.values[row, layer, kv_head]
        for token in range(first, first + count):
            qkv = a.qkv[token]
            for member in range(group + 1):  # The key follows the queries that share it.
                is_key = member // group
                index = net.heads + kv_head if is_key else kv_head * group + member
                head = qkv[index * size : (index + 1) * size]
                if len(net.head_norms):
                    rms_norm(head, net.head_norms[layer, is_key], net.epsilon, head)
                if net.rotates[layer]:
                    rotate(head, a.cos[token], a.sin[token])
            key = qkv[(net.heads + kv_head) * size :]
            remember(keys, values, slot + token - first, key[:size], key[net.kv_heads * size :])


@kernel
def _attend(
    worker: Worker,
    net: Network,
    layer: int,
    cache: Cache,
    span: np.ndarray,
    distances: np.ndarray,
    a: _Activations,
) -> None:
    row, first, count, slot = span[0], span[1], span[2], span[3]
    size, group = 2 * len(net.frequencies), net.heads // net.kv_heads
    tiles = tile_count(count * group)
    while take_task(worker, net.kv_heads * tiles):
        kv_head = task(worker) // tiles
        start, height = share(count * group, tiles, task(worker) % tiles)
        places = a.places[worker.number][:height]
        for i in range(height):
            places[i, 0] = first + (start + i) // group
            places[i, 1] = (kv_head * group + (start + i) % group) * size
        slots = slot + places[-1, 0] - first + 1  # The tile sees up to its last token.
        keys, values = cache.keys[row, layer, kv_head], cache.values[row, layer, kv_head]
        window, room = net.windows[layer], a.room[worker.number]
        attend(keys, values, a.qkv, distances, a.attended, places, size, slots, window, room)
