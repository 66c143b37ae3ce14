import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from specdec import SpecdecError
from specdec.core.noise import Purpose, gumbel
from specdec.core.sampling import Sampler, probabilities
from tests.support import processed


@given(
    seed=st.integers(0, 1000),
    temperature=st.floats(0.05, 3),
    top_k=st.integers(0, 40),
    top_p=st.sampled_from([0.0, 0.13, 0.57, 0.91, 1.0]),
    min_p=st.sampled_from([0.0, 0.02, 0.3, 1.0]),
    repetition_penalty=st.sampled_from([0.5, 1.0, 1.7]),
    ties=st.booleans(),
)
def test_processing_equals_transformers(seed, ties, **settings):
    random = np.random.default_rng(seed)
    logits, context = random.normal(0, 2, 30), random.integers(0, 30, 8).tolist()
    logits = logits.round() if ties else logits
    ours = probabilities(Sampler(0, **settings).scores(logits, context))
    theirs = processed(logits, context, **settings)
    if ties:  # which of equal tokens top-p keeps is arbitrary; how many is not
        ours, theirs = np.sort(ours), np.sort(theirs)
    np.testing.assert_allclose(ours, theirs, atol=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("temperature", [1e-5, 1e-40, 5e-324])
def test_a_tiny_temperature_picks_the_best_token(temperature):
    for seed in range(20):
        sampler = Sampler(seed, temperature, top_p=0.9)
        scores = sampler.scores(np.array([12, 3, -2], np.float16), [0])
        assert sampler.choose(scores, 1, Purpose.TARGET).token == 0


def test_the_margin_is_the_lead_in_logits():
    assert Sampler(0).choose(np.array([1.0, 4.0, 3.5]), 0, Purpose.TARGET) == (1, 0.5)


def test_overflowed_logits_are_an_error_not_a_token():
    with pytest.raises(SpecdecError, match="float32"):
        Sampler(0).scores(np.array([1, np.nan]), [0])


def test_noise_is_gumbel_and_unrelated_across_seeds_purposes_and_positions():
    tokens = np.arange(20000)
    keys = [(seed, use, at) for seed in (0, 1, 2**64 - 1) for use in Purpose for at in (0, 1)]
    draws = np.array([gumbel(*key, tokens) for key in keys])
    assert stats.kstest(draws.ravel(), stats.gumbel_r.cdf).pvalue > 1e-3
    assert np.abs(np.corrcoef(draws) - np.eye(len(keys))).max() < 0.035
    assert gumbel(*keys[0], tokens[[7, 3]]).tolist() == draws[0, [7, 3]].tolist()
