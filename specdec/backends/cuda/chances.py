"""Does the work of core/chances.py on the GPU. Only the answers travel, in one transfer."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from ...core.chances import Answer, Question
from ...core.sampling import Sampler
from .sampling import DeviceSampler
from .workspace import DeviceLogits


def answers(questions: Sequence[Question], sampler: Sampler) -> list[Answer]:
    passes = [each.logits for each in questions if isinstance(each.logits, DeviceLogits)]
    rows = torch.stack([own.logits[q.node] for own, q in zip(passes, questions, strict=True)])

    def scored(some: Tensor, at: int) -> Tensor:
        no_branch = some.new_zeros((len(some), 0), dtype=torch.int64)
        on_device = DeviceSampler(sampler, questions[at].context, passes[at].workspace)
        return on_device.scores(some, no_branch)

    if sampler.repetition_penalty == 1:
        scores = scored(rows, 0)
    else:  # The penalty depends on each row's own context.
        scores = torch.cat([scored(row[None], at) for at, row in enumerate(rows)])
    cells = [at * rows.shape[1] + token for at, q in enumerate(questions) for token in q.tokens]
    both = torch.stack([rows, scores]).log_softmax(2).flatten(1)
    found = zip(*both[:, torch.tensor(cells, device=rows.device)].tolist(), strict=True)
    return [list(itertools.islice(found, len(each.tokens))) for each in questions]
