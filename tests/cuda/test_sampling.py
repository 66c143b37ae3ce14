"""The device's sampler against the host's, which is tested against transformers."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from specdec.core import noise
from specdec.core.noise import Purpose
from specdec.core.sampling import Sampler
from specdec.kernels.cuda import twins
from specdec.runners.cuda import verifier
from specdec.runners.cuda.graphs import Eager
from specdec.runners.cuda.network import Network
from specdec.runners.cuda.sampling import DeviceSampler, uniform
from specdec.runners.cuda.workspace import Workspace
from tests.support import tiny


@pytest.fixture(scope="module")
def space(device):
    return Workspace(Network(tiny().to(device)), twins, Eager(device), 64)


def keys_of(seed, positions, device):
    return torch.from_numpy(noise.keys(seed, Purpose.TARGET, positions).view(np.int64)).to(device)


@given(seed=st.integers(0, 2**64 - 1), position=st.integers(0, 2**20))
def test_the_noise_has_the_hosts_very_bits(device, seed, position):
    tokens = np.arange(0, 262144, 997)
    ours = uniform(keys_of(seed, np.array([position]), device), torch.tensor(tokens, device=device))
    assert np.array_equal(ours.cpu(), noise.uniform(seed, Purpose.TARGET, position, tokens))


@given(
    seed=st.integers(0, 2**32),
    temperature=st.sampled_from([0, 1e-40, 0.3, 1, 2]),
    top_k=st.sampled_from([0, 1, 5, 300, 10**30]),
    top_p=st.sampled_from([0, 0.37, 0.93, 1]),
    penalty=st.sampled_from([1, 0.7, 1.3]),
    ties=st.booleans(),
)
def test_each_row_gets_the_hosts_token(
    space, device, seed, temperature, top_k, top_p, penalty, ties
):
    rng, sampler = np.random.default_rng(seed), Sampler(seed, temperature, top_k, top_p, penalty)
    logits = (3 * rng.standard_normal((4, 300))).astype(np.float32).round(0 if ties else 6)
    text, branches = rng.integers(300, size=40).tolist(), rng.integers(300, size=(4, 3))
    on_device = DeviceSampler(sampler, text, space)
    scores = on_device.scores(*(torch.from_numpy(x).to(device) for x in (logits, branches)))
    tokens, margins = on_device.choose(scores, keys_of(seed, np.arange(4), device))
    for row in range(4):
        expected = sampler.scores(logits[row], [*text, *branches[row]])
        np.testing.assert_allclose(scores[row].cpu(), expected, rtol=1e-6)
        token, margin = sampler.choose(expected, row, Purpose.TARGET)
        assert int(tokens[row]) == token
        assert float(margins[row]) == pytest.approx(np.inf if margin is None else margin, abs=1e-5)


def test_a_forced_rejection_with_an_empty_residual_samples_from_p(space, device):
    sampler, scores, rows = Sampler(0, temperature=1), np.log([0.2, 0.5, 0.3]), np.arange(20)
    on_device = torch.tensor(scores, device=device).expand(20, 3)
    keys = keys_of(0, rows, device)
    luck, drafts = torch.stack([keys, keys, 0 * keys]), 0 * keys  # a node with no child rejects
    how = drafts, luck, DeviceSampler(sampler, [0], space)
    tokens, margins = verifier._ratio_test(on_device, on_device.softmax(1), *how)
    assert tokens.tolist() == [sampler.choose(scores, row, Purpose.TARGET).token for row in rows]
    assert margins.isfinite().all()
