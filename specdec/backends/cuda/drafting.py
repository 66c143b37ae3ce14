"""Runs all the steps of a draft as one graph, so the host neither launches nor sees them."""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from ...core import noise
from ...core.interfaces import TreeDrawer
from ...core.noise import Purpose
from ...core.sampling import Sampler
from ...core.sequence import TokenSequence
from ...core.shape import TreeShape
from ...core.tree import Tree
from ..slots import Slots
from .kernels.operations import TOKEN, Rows
from .sampling import DeviceSampler, variant
from .tables import lay_out
from .workspace import DeviceLogits, Workspace

CATCH_UP = 2  # The first step reads the root, and the token before it if that was a leaf.
_LAST = 1e4  # This puts logits below any score that matters, yet float32 tells them apart.


@dataclass(frozen=True, eq=False)
class DeviceDraft(Tree):
    """A draft that the host has not seen: its tokens there are zeros, but for nodes grown later."""

    drafts: Tensor = field(kw_only=True)  # the tokens of the nodes after the root
    logits: Tensor = field(kw_only=True)  # the draft's, after each node that it read
    drawn_from: Tensor | None = field(kw_only=True)  # q of a chain: [drafts, vocab]

    def fetch(self) -> Tree:
        """Brings the draft to the host, for a target that is not on its GPU."""
        q = self.q if self.drawn_from is None else (None, *self.drawn_from.cpu().double().numpy())
        tokens = self.tokens[0], *self.drafts.tolist(), *self.tokens[1 + len(self.drafts) :]
        return Tree(tokens, self.parents, self.sources, q)


class GraphDrawer(TreeDrawer):
    """Draws each shape with a graph of its own, in the workspace of each place."""

    most_unread, deepest, most_drafts = CATCH_UP, 8, 15

    @torch.inference_mode()
    def __init__(self, spaces: Sequence[Workspace], ids: np.ndarray | None, stays: bool) -> None:
        self._stays = stays  # If the target is on this GPU, the drafts never visit the host.
        self._spaces = [(space, _renumbering(space, ids)) for space in spaces]

    @torch.inference_mode()
    def warm_up(self, shapes: Sequence[TreeShape], sampler: Sampler, noise: Purpose) -> None:
        self._noise = noise
        for space, renumbering in self._spaces:
            for shape in shapes:
                if (key := _graph_key(shape, sampler, noise)) not in space.captured:
                    written = space.cache[..., : len(shape.nodes), :]
                    text = written.clone()  # A conversation's earlier turns may lie there.
                    try:
                        draw(space, [0], [0], shape, sampler, noise, renumbering)
                    finally:
                        written.copy_(text)
                    space.captured.add(key)
            space.wait()

    def draw(
        self, place: int, sequence: TokenSequence, unread: Sequence[int], shape: TreeShape
    ) -> tuple[Tree, DeviceLogits]:
        space, renumbering = self._spaces[place]
        text, sampler = sequence.tokens, sequence.sampler
        draft = draw(space, text, unread, shape, sampler, self._noise, renumbering)
        logits = DeviceLogits(space, draft.logits, len(draft.logits))
        return draft if self._stays else draft.fetch(), logits


@torch.inference_mode()
def draw(
    space: Workspace,
    text: Sequence[int],  # in the target's ids, as the drafts will be
    unread: Sequence[int],  # its last one or two tokens, in the draft's ids
    shape: TreeShape,
    sampler: Sampler,
    purpose: Purpose,
    renumbering: tuple[Tensor, ...] = (),
) -> DeviceDraft:
    table = space.upload("draft", _lay_out(len(text), unread, shape, space.spare_slot))
    picks = space.upload("picks", _picks(shape))
    keys = space.buffer("keys", (len(shape.levels),), torch.int64)
    if not sampler.greedy:
        positions = len(text) + np.arange(len(keys))
        space.upload("keys", noise.keys(sampler.seed, purpose, positions).view(np.int64))
    on_device, needs_q = DeviceSampler(sampler, text, space), sampler.needs_q(purpose)

    def work() -> tuple[Tensor, ...]:
        guesses, read, q = keys[:0], [], []
        rows, tokens, branches = table[:CATCH_UP], table[:CATCH_UP, TOKEN], picks[:1, :0]
        for step, level in enumerate(shape.levels):
            if step:
                rows = table[CATCH_UP - 1 :][level.start : level.stop]
                branches = guesses.take(picks[level.start : level.stop])
                tokens = renumbering[0].take(branches[:, -1]) if renumbering else branches[:, -1]
            # Logits that overflowed become zeros. The guess is then blind, which does no harm.
            logits = space.logits(tokens, rows)[-len(level) :].nan_to_num(0, 0, 0)
            if renumbering:
                logits = logits.index_select(1, renumbering[0]) + renumbering[1]
            read.append(logits)
            scores = on_device.scores(logits, branches)
            q += [scores.softmax(1)] if needs_q else []
            scores = on_device.perturbed(scores, keys[step : step + 1])
            guesses = torch.cat([guesses, _best(scores, logits, shape.width)])
        return guesses.take(picks[1:, -1]), torch.cat(read), *([torch.cat(q)] if q else [])

    drafts, logits, *q = space.graphs.run(_graph_key(shape, sampler, purpose), work)
    sources = "target", *["model"] * len(drafts)
    blank = (text[-1], *[0] * len(drafts)), shape.parents, sources, (None,) * len(sources)
    return DeviceDraft(*blank, drafts=drafts, logits=logits, drawn_from=q[0] if q else None)


def _renumbering(space: Workspace, ids: np.ndarray | None) -> tuple[Tensor, ...]:
    """Uploads the draft's id for each of the target's, and a bias of -inf for those it lacks."""
    if ids is None:
        return ()
    lacking = np.where(ids < 0, -np.inf, 0).astype(np.float32)
    return space.upload("ids", np.maximum(ids, 0)), space.upload("lacking", lacking)


def _graph_key(shape: TreeShape, sampler: Sampler, purpose: Purpose) -> Hashable:
    return "draft", shape, variant(sampler), sampler.needs_q(purpose)


def _best(scores: Tensor, logits: Tensor, width: int) -> Tensor:
    """Returns each row's guesses. Tokens that were cut come last, as the target may keep them."""
    if width == 1:
        return scores.argmax(1)
    return torch.where(scores.isfinite(), scores, logits - _LAST).topk(width)[1].flatten()


@functools.cache
def _picks(shape: TreeShape) -> np.ndarray:
    """Returns [nodes, depth]: the indices of a node's branch among the guesses, padded by its own.

    Every node that is read leaves `width` guesses, best first.
    """
    picks = np.zeros((len(shape.nodes), len(shape.levels)), np.int64)
    for node, (ranks, parent) in enumerate(zip(shape.nodes, shape.parents, strict=True)):
        if ranks:
            picks[node] = picks[parent]
            picks[node, len(ranks) - 1 :] = parent * shape.width + ranks[-1]
    return picks


def _lay_out(length: int, unread: Sequence[int], shape: TreeShape, spare_slot: int) -> np.ndarray:
    """Returns the rows of every step. Padding comes first, so the root is the first step's last."""
    read = shape.levels[-1].stop
    tree = Tree((unread[-1], *[0] * (read - 1)), shape.parents[:read]).behind(unread[:-1])
    table = lay_out(tree, Slots(length - len(unread)), spare_slot)[: len(tree)]
    return np.concatenate([Rows.straight(0, 0, CATCH_UP - len(unread), spare_slot), table])
