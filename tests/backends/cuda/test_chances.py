"""The table's figures, worked out on the device."""

import pytest

from specdec.backends.cuda.workspace import DeviceLogits
from tests.engine.test_chances import CASES, SHORT, check
from tests.support import PROMPT, decoder


@pytest.mark.parametrize("settings", CASES[:3])
def test_the_table_is_filled_and_no_row_is_fetched(old_card, target, draft, settings, monkeypatch):
    pair, prompts = decoder(target, draft, device=old_card), [PROMPT, PROMPT[:2]]
    with monkeypatch.context() as patch:
        patch.setattr(DeviceLogits, "__getitem__", None)
        check(pair.generate(PROMPT, **SHORT, **settings), PROMPT, target, draft, settings)
    for prompt, result in zip(
        prompts, pair.generate_batch(prompts, **SHORT, **settings), strict=True
    ):
        check(result, prompt, target, draft, settings)
