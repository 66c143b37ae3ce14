"""The device's sampler against the host's, which is tested against transformers."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from specdec.backends.cuda import sampling, verifier
from specdec.backends.cuda.graphs import Eager
from specdec.backends.cuda.kernels import fallbacks
from specdec.backends.cuda.network import CudaNetwork
from specdec.backends.cuda.sampling import DeviceSampler, gumbel, uniform
from specdec.backends.cuda.workspace import Workspace
from specdec.core import noise
from specdec.core.noise import Purpose
from specdec.core.sampling import Sampler
from tests.support import PROMPT, blurred, decoder, tiny


@pytest.fixture(scope="module")
def space(device):
    return Workspace(CudaNetwork(tiny().to(device)), fallbacks, Eager(device), 64)


def keys_of(seed, positions, device):
    return torch.from_numpy(noise.keys(seed, Purpose.TARGET, positions).view(np.int64)).to(device)


@given(seed=st.integers(0, 2**64 - 1), position=st.integers(0, 2**20))
def test_the_noise_has_the_hosts_very_bits(device, seed, position):
    tokens = np.arange(0, 262144, 997)
    ours = uniform(keys_of(seed, np.array([position]), device), torch.tensor(tokens, device=device))
    assert np.array_equal(ours.cpu(), noise.uniform(seed, Purpose.TARGET, position, tokens))


def test_float32_keeps_both_tails_of_the_noise(device, monkeypatch):
    near_0 = np.unique(np.geomspace(1, 2**51, 500).astype(np.int64)) - 1
    draws = np.concatenate([near_0, 2**52 - 1 - near_0])
    monkeypatch.setattr(sampling, "_draws", lambda *_: torch.from_numpy(draws).to(device))
    ours = gumbel(None, None).cpu()
    assert ours.dtype == torch.float32
    np.testing.assert_allclose(ours, -np.log(-np.log((draws + 0.5) / 2**52)), 3e-7, 3e-7)


@pytest.mark.parametrize("temperature", [1e-300, 1e-40, 1e300])
def test_a_temperature_beyond_float32_gets_the_hosts_token(space, device, temperature):
    sampler, logits = Sampler(3, temperature), np.array([1, -np.inf, 3, 2.999], np.float32)
    on_device = DeviceSampler(sampler, [0], space)
    scores = on_device.scores(torch.from_numpy(logits).to(device).expand(9, 4), None)
    tokens, margins = on_device.choose(scores, keys_of(3, np.arange(9), device))
    expected = [sampler.choose(sampler.scores(logits, []), n, Purpose.TARGET) for n in range(9)]
    assert tokens.tolist() == [choice.token for choice in expected]
    assert not margins.isnan().any()


def test_no_round_works_over_the_vocabulary_in_float64(old_card, target):
    seen = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            result = op(*args, **(kwargs or {}))
            tensors = (leaf for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor))
            seen.update(t.dtype for t in tensors if t.shape[-1:] == (target.config.vocab_size,))
            return result

    pair = decoder(target, blurred(target), device=old_card)
    cut = {"temperature": 0.8, "top_p": 0.9, "repetition_penalty": 1.2, "max_new_tokens": 4}
    cut["min_p"] = 0.05
    with Watch():
        pair.generate(PROMPT, gamma=2, verifier="rejection", **cut)
        pair.generate(PROMPT, gamma=2, method="tree", **cut)
    assert (torch.float32 in seen, torch.float64 in seen) == (True, False)


@given(
    seed=st.integers(0, 2**32),
    temperature=st.sampled_from([0, 1e-20, 0.3, 1, 2]),
    top_k=st.sampled_from([0, 1, 5, 300, 10**30]),
    top_p=st.sampled_from([0, 0.37, 0.93, 1]),
    min_p=st.sampled_from([0, 0.03, 1]),
    penalty=st.sampled_from([1, 0.7, 1.3]),
    ties=st.booleans(),
)
def test_each_row_gets_the_hosts_token(
    space, device, seed, temperature, top_k, top_p, min_p, penalty, ties
):
    rng = np.random.default_rng(seed)
    sampler = Sampler(seed, temperature, top_k, top_p, penalty, min_p)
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


def test_the_ratio_test_in_float32_gives_the_targets_distribution(space, device):
    """Among the tokens are a rare one, one that only p has, and one that only q has."""
    p = np.array([0.4, 0.3, 0.2, 0.0995, 0.0005, 0])
    q = np.array([0.1, 0.3, 0.45, 0, 0.05, 0.1])
    rows, on_device = np.arange(200_000), DeviceSampler(Sampler(7, temperature=1), [0], space)
    target, draft = (
        torch.tensor(each, dtype=torch.float32, device=device).log().expand(len(rows), 6)
        for each in (p, q)
    )
    keys = {
        purpose: torch.from_numpy(noise.keys(7, purpose, rows).view(np.int64)).to(device)
        for purpose in Purpose
    }
    drafts, _ = on_device.choose(draft, keys[Purpose.DRAFT])
    luck = torch.stack([keys[Purpose.TARGET], keys[Purpose.ACCEPT], torch.ones_like(drafts)])
    tokens, _ = verifier._ratio_test(target, draft.softmax(1), drafts, luck, on_device)
    counts = tokens.bincount(minlength=6).cpu().numpy()
    assert counts[-1] == 0
    expected = len(rows) * p[:-1]
    assert ((counts[:-1] - expected) ** 2 / expected).sum() < 13.28  # chi-squared's 99%, at 4 df
    kept = float((tokens == drafts).float().mean())
    assert kept == pytest.approx(np.minimum(p, q).sum(), abs=0.005)
