"""Many prompts in shared passes."""

import collections
from collections.abc import Iterable, Iterator, Mapping

from ..backends import devices
from ..errors import SpecdecError, prefixed
from ..events import Report, Result, quiet
from ..loading.loaded_pair import LoadedPair
from ..settings import SEEDS, Settings
from .prompts import Prompt
from .request import Request, check_ends, draw_seed
from .session import Session

_ANSWERING = "Answering the prompts"
_CACHE_SHARE = 0.5  # of the free memory


class Batch:
    """Checks every prompt before any is decoded, and decides how many share a pass."""

    def __init__(
        self, pair: LoadedPair, prompts: Iterable[Prompt], settings: Settings, size: int
    ) -> None:
        if isinstance(prompts, str | bytes | Mapping) or not isinstance(prompts, Iterable):
            kind = type(prompts).__name__
            raise SpecdecError(f"A batch is a list of prompts, not {kind}. For one, use generate.")
        check_ends(pair, settings)  # This comes first, so that no prompt is blamed for it.
        seed = draw_seed() if settings.seed is None else settings.seed
        self.requests = []
        for index, prompt in enumerate(prompts):
            own = settings.model_copy(update={"seed": (seed + index) % SEEDS})
            with prefixed(f"Prompt {index + 1}:"):
                self.requests.append(Request(pair, prompt, own))
        self.places = max(1, min(size, len(self.requests))) if pair.target.shares_passes else 1
        if self.places > 1:
            longest = max(request.tokens for request in self.requests)
            self.places = min(self.places, caches_that_fit(pair, longest))

    def in_order(self) -> list[Result]:
        finished = dict(self.results(chances=True))
        return [finished[index] for index in range(len(finished))]

    def results(
        self, report: Report = quiet, chances: bool = False
    ) -> Iterator[tuple[int, Result]]:
        """Yields each Result as it is finished, with the index of its prompt."""
        if not self.requests:
            return
        report(_ANSWERING, 0)
        steps, finished = collections.defaultdict(list), 0
        session = Session(self.requests, report=report, places=self.places)
        for latest in session.rounds(chances=chances):
            for index, step in latest.items():
                steps[index].append(step)
                if step.finish_reason:
                    finished += 1
                    yield index, Result.of(steps.pop(index))
            report(_ANSWERING, finished / len(self.requests))


def caches_that_fit(pair: LoadedPair, tokens: int) -> int:
    """Counts the sequences of so many tokens whose caches would fit in memory when full."""
    each = sum(model.cache_bytes for model in pair.footprints(tokens))
    return max(1, int(_CACHE_SHARE * devices.free_bytes(pair.plan.device) / each))
