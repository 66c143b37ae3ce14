import itertools
import math

import pytest

import specdec
from specdec.theory import best_gamma, expected_tokens, operations, speedup

TABLE_1 = [  # Leviathan et al., arXiv 2211.17192: alpha, gamma, operations, speed
    (0.6, 2, 1.53, 1.96),
    (0.7, 3, 1.58, 2.53),
    (0.8, 2, 1.23, 2.44),
    (0.8, 5, 1.63, 3.69),
    (0.9, 2, 1.11, 2.71),
    (0.9, 10, 1.60, 6.86),
]


@pytest.mark.parametrize(("alpha", "gamma", "arithmetic", "speed"), TABLE_1)
def test_the_papers_table(alpha, gamma, arithmetic, speed):
    assert round(specdec.theory.operations(alpha, gamma), 2) == arithmetic
    assert round(speedup(alpha, gamma), 2) == speed


@pytest.mark.parametrize("alpha", [0, 1e-300, 0.3, 1 - 1e-13, 1])
@pytest.mark.parametrize("gamma", [0, 1, 6])
def test_tokens_are_the_mean_over_every_run_of_verdicts(alpha, gamma):
    mean = sum(
        math.prod(alpha if kept else 1 - alpha for kept in run) * ((*run, False).index(False) + 1)
        for run in itertools.product([True, False], repeat=gamma)
    )
    assert expected_tokens(alpha, gamma) == pytest.approx(mean, rel=1e-9)


def test_a_useless_and_a_perfect_draft():
    assert (speedup(0, 4, 0.25), operations(0, 4, 0.25)) == (0.5, 6)
    assert (speedup(1, 4, 0.25), operations(1, 4)) == (2.5, 1)


@pytest.mark.parametrize(
    ("alpha", "cost", "gamma"),
    [(0.8, 0.05, 8), (0.6, 0.1, 3), (0.3, 0.3, 0), (0, 0, 0), (1, 0.5, 16), (1, 1, 0)],
)
def test_the_best_gamma(alpha, cost, gamma):
    assert best_gamma(alpha, cost) == gamma


@pytest.mark.parametrize(
    ("values", "name"),
    [((1.1, 2), "alpha"), ((math.nan, 2), "alpha"), ((0.5, -1), "gamma"), ((0.5, 2, "1"), "cost")],
)
def test_what_is_out_of_range_is_named(values, name):
    with pytest.raises(specdec.SpecdecError, match=f"^{name} cannot be"):
        speedup(*values)
