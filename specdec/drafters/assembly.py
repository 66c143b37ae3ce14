"""Which drafter serves a method."""

from ..core.interfaces import Drafter, Runner
from ..core.noise import Purpose
from ..registry import find
from ..runners.cuda.fetching import Fetching
from ..runners.cuda.runner import CudaRunner
from ..runners.model import Model
from .chain import ChainDrafter
from .graph import GraphDrafter
from .planner import Scope
from .reader import MOST_READ, Reader
from .shapes import FixedChain, PlannedShape
from .translation import Translation, Translator
from .tree import TreeDrafter
from .vocabulary import Vocabulary


def open_reader(
    model: Model,
    vocabulary: Vocabulary | Translation,
    places: int,
    tokens: int,
    for_host: bool = False,  # whether its drafter needs the logits as NumPy arrays, on a GPU too
) -> Reader:
    """With a cache for so many texts of so many tokens."""
    if isinstance(vocabulary, Translation):
        positions, slots = Translator.room(tokens, model.context)
        return Translator(_on_host(model.runner(places, slots)), positions, vocabulary)
    runner = model.runner(places, min(tokens, model.context) + MOST_READ)
    return Reader(_on_host(runner) if for_host else runner, model.context, vocabulary)


def assemble(
    scope: Scope,
    reader: Reader | None,
    noise: Purpose,
    stays: bool,  # whether the target is on the draft model's GPU
) -> Drafter:
    if scope.recipe.drafter:
        return find(scope.recipe.drafter)(scope, reader, noise)
    if reader and isinstance(reader.runner, CudaRunner):
        vocab_size = len(reader.vocabulary.ids)
        picker = FixedChain(scope.depth) if scope.fixed else PlannedShape(scope, vocab_size)
        return GraphDrafter(reader, picker, noise, stays)
    if reader and scope.fixed:
        return ChainDrafter(reader, scope.depth, noise)
    return TreeDrafter(reader, scope)


def _on_host(runner: Runner) -> Runner:
    return Fetching(runner) if isinstance(runner, CudaRunner) else runner
