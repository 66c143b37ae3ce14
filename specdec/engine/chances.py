"""Adds to a round's Steps how likely their tokens were. It runs between rounds, off every clock.

Only the rows on the kept path are read, and each model is asked once for the whole batch.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

from ..core.chances import Question
from ..core.interfaces import Scorer
from ..events import Chance, Step
from .inspection import Inspector

Spot = tuple[int, list[int]]  # a place, and the indices of its Step's nodes at one position
Found = dict[tuple[int, int], tuple[float, float]]  # log-probabilities, by place and index


def add_chances(steps: Mapping[int, Step], inspector: Inspector) -> dict[int, Step]:
    model, sampler = inspector.model, inspector.sequences[next(iter(steps))].sampler
    of_target: list[tuple[Spot, Question]] = []
    of_draft: list[tuple[Spot, Question]] = []
    for place, step in steps.items():
        (_, path, _), logits, length = inspector.seen(place)
        for depth, node in enumerate(path[: len(step.token_ids)]):
            context = inspector.sequences[place].tokens[: length + depth]
            indices = [at for at, each in enumerate(step.nodes) if each.parent == node - 1]
            spot, tokens = (place, indices), [step.nodes[at].token for at in indices]
            of_target.append((spot, Question(logits, node, context, tokens)))
            if model and (read := model.logits_after(place, length, context[length:])):
                of_draft.append((spot, Question(*read, context, tokens)))

    def ask(runner: Scorer, asked: list[tuple[Spot, Question]]) -> Found:
        answers = runner.log_probabilities([question for _, question in asked], sampler)
        return {
            (place, index): both
            for ((place, indices), _), answer in zip(asked, answers, strict=True)
            for index, both in zip(indices, answer, strict=True)
        }

    target = ask(inspector.target, of_target)
    draft = ask(model.runner, of_draft) if model and of_draft else {}

    def chance(key: tuple[int, int]) -> Chance | None:
        if key not in target:
            return None
        logprob, log_p = target[key]
        return Chance(logprob, math.exp(log_p), math.exp(draft[key][1]) if key in draft else None)

    return {
        place: replace(step, chances=tuple(chance((place, at)) for at in range(len(step.nodes))))
        for place, step in steps.items()
    }
