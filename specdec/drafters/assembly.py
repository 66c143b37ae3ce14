"""Which drafter serves a method."""

from collections.abc import Sequence

from ..core.interfaces import Drafter
from ..core.noise import Purpose
from ..runners.cuda.runner import CudaRunner
from .chain import ChainDrafter
from .graph import GraphDrafter, Picker
from .planner import Scope
from .reader import Reader
from .shapes import FixedChain, PlannedShape
from .tree import TreeDrafter


def assemble(
    scope: Scope | int,  # a number is a chain of that length
    reader: Reader | None,
    prompt: Sequence[int],
    noise: Purpose,
    stays: bool,  # whether the target is on the draft model's GPU
) -> Drafter:
    if reader and isinstance(reader.runner, CudaRunner):
        picker: Picker
        if isinstance(scope, int):
            picker = FixedChain(scope)
        else:
            picker = PlannedShape(scope, prompt, len(reader.vocabulary.ids))
        return GraphDrafter(reader, [picker], noise, stays)
    if isinstance(scope, int):
        assert reader is not None
        return ChainDrafter(reader, scope, noise)
    return TreeDrafter(reader, scope, [prompt])
