"""The one loop takes trees and batches."""

import pytest

from specdec.core.loop import decode
from specdec.core.noise import Purpose
from specdec.core.verifiers import coupled
from specdec.drafters.chain import ChainDrafter
from specdec.drafters.reader import Reader
from specdec.events import Result
from tests.support import PROMPT, RUNNERS, SecondChoice, loaded, plain, row


@pytest.mark.parametrize("runner", RUNNERS)
def test_each_row_of_a_ragged_batch_equals_its_solo_run(target, draft, runner):
    pair, prompts = loaded(target, draft, runner=runner), [[4], PROMPT, list(range(30))]
    eos = plain(target, PROMPT, 4)[-1]
    expected = [plain(target, prompt, 25, eos_token_id=eos) for prompt in prompts]
    assert len({len(ids) for ids in expected}) > 1

    small = pair.draft
    reader = Reader(small.model.runner(3, 60), 60, small.vocabulary)
    drafter = ChainDrafter(reader, 3, Purpose.TARGET)
    large = pair.target.runner(3, 60)
    for model in (large, reader):
        model.prefill({i: prompt[:-1] for i, prompt in enumerate(prompts) if prompt[:-1]})
    rounds = list(decode(large, drafter, coupled, [row(p, 25, [eos]) for p in prompts]))
    assert [Result.of(r[i] for r in rounds if i in r).token_ids for i in range(3)] == expected


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_tree_is_checked_in_one_pass_and_its_path_kept(target, runner):
    expected = plain(target, PROMPT, 20)
    model = loaded(target, runner=runner).target.runner(1, 40)
    model.prefill({0: PROMPT[:-1]})
    rounds = decode(model, SecondChoice(PROMPT + expected), coupled, [row(PROMPT, 20)])
    result = Result.of(steps[0] for steps in rounds)
    assert (result.token_ids, result.stats.target_passes) == (expected, 10)
    verdicts = [node.verdict for node in result.steps[0].nodes]
    assert verdicts == ["discarded", "accepted", "discarded", "rejected", "discarded", "corrected"]
