"""The hidden states, tables and linear maps that a head gets from a back end."""

import weakref

import numpy as np
import pytest
import torch
import transformers

from specdec.backends.devices import backend_of
from specdec.core.tree import Tree
from tests.support import RUNNERS, TREE, loaded, slow, tiny
from tests.tapping import TEXT, check_features, check_tables


@pytest.fixture(autouse=True)
def several_threads(monkeypatch):
    monkeypatch.setattr("specdec.backends.cpu.kernels.team.size", lambda: 3)


@pytest.mark.parametrize("places", [1, 2])
@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("taps", [(3, 0, 2), (1, 1)])
def test_features_are_the_hidden_states_of_transformers(runner, places, taps):
    module = tiny("qwen3", num_hidden_layers=3)
    check_features(loaded(module, runner=runner).target, module, places, taps=taps)


@pytest.mark.parametrize(
    ("options", "error"),
    [({"dtype": "bfloat16"}, 0.05), ({"quantize": "8bit"}, 0.05), ({"quantize": "4bit"}, 0.5)],
)
def test_features_at_lower_precisions(options, error):
    module = tiny(num_hidden_layers=3, initializer_range=0.05)
    check_features(loaded(module, runner="fused", **options).target, module, 2, error)


@pytest.mark.parametrize("runner", RUNNERS)
def test_taps_change_no_logit_and_what_is_handed_over_is_let_go(target, runner):
    model, logits = loaded(target, runner=runner).target, []
    for taps in ((), (1, 2)):
        cache = model.runner(1, 60)
        cache.tap(taps)
        cache.prefill({0: TEXT})
        logits.append(cache.extend({0: TREE})[0])
    assert np.array_equal(*logits)

    cache.commit({0: [0, 2]})
    held = [weakref.ref(part.states) for part in cache._taps._kept[0]]
    held.append(weakref.ref(cache.features(0).states))
    assert [each() for each in held] == [None] * 3
    assert not cache._taps._trees


def test_states_that_were_not_asked_for_or_do_not_exist_are_refused(target):
    runner = loaded(target).target.runner(1, 8)
    runner.extend({0: Tree.chain([1])})
    with pytest.raises(ValueError, match="not been asked"):
        runner.features(0)
    with pytest.raises(ValueError, match="are 0 to 2"):
        runner.tap([3])


@pytest.mark.parametrize(
    ("name", "options", "error"),
    [
        ("llama", {"runner": "reference"}, 1e-5),
        ("llama", {"runner": "fused"}, 1e-5),
        ("llama3", {"runner": "fused"}, 1e-5),
        ("llama3", {"quantize": "4bit"}, 0.03),  # Its tables have 8 bits.
        slow("llama", {"dtype": "bfloat16"}, 0.01),
    ],
)
def test_tables_are_the_models_own(name, options, error):
    module = tiny(name)
    check_tables(loaded(module, **options).target.tables, module, error)


def test_tables_that_stay_in_16_bits_and_whose_layer_scales_its_rows(tmp_path):
    sizes = {"hidden_size": 64, "intermediate_size": 32, "num_hidden_layers": 1, "head_dim": 8}
    config = transformers.GemmaConfig(vocab_size=1024, **sizes)
    torch.manual_seed(0)
    module = transformers.GemmaForCausalLM(config).bfloat16()
    module.save_pretrained(tmp_path)
    model = loaded(tmp_path, dtype="float32").target
    assert model.linear_dtype == "bfloat16"
    check_tables(model.tables, module.float())


@pytest.mark.parametrize("rows", [(), (0,), (2, 7), (300,)])
@pytest.mark.parametrize("shape", [(1, 40), (301, 250), (300, 256)])
@pytest.mark.parametrize("quantize", [False, True])
def test_linear_maps_on_a_cpu(quantize, shape, rows):
    torch.manual_seed(0)
    weight, bias = torch.randn(shape).bfloat16(), 10 * torch.randn(shape[0])
    x = torch.randn(*rows, shape[1])
    y = backend_of("cpu").linear_maker("cpu", torch.float32, quantize)(weight, bias)(x)
    expected = x @ weight.float().T + bias
    assert (y.shape, y.dtype) == (expected.shape, torch.float32)
    is_rounded = quantize and shape[0] > 1 and bool(x.numel())
    error = (y - expected).norm()
    assert error <= 0.03 * expected.norm()
    assert (error > 1e-5 * expected.norm()) == is_rounded
