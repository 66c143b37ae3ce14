"""Tries each part of the CUDA path on the model and the device at hand, and drops what fails."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from ...core.noise import Purpose
from ...core.sampling import Sampler
from ...core.shape import TreeShape
from ...core.tree import Tree
from ...errors import SpecdecError, quoted
from ...methods import VERIFIERS, find
from ..memory import is_shortage
from ..model import Model
from ..plan import ModelPlan
from ..reference.runner import ReferenceModel
from . import toolchain
from .drafting import draw
from .graphs import Eager, Graphs
from .kernels import fallbacks
from .kernels.operations import SLOT, Operations
from .runner import CudaModel, CudaRunner
from .verifier import DeviceVerifier

_TEXT, _ROWS = 120, 16  # Together they pass the end of attention's first span.
# These are relative errors. bfloat16 gives about a quarter of them, and a wrong index about 1.
_ONE_OPERATION, _WHOLE_MODEL = 0.025, 0.2
_SAMPLED = Sampler(1, temperature=0.8, top_k=50, top_p=0.9, repetition_penalty=1.2, min_p=0.01)
_ROUNDS = ("coupled", Sampler(0)), ("coupled", _SAMPLED), ("rejection", _SAMPLED)


class _Mismatch(Exception):
    pass


def expect(plan: ModelPlan) -> ModelPlan:
    """Returns the plan by which a fused model will run if no check fails."""
    return _described(plan, toolchain.obstacle(plan.device))


def check(reference: ReferenceModel, plan: ModelPlan) -> tuple[Model, ModelPlan]:
    """Returns the fastest way to run the model that gives right results, within `expect`'s plan."""
    if problem := _attempt(_check_fallbacks, reference):
        plan = replace(plan, fused=False, reason="after a self-check", fixed_order=False)
        return reference, replace(plan, left_out=(f"The fused runner is left out: {problem}.",))
    if plan.fixed_order:
        plan = _described(plan, _attempt(_check_kernels, reference))
    ops = _kernels() if plan.fixed_order else fallbacks
    if problem := _attempt(_check_graphs, reference, ops):
        left_out = (*plan.left_out, f"CUDA graphs are left out: {problem}.")
        plan = replace(plan, reason=_operations_name(plan), left_out=left_out)
    graphs = Eager if problem else Graphs
    model = CudaModel(reference, ops, graphs)
    if problem := _attempt(_check_sharing, reference, ops, graphs):
        model.shares_passes = False
        note = f"A batch's shared passes are left out: {problem}."
        plan = replace(plan, left_out=(*plan.left_out, note))
    return model, plan


def _described(plan: ModelPlan, problem: str | None) -> ModelPlan:
    """Returns the plan with the Triton kernels, or with the fallbacks if there is a problem."""
    left_out = (f"The Triton kernels are left out: {problem}.",) if problem else ()
    plan = replace(plan, fixed_order=not problem, left_out=left_out)
    return replace(plan, reason=f"{_operations_name(plan)} in CUDA graphs")


def _operations_name(plan: ModelPlan) -> str:
    return "Triton kernels" if plan.fixed_order else "plain torch"


def _kernels() -> Operations:
    from .kernels import kernels  # It imports Triton.

    return kernels


def _attempt(trial: Callable[..., None], reference: ReferenceModel, *how: Any) -> str | None:
    """Runs a check, and returns what went wrong, or None if it passed."""
    try:
        with torch.inference_mode():
            trial(reference, *how)
    except _Mismatch as mismatch:
        return str(mismatch)
    except Exception as error:  # It may be a compiler's, a driver's or torch's.
        if is_shortage(error):
            raise
        problem = toolchain.explain(error) or quoted(error).rstrip(".")
    else:
        return None
    try:
        torch.cuda.synchronize(reference.device)
    except RuntimeError:  # CUDA never recovers from a bad address.
        raise SpecdecError(
            f"The self-check met a fault that leaves the GPU unusable by this process "
            f"({problem}). Start again with runner set to reference."
        ) from None
    return problem


def _check_fallbacks(reference: ReferenceModel) -> None:
    """Compares the fallbacks with transformers, and the device's verifiers with the host's."""
    model = CudaModel(reference, fallbacks, Eager)
    text, draft = _sample(model)
    theirs = reference.runner(1, _TEXT + _ROWS)
    theirs.prefill({0: text})
    expected = torch.from_numpy(theirs.extend({0: Tree.chain(draft)})[0])
    logits = _after(model, text).extend({0: Tree.chain(draft)})[0].logits.cpu()
    _require_alike("its logits", logits, expected, "transformers'")
    _rounds(model)
    _drafts(model)


def _check_kernels(reference: ReferenceModel) -> None:
    """Compares each kernel with its fallback in a pass of a tree, and then 16 rows with one."""
    kernels = _kernels()
    compared = CudaModel(reference, cast(Operations, _Compared(kernels)), Eager)
    text, draft = _sample(compared)
    _after(compared, text).extend({0: _forking(draft)})

    runner = _after(CudaModel(reference, kernels, Eager), text)
    together = runner.extend({0: Tree.chain(draft)})[0].logits
    runner.commit({0: []})
    for token, expected in zip(draft, together, strict=True):
        if not torch.equal(runner.extend({0: Tree.chain([token])})[0].logits[0], expected):
            raise _Mismatch(f"a token's logits differ between a pass of 1 and one of {_ROWS}")
        runner.commit({0: [0]})


def _check_graphs(reference: ReferenceModel, ops: Operations) -> None:
    models = [CudaModel(reference, ops, graphs) for graphs in (Graphs, Eager)]
    replayed, direct = map(_rounds, models)
    _require_close("their logits", replayed, direct, "those of direct launches", _ONE_OPERATION)
    if _drafts(models[0]) != _drafts(models[1]):
        raise _Mismatch("their drafts differ from those of direct launches")


def _check_sharing(reference: ReferenceModel, ops: Operations, graphs: type[Eager]) -> None:
    """Compares two sequences in one pass with each alone, and replays that pass on one only."""
    direct = CudaModel(reference, ops, Eager)
    text, draft = _sample(direct)
    texts = {0: text[-3:], 1: text}
    alone = [_after(direct, own) for own in texts.values()]
    together = CudaModel(reference, ops, graphs).runner(len(texts), _TEXT + _ROWS)
    together.prefill(texts)
    for trees in ({0: _forking(draft[:3]), 1: _forking(draft[3:8])}, {1: _forking(draft[8:13])}):
        for place, shared in together.extend(trees).items():
            expected = alone[place].extend({0: trees[place]})[0].logits[: len(trees[place])]
            if ops is fallbacks:
                _require_alike("their logits", shared.logits, expected, "those of single passes")
            elif not torch.equal(shared.logits, expected):
                raise _Mismatch("a token's logits differ between a shared pass and a single one")
            alone[place].commit({0: [0, 2]})
            together.commit({place: [0, 2]})


def _rounds(model: CudaModel) -> Tensor:
    """Has both the device and the host verify a few rounds, and returns all their logits."""
    text, draft = _sample(model)
    runner = _after(model, text)
    every: list[Tensor] = []
    for name, sampler in _ROUNDS * 2:  # The second time replays each graph on new inputs.
        tree, verifier = Tree.chain(draft[len(every) :][:2]), find(VERIFIERS[name])
        text.append(tree.tokens[0])
        checked = runner.extend({0: tree})[0]
        ours = DeviceVerifier(verifier)(tree, checked, text, sampler)
        every.append(checked.logits.to("cpu", copy=True))
        theirs = verifier.verify(tree, every[-1].numpy(), text, sampler)
        if [token for token, _ in ours.choices] != [token for token, _ in theirs.choices]:
            raise _Mismatch(f"the {name} verifier picks other tokens on the device")
        runner.commit({0: [0]})
    return torch.cat(every)


def _drafts(model: CudaModel) -> list[tuple[int, ...]]:
    """Drafts two trees with one graph, after texts short enough to be read in its first step."""
    runner, (text, _) = model.runner(1, _TEXT + _ROWS), _sample(model)
    (space,) = runner.workspaces
    starts = text[:1], text[1:3]
    shape = TreeShape(((), (0,), (1,), (0, 0), (1, 0)))
    return [draw(space, s, s, shape, _SAMPLED, Purpose.TARGET).fetch().tokens for s in starts]


class _Compared:
    """These operations run each kernel and its fallback, and require close results."""

    def __init__(self, kernels: Operations) -> None:
        self._kernels = kernels

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def both(*args: Any, **options: Any) -> Any:
            theirs = _outputs(name, getattr(fallbacks, name)(*args, **options), args)
            if name == "rope":  # Clearing the slots exposes a kernel that writes nothing.
                for stored in args[-1]:
                    stored.index_fill_(1, args[-2].table[:, SLOT], 0)
            result = getattr(self._kernels, name)(*args, **options)
            for ours, expected in zip(_outputs(name, result, args), theirs, strict=True):
                _require_close(f"the results of {name}", ours, expected, "torch's", _ONE_OPERATION)
            return result

        return both


def _outputs(name: str, result: Any, args: tuple[Any, ...]) -> list[Tensor]:
    """Returns all that an operation gave or wrote, each as [rows, ...]."""
    if name == "rope":
        *_, layout, cache = args
        return [result, *(stored[:, layout.table[:, SLOT]].transpose(0, 1) for stored in cache)]
    return list(result) if name == "add_norm" else [result.sum(0) if name == "linear" else result]


def _require_alike(what: str, ours: Tensor, theirs: Tensor, whose: str) -> None:
    """Requires a whole model's logits to be close to another's."""
    # Softmax ignores a row's mean. The median is used as random tokens can make a row unstable.
    ours, theirs = (rows - rows.mean(1, keepdim=True) for rows in (ours, theirs))
    _require_close(what, ours, theirs, whose, _WHOLE_MODEL, torch.median)


def _require_close(
    what: str,
    ours: Tensor,
    theirs: Tensor,
    whose: str,
    tolerance: float,
    over_rows: Callable[[Tensor], Tensor] = torch.max,
) -> None:
    ours, theirs = ours.float().flatten(1), theirs.float().flatten(1)
    error = float(over_rows((ours - theirs).norm(dim=1) / theirs.norm(dim=1).clamp(min=1e-20)))
    if not error <= tolerance:  # NaN fails too.
        raise _Mismatch(f"{what} differ from {whose} by {error:.0%}")


def _sample(model: CudaModel) -> tuple[list[int], list[int]]:
    tokens = np.random.default_rng(0).integers(model.vocab_size, size=_TEXT + _ROWS).tolist()
    return tokens[:_TEXT], tokens[_TEXT:]


def _forking(tokens: list[int]) -> Tree:
    return Tree(tuple(tokens), tuple((node - 1) // 2 for node in range(len(tokens))))


def _after(model: CudaModel, text: list[int]) -> CudaRunner:
    runner = model.runner(1, _TEXT + _ROWS)
    runner.prefill({0: text})
    return runner
