import pytest

from specdec import SpecdecError
from specdec.settings import Settings, Slider
from tests.support import PROMPT, decoder


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("temperature", value) for value in (-0.1, float("nan"), float("inf"), "hot", None)),
        *(("gamma", value) for value in (0, 17, 2.5, True, "fast")),
        ("top_k", -1),
        ("top_p", 1.1),
        ("min_p", 1.1),
        ("min_p", -0.1),
        ("repetition_penalty", 0),
        ("max_new_tokens", 0),
        ("seed", -1),
        ("stop", ""),
        ("stop", [3]),
        ("eos_token_id", "end"),
        ("method", "beam"),
        ("verifier", "exact"),
    ],
)
def test_a_bad_value_is_refused_by_name(name, value):
    with pytest.raises(SpecdecError, match=f"^{name} cannot be"):
        Settings.parse({name: value})


def test_a_misspelt_setting_gets_a_suggestion():
    with pytest.raises(SpecdecError, match=r"called temprature\. Did you mean temperature"):
        Settings.parse({"temprature": 1})


def test_every_slider_runs_at_both_ends_as_an_int_or_a_float(target, draft):
    pair = decoder(target, draft)
    ends = [
        {name: kind(end)}
        for name, field in Settings.model_fields.items()
        for slider in field.metadata
        if isinstance(slider, Slider)
        for end in (slider.low, slider.high)
        for kind in (int, float)
    ]
    assert len(ends) == 7 * 4
    for end in ends:
        settings = {"temperature": 2, "gamma": 4.0, "max_new_tokens": 9} | end
        steps = pair.stream(PROMPT, **settings)
        assert sum(len(step.token_ids) for step in steps) == min(settings["max_new_tokens"], 633)
