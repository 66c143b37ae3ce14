"""Which drafter serves a method."""

from ..core.interfaces import Drafter
from ..core.noise import Purpose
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
    model: Model, vocabulary: Vocabulary | Translation, places: int, tokens: int
) -> Reader:
    """With a cache for so many texts of so many tokens."""
    if isinstance(vocabulary, Vocabulary):
        slots = min(tokens, model.context) + MOST_READ
        return Reader(model.runner(places, slots), model.context, vocabulary)
    positions, slots = Translator.room(tokens, model.context)
    runner = model.runner(places, slots)
    on_host = Fetching(runner) if isinstance(runner, CudaRunner) else runner
    return Translator(on_host, positions, vocabulary)


def assemble(
    scope: Scope,
    reader: Reader | None,
    noise: Purpose,
    stays: bool,  # whether the target is on the draft model's GPU
) -> Drafter:
    if reader and isinstance(reader.runner, CudaRunner):
        vocab_size = len(reader.vocabulary.ids)
        picker = FixedChain(scope.depth) if scope.fixed else PlannedShape(scope, vocab_size)
        return GraphDrafter(reader, picker, noise, stays)
    if reader and scope.fixed:
        return ChainDrafter(reader, scope.depth, noise)
    return TreeDrafter(reader, scope)
