"""Measures what the inspector and a Result's table add. Both run between rounds, off the clock.

python -m benchmarks.inspection_cost [PAIR]
"""

import sys
from collections.abc import Iterator
from time import perf_counter

from specdec.engine.inspection import Position, add_decisions
from specdec.engine.request import Request
from specdec.engine.session import Session
from specdec.events import Result, Step, quiet
from specdec.loading.pairs import Catalogue
from specdec.settings import Settings
from specdec.tools.prompt_files import first_of_each, read_prompts

CASES = {
    "greedy": Settings(),
    "temperature 0.7, top-p 0.9": Settings(temperature=0.7, top_p=0.9, seed=0),
    "temperature 1, rejection": Settings(temperature=1, verifier="rejection", seed=0),
}


def seconds(request: Request) -> tuple[float, float]:
    """Returns the seconds of gathering and those of decoding."""
    spent = []

    def timed(step: Step, positions: Iterator[Position]) -> Step:
        started = perf_counter()
        explained = add_decisions(request, step, positions)
        spent.append(perf_counter() - started)
        return explained

    result = Result.of(Session([request]).steps(timed))
    return sum(spent), result.stats.decode_seconds


def table_seconds(request: Request) -> tuple[float, float]:
    """Returns all the seconds between rounds when the table is filled, and those of decoding."""
    steps = Session([request]).steps(chances=True)
    started = perf_counter()
    decoding = Result.of(steps).stats.decode_seconds
    return perf_counter() - started - decoding, decoding


def main(name: str = "smollm2") -> None:
    pair, tasks = Catalogue.read().get(name).load(quiet), first_of_each(read_prompts(), 1)[:3]
    for case, settings in CASES.items():
        for part, measure in (("inspector", seconds), ("table", table_seconds)):
            each = [measure(Request(pair, task.prompt, settings)) for task in tasks]
            gathering, decoding = map(sum, zip(*each, strict=True))
            print(f"{case}, {part}: {gathering / decoding:.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
