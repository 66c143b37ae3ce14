"""A race as it runs. The library, the page and the commands all race through this class."""

import functools
from collections.abc import Iterator, Sequence

from ..engine.caches import Caches
from ..engine.inspection import add_decisions
from ..engine.request import Request
from ..engine.turns import open_lanes, take_turns
from ..events import DROPPED, Events, Report, Result, Step, quiet
from ..methods import BASELINE, Method
from .race import LANES, Race, end_event, step_event
from .summary import start_event


class LiveRace:
    """The second lane is called the baseline, though `rival` may be any method."""

    def __init__(
        self, request: Request, rival: Method = BASELINE, caches: Sequence[Caches] = ()
    ) -> None:
        self._caches = caches  # A race that follows another reads less if it has that one's.
        self._request, self._rival = request, request.resolve(rival)
        self._start = start_event(request, self._rival)
        self._steps: dict[str, list[Step]] = {lane: [] for lane in LANES}

    def run(self, report: Report = quiet, chances: bool = False) -> Iterator[tuple[str, Step]]:
        """Always advances the lane that has used less time, and yields its name and its Step."""
        request = self._request
        methods = [request.method, self._rival]
        ours, theirs = open_lanes([request], methods, report, caches=self._caches)
        explain = functools.partial(add_decisions, request)
        second = theirs.steps(None if self._rival == BASELINE else explain, chances)
        lanes = {"speculative": ours.steps(explain, chances), "baseline": second}
        for lane, step in take_turns(lanes, lambda s: s.seconds.prefill + s.seconds.decode):
            self._steps[lane].append(step)
            yield lane, step

    def events(self, report: Report = quiet) -> Events:
        """Runs the race, and yields it as the plain data that the page draws."""
        yield self._start
        for lane, step in self.run(report):
            yield step_event(lane, step)
        yield end_event(self.result())

    def result(self) -> Race:
        """Returns the race once it has been run to its end."""
        speculative, baseline = (Result.of(self._steps[lane]) for lane in LANES)
        return Race(speculative, baseline, self._start, self._why_different(speculative, baseline))

    def _why_different(self, speculative: Result, baseline: Result) -> str | None:
        pairs = zip(speculative.token_ids, baseline.token_ids, strict=False)
        position = next((at for at, (ours, plain) in enumerate(pairs) if ours != plain), None)
        if position is None:
            return None
        where = f"They part at token {position + 1}"
        request, plan = self._request, self._request.pair.plan
        if not request.fixes_text:
            return (
                f"{where}, as expected: the {request.settings.verifier} verifier keeps the "
                "target's distribution, not its random choices. Use coupled for the same text."
            )
        nodes = (node for step in baseline.steps for node in step.nodes)
        kept = [node for node in nodes if node.verdict not in DROPPED]
        if (margin := kept[position].margin) is not None:
            where += f", where the best two tokens are {margin:.2g} logits apart"
        if plan.repeatable:
            how = f"in {plan.precision} on the {plan.runner} runner"
            return f"{where}. That should not happen {how}."
        return (
            f"{where}: in {plan.precision}, torch rounds a pass of several tokens "
            "differently. Use float32, unquantised, or our own kernels for the same text."
        )
