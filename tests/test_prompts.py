import types

import pytest

from specdec import SpecdecError
from specdec.prompts import encode


@pytest.mark.parametrize("prompt", ["", " \n\u00a0", [], [{"role": "user", "content": " "}]])
def test_a_blank_prompt_is_refused_in_any_form(prompt, pieces):
    with pytest.raises(SpecdecError, match="The prompt is empty"):
        encode(prompt, pieces, True, len(pieces))


def test_a_prompt_far_past_the_context_is_refused_from_its_start():
    read = []
    tokenizer = types.SimpleNamespace(encode=lambda text, **_: read.append(text) or text.split())
    with pytest.raises(SpecdecError, match="about 2,000,000 tokens, but this model reads 8,192"):
        encode("a " * 2_000_000, tokenizer, False, 10, context=8192)
    assert sum(map(len, read)) < 100_000


def test_a_long_prompt_that_fits_is_cut_as_one_text(pieces):
    text = "the parrot said " * 4000
    expected = pieces(text).input_ids
    assert encode(text, pieces, False, len(pieces), context=len(expected) + 1) == expected
