"""Quantised targets on the CPU's own kernels: who gets them, and what is said of them."""

import contextlib
import copy
import sys
from unittest import mock

import numpy as np
import pytest
import torch
import transformers

from specdec import SpecdecError
from specdec.backends import devices
from specdec.core.tree import Tree
from specdec.events import quiet
from specdec.loading.planning import plan_pair
from specdec.settings import LoadOptions
from tests.support import PROMPT, decoder, logits_of


@pytest.mark.parametrize(("quantize", "name"), [("8bit", "int8"), ("4bit", "int4")])
def test_a_loaded_model_is_quantised_without_bitsandbytes_and_left_alone(
    target, draft, quantize, name, monkeypatch
):
    monkeypatch.setitem(sys.modules, "bitsandbytes", None)
    before = copy.deepcopy(target.state_dict())
    pair = decoder(target, draft, quantize=quantize, draft_quantize="auto")
    first, second, *_ = str(pair).splitlines()
    assert f"{name} on cpu, fused runner" in first
    assert "int8 on cpu, fused runner" in second
    assert all(torch.equal(before[key], weight) for key, weight in target.state_dict().items())

    ours = pair._pair.target.runner(1, 9).extend({0: Tree.chain(PROMPT)})[0]
    exact = logits_of(target, PROMPT)
    assert not np.allclose(ours, exact, atol=1e-4)
    assert np.corrcoef(ours.ravel(), exact.ravel())[0, 1] > 0.8
    settings = {"temperature": 1, "seed": 1, "max_new_tokens": 20}
    drafted = pair.generate(PROMPT, method="chain", gamma=3, **settings)
    assert drafted.token_ids == pair.generate(PROMPT, method="baseline", **settings).token_ids


@contextlib.contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def rounded(model):
    (planned,) = plan_pair(model, None, LoadOptions(device="cpu", quantize="8bit"))
    return planned.load(quiet).network.down


@pytest.mark.parametrize(
    "setting",
    [lambda: torch.autocast("cpu"), lambda: default_dtype(torch.float64)],
    ids=["autocast", "default dtype"],
)
def test_the_rounding_does_not_depend_on_a_callers_torch_settings(target, setting):
    with setting():
        within = rounded(target)
    assert all(map(np.array_equal, within, rounded(target)))


def test_a_loaded_model_is_rounded_alike_in_float64_and_with_a_gpus_attention(target, monkeypatch):
    fails = mock.Mock(side_effect=NotImplementedError)
    monkeypatch.setitem(transformers.AttentionInterface._global_mapping, "for_gpus", fails)
    other = copy.deepcopy(target).double()
    other.config._attn_implementation = "for_gpus"
    assert all(map(np.array_equal, rounded(other), rounded(target)))


@pytest.fixture
def planned(tmp_path, monkeypatch):
    """Plans Llama 2 7B, which has 6.738 billion weights, 0.262 billion of them at its ends."""

    def planned(free=64, config=transformers.LlamaConfig, **options):
        config(dtype="bfloat16").save_pretrained(tmp_path)
        monkeypatch.setattr(devices, "free_bytes", lambda device: free * 1e9)
        return plan_pair(tmp_path, None, LoadOptions(device="cpu", **options))[0]

    return planned


@pytest.mark.parametrize(
    ("quantize", "name", "gigabytes"), [("8bit", "int8", 6.949), ("4bit", "int4", 3.711)]
)
def test_the_plan_is_exact_and_counts_the_scales(planned, quantize, name, gigabytes):
    model = planned(quantize=quantize, runner="fused")
    assert (model.plan.as_data()["quantize"], model.plan.repeatable) == (name, True)
    assert model.needs_bytes == pytest.approx(1.15e9 * gigabytes, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"runner": "reference"}, "as asked"),
        ({"config": transformers.GPT2Config}, "gpt2 is not of the Llama family"),
    ],
)
def test_off_our_kernels_the_plan_names_bitsandbytes(planned, options, reason):
    plan = planned(quantize="8bit", **options).plan
    assert (plan.precision, plan.runner, plan.repeatable) == ("8bit", "reference", False)
    assert plan.reason == f"{reason}; bitsandbytes quantises it"


def test_8_bits_are_taken_only_where_bfloat16_does_not_fit(planned):
    roomy, short = planned(free=16).plan, planned(free=9).plan
    assert (roomy.precision, roomy.left_out, short.precision) == ("bfloat16", (), "int8")
    assert "lack of memory: with the target in bfloat16, about 15.5 GB" in short.left_out[0]
    assert planned(free=10).plan == short  # Timings are kept by the plan.
    assert planned(free=9, check_memory=False).plan == roomy


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"free": 9, "dtype": "bfloat16"}, "15.5 GB.*quantize to 4bit"),
        ({"free": 9, "runner": "reference"}, "15.5 GB"),
        ({"free": 7}, "15.5 GB.*quantize to 4bit"),
        ({"free": 7, "quantize": "8bit"}, "8.0 GB.*quantize to 4bit"),
        ({"free": 4, "quantize": "4bit"}, "4.3 GB.*smaller pair or close"),
    ],
)
def test_a_named_precision_is_kept_and_4_bits_are_never_taken_unasked(planned, options, says):
    with pytest.raises(SpecdecError, match=says):
        planned(**options)
