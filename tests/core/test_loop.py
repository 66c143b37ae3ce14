"""The one loop takes trees."""

import pytest

from specdec.core.loop import decode
from specdec.core.verifiers import coupled
from specdec.events import Result
from tests.support import PROMPT, RUNNERS, SecondChoice, loaded, plain, row


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_tree_is_checked_in_one_pass_and_its_path_kept(target, runner):
    expected = plain(target, PROMPT, 20)
    model = loaded(target, runner=runner).target.runner(1, 40)
    model.prefill({0: PROMPT[:-1]})
    rounds = decode(model, SecondChoice(PROMPT + expected), coupled, {0: row(PROMPT, 20)})
    result = Result.of(steps[0] for steps in rounds)
    assert (result.token_ids, result.stats.target_passes) == (expected, 10)
    verdicts = [node.verdict for node in result.steps[0].nodes]
    assert verdicts == ["discarded", "accepted", "discarded", "rejected", "discarded", "corrected"]
