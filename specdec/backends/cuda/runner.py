"""The fused runner on a GPU. A pass is one graph, and its logits stay on the device."""

import collections
import contextlib
import copy
import weakref
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...core.chances import Answer, Question
from ...core.interfaces import Features, Runner
from ...core.sampling import Logits, Sampler
from ...core.tree import Tree
from ...core.verifiers import Verifier, Verify
from ..reference.runner import ReferenceModel
from ..slots import Slots
from ..taps import Taps
from .chances import answers
from .drafting import DeviceDraft, GraphDrawer
from .graphs import Eager
from .kernels import fallbacks
from .kernels.operations import TOKEN, Operations, Rows
from .network import CudaNetwork
from .sampling import DeviceSampler
from .shared import SharedWorkspace
from .stopwatch import DeviceStopwatch
from .tables import bucket, lay_out
from .verifier import DeviceVerifier
from .workspace import DeviceLogits, Pass, Workspace

_SLOT_STEP = 512  # Caches come in few sizes, so that the next text finds its graphs captured.


class Resources(NamedTuple):
    """What a runner holds on the GPU. The next runner of the same size takes it over."""

    workspaces: list[Workspace]  # by place
    shared: SharedWorkspace | None  # If there is one, the workspaces are parts of it.

    @property
    def size(self) -> tuple[int, int]:
        return len(self.workspaces), self.workspaces[0].slots


class CudaModel:
    prefill_chunk = 512
    # These are the first and the last size of each bucket.
    pass_sizes: Sequence[int] = (1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 48, 49, 64, 65, 96, 97, 128)
    takes_trees = True
    shares_passes = True
    draws_shapes = True

    def __init__(self, reference: ReferenceModel, ops: Operations, graphs: type[Eager]) -> None:
        self.network = network = CudaNetwork(reference.module)
        self.ops = ops
        self.device = network.embedding.device
        self.vocab_size, self.context = reference.vocab_size, reference.context
        self.tables = reference.tables
        self.memory_bytes = reference.memory_bytes
        untied = network.embedding.data_ptr() != network.head.weights[0].data_ptr()
        self.weight_bytes = self.memory_bytes - untied * network.embedding.nbytes
        self._graphs = graphs
        self._idle: collections.deque[Resources] = collections.deque(maxlen=2)  # A race has two.

    def cache_bytes(self, capacity: int) -> int:
        return self.network.allocate(1).nbytes * _slots(capacity) if capacity else 0

    @torch.inference_mode()
    def runner(self, places: int, capacity: int) -> "CudaRunner":
        resources = self._resources(places, _slots(capacity))
        runner = CudaRunner(self, resources, capacity)
        weakref.finalize(runner, self._idle.append, resources)
        return runner

    def _resources(self, places: int, slots: int) -> Resources:
        with contextlib.suppress(IndexError):
            while (used := self._idle.pop()).size != (places, slots):
                del used  # Its memory may be needed for the new one.
            for space in used.workspaces:
                space.cache.zero_()  # The fallbacks multiply hidden slots by 0, which keeps a NaN.
            return used
        if places > 1 and self.shares_passes:
            shared = SharedWorkspace(self.network, self.ops, self._graphs, slots, places)
            return Resources(shared.parts, shared)
        graphs = (self._graphs(self.device) for _ in range(places))
        return Resources([Workspace(self.network, self.ops, own, slots) for own in graphs], None)


class CudaRunner(Runner):
    """Each place has a workspace. If these are parts of a shared one, it runs every pass."""

    def __init__(self, model: CudaModel, resources: Resources, capacity: int) -> None:
        self.workspaces, self.shared = resources
        self.device = model.device
        self._model = model
        self._capacity = capacity
        self._slots = [Slots() for _ in self.workspaces]
        self._taps = Taps()
        self.tap(())  # The workspaces may come from a runner that had some.

    def stopwatch(self) -> DeviceStopwatch:
        return DeviceStopwatch(self.device)

    def prepare_verifier(self, verifier: Verifier, sampler: Sampler, drafts: int) -> Verify:
        """Captures every graph that this many drafts a sequence need, before the clock starts."""
        verify, spaces = DeviceVerifier(verifier), self.workspaces
        if self.shared:
            self.shared.capture_passes(len(spaces) * (drafts + 1))
            spaces = [self.shared]  # Its graphs verify every place.
        for place, space in enumerate(spaces):
            for nodes in range(1, drafts + 2):
                if (key := verify.graph_key(bucket(nodes), sampler)) not in space.captured:
                    tree = Tree.chain([0] * nodes)
                    verify.queue(tree, self.extend({place: tree})[place], [0], sampler)
                    self.commit({place: []})
                    space.captured.add(key)
            space.wait()
        return verify

    def tree_drawer(self, target: Runner, ids: np.ndarray | None) -> GraphDrawer:
        stays = isinstance(target, CudaRunner) and target.device == self.device
        return GraphDrawer(self.workspaces, ids, stays)

    @torch.inference_mode()
    def distribution(
        self, logits: Logits, node: int, sampler: Sampler, context: Sequence[int]
    ) -> np.ndarray:
        if not isinstance(logits, DeviceLogits):  # A drafter on the host has fetched them.
            return super().distribution(logits, node, sampler, context)
        row = logits.logits[node][None]
        no_branch = row.new_zeros((1, 0), dtype=torch.int64)
        scores = DeviceSampler(sampler, context, logits.workspace).scores(row, no_branch)
        return scores[0].softmax(0).cpu().numpy()

    @torch.inference_mode()
    def log_probabilities(self, questions: Sequence[Question], sampler: Sampler) -> list[Answer]:
        if all(isinstance(question.logits, DeviceLogits) for question in questions):
            return answers(questions, sampler)
        return super().log_probabilities(questions, sampler)

    @torch.inference_mode()
    def prefill(self, prompts: Mapping[int, Sequence[int]]) -> None:
        """Uses plain torch: cuBLAS is fastest for many rows, and the lanes share the result."""
        for place, tokens in prompts.items():
            space, slots = self.workspaces[place], self._slots[place]
            slots.require_room(len(tokens), self._capacity)
            layout = Rows.straight(slots.committed, len(tokens))
            layout[:, TOKEN] = tokens
            table = torch.from_numpy(layout).to(self.device)
            filled, taps = space.cache[..., : slots.committed + len(tokens), :], self._taps.layers
            states = filled.new_empty(len(tokens), len(taps) * self._model.tables.width)
            ids, rows = table[:, TOKEN], Rows(table)
            space.network.read(fallbacks, ids, rows, filled, space.turns, taps, states)
            if taps:
                self._taps.read({place: range(len(tokens))}, states)
                self._taps.commit(place, range(len(tokens)), slots.committed)
            slots.commit(len(tokens))
            space.wait()

    @torch.inference_mode()
    def extend(self, trees: Mapping[int, Tree]) -> dict[int, Pass]:
        if self.shared and trees:
            return self._shared_pass(self.shared, trees)
        return {place: self._pass(place, tree) for place, tree in trees.items()}

    @torch.inference_mode()
    def commit(self, paths: Mapping[int, Sequence[int]]) -> None:
        for place, path in paths.items():
            cache = self.workspaces[place].cache
            for source, slot in self._slots[place].moves(path):
                cache[..., slot, :] = cache[..., source, :]
            self._taps.commit(place, path, self._slots[place].committed)
            self._slots[place].commit(len(path))

    def clear(self, place: int) -> None:
        self.rewind(place, 0)

    @torch.inference_mode()
    def rewind(self, place: int, length: int) -> int:
        kept = self._slots[place].rewind(length)
        self.workspaces[place].cache[..., kept:, :].zero_()  # A hidden slot must not hold a NaN.
        self._taps.rewind(place, kept)
        return kept

    def tap(self, taps: Sequence[int]) -> None:
        self._taps.choose(taps, self._model.tables)
        for space in [self.shared] if self.shared else self.workspaces:
            space.tap(self._taps.layers)

    def features(self, place: int) -> Features:
        return self._taps.take(place, self._slots[place].committed)

    def fork(self) -> "CudaRunner":
        return self._copy(self._capacity)

    def grown(self, capacity: int) -> "CudaRunner":
        if capacity >= self.workspaces[0].slots:
            return self._copy(capacity)
        self._capacity = max(self._capacity, capacity)  # The graphs stay, as the cache does.
        return self

    @torch.inference_mode()
    def _copy(self, capacity: int) -> "CudaRunner":
        other = self._model.runner(len(self._slots), capacity)
        other._slots, other._taps = copy.deepcopy((self._slots, self._taps))
        other.tap(self._taps.layers)
        for ours, theirs in zip(self.workspaces, other.workspaces, strict=True):
            theirs.cache[..., : ours.slots, :].copy_(ours.cache)
            theirs.wait()
        return other

    def _pass(self, place: int, tree: Tree) -> Pass:
        space, nodes = self.workspaces[place], self._unread(place, tree)
        table = space.upload("pass", self._lay_out(place, tree))
        self._enter(place, tree, table)
        key = "pass", len(table)
        (logits,) = space.graphs.run(key, lambda: (space.logits(table[:, TOKEN], table),))
        if space.taps:
            states = space.tapped(len(table))[:nodes].clone()
            self._taps.read({place: range(len(tree) - nodes, len(tree))}, states)
        return Pass(space, logits, nodes, table)

    def _shared_pass(self, space: SharedWorkspace, trees: Mapping[int, Tree]) -> dict[int, Pass]:
        parts = {p: self._lay_out(p, tree)[: self._unread(p, tree)] for p, tree in trees.items()}
        whole, sizes = space.join(parts), [len(part) for part in parts.values()]
        tables = whole.split(sizes)
        for (place, tree), table in zip(trees.items(), tables, strict=True):
            self._enter(place, tree, table)
        all_logits, states = space.read(whole)
        if states:
            nodes = {p: range(len(tree) - len(parts[p]), len(tree)) for p, tree in trees.items()}
            self._taps.read(nodes, torch.cat(states))
        read = zip(trees, tables, all_logits.split(sizes), strict=True)
        return {place: Pass(space, logits, len(table), table) for place, table, logits in read}

    def _unread(self, place: int, tree: Tree) -> int:
        return len(tree) - self._slots[place].tentative

    def _lay_out(self, place: int, tree: Tree) -> np.ndarray:
        self._slots[place].require_room(len(tree), self._capacity)
        return lay_out(tree, self._slots[place], self.workspaces[place].spare_slot)

    def _enter(self, place: int, tree: Tree, table: Tensor) -> None:
        """Counts the tree as read, and gives its table the tokens that only the GPU knows."""
        if isinstance(tree, DeviceDraft):
            table[1 : 1 + len(tree.drafts), TOKEN] = tree.drafts
        self._slots[place].tentative = len(tree)


def _slots(capacity: int) -> int:
    return (capacity // _SLOT_STEP + 1) * _SLOT_STEP  # This leaves a spare slot for padding.
