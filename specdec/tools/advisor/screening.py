"""Finds the drafts that cannot be tried from their configs, before any weights are loaded."""

import difflib
import functools
from collections.abc import Sequence

from ...errors import SpecdecError
from ...events import Report
from ...loading.architecture import check_architecture
from ...loading.head_source import open_draft
from ...loading.pairs import Catalogue, Pair
from ...loading.source import Source
from .rating import LOOKUP

_ALIKE = 0.8  # A known name is offered if it is at least this similar, by difflib's measure.


def screen(models: Pair, drafts: Sequence[str], catalogue: Catalogue, report: Report) -> list[str]:
    """Returns a warning for each draft that cannot be tried, and refuses if that leaves none."""
    named = list(dict.fromkeys(drafts or filter(None, [models.draft])))
    known = {LOOKUP, *filter(None, (pair.draft for pair in catalogue.pairs.values()))}
    target = functools.partial(Source, models.target, report, glance=True)
    problems = {}
    for name in (name for name in named if name != LOOKUP):
        report(f"Looking for {name}", None)
        try:
            draft = open_draft(name, target, report, glance=True)
            if isinstance(draft, Source):
                check_architecture(draft)
        except SpecdecError as error:
            near = [] if name in known else difflib.get_close_matches(name, known, 1, _ALIKE)
            problems[name] = f"{error} Did you mean {near[0]}?" if near else str(error)
    if problems and len(problems) == len(named):
        raise SpecdecError(" ".join(problems.values()))
    return [f"{name} is left out. {problem}" for name, problem in problems.items()]
