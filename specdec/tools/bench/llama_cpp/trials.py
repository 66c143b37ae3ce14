"""Picks llama.cpp's best flags for each file and each way of decoding, on the practice prompt."""

import shlex
from collections.abc import Iterator

from ....engine.request import Request
from ....errors import SpecdecError
from ....events import Report
from ..results import Entry
from ..trials import Trial, practice
from .options import Flags, LlamaOptions
from .peer import LlamaPeer

_TOKENS = {"plain": 16}  # Plain decoding has an even pace, and drafting needs a longer sample.
_DRAFTED_TOKENS = 64


def choose(
    options: LlamaOptions, like: Request, report: Report
) -> Iterator[tuple[Entry, LlamaPeer]]:
    """Yields each peer at its best. A way with one candidate has no trial."""
    for label, target in options.targets.items():
        common: Flags = ()
        for way, candidates in options.candidates.items():
            entry = Entry(f"llama.cpp {label} {way}", way, peer=True)
            draft = options.draft if way == "drafted" else None
            peers = [LlamaPeer(options.program, way, target, draft, common + c) for c in candidates]
            peer = _quickest(entry, label, peers, like, report)
            entry.llama_cpp = {"label": label, **peer.describe(like.pair.plan)}
            common = peer.flags if way == "plain" else common
            yield entry, peer


def _quickest(
    entry: Entry, label: str, peers: list[LlamaPeer], like: Request, report: Report
) -> LlamaPeer:
    """Refuses if none runs. For that, a lone candidate is started too, on a tiny request."""
    usual = practice(like, _TOKENS.get(entry.method, _DRAFTED_TOKENS))
    request = usual if len(peers) > 1 else practice(like, 1, prompt_tokens=2)
    trials, paces = [], {}
    for index, peer in enumerate(peers):
        report(f"Trying {entry.name}", index / len(peers))
        trials.append(trial := Trial(label, {"flags": shlex.join(peer.flags)}))
        try:
            run = peer.run(request)
        except SpecdecError as error:
            trial.problem = str(error)
            continue
        # Reading the prompt is left out, as it is from the speed-up, unless nothing else is timed.
        tokens, trial.seconds = run.later_rounds() if request.limit > 1 else run.whole()
        trial.tokens = int(tokens)
        paces[index] = trial.seconds / max(tokens, 1)
    if not paces:
        raise SpecdecError(f"{entry.name} could not run. {trials[0].problem}")
    best = min(paces, key=paces.__getitem__)
    trials[best].chosen = True
    entry.trials = trials if len(peers) > 1 else []
    return peers[best]
