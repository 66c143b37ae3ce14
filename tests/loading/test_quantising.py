"""bitsandbytes, for real, on the CPU."""

import importlib.util

import numpy as np
import pytest
import transformers

from specdec import Decoder, SpecdecError
from specdec.core.tree import Tree
from specdec.loading.planning import plan_pair
from specdec.settings import LoadOptions
from tests.support import PROMPT, SMOL, decoder, logits_of, plain, slow, tiny

BITS = ["8bit", "4bit"]


@pytest.mark.parametrize("quantize", [slow("8bit"), "4bit"])
def test_a_quantised_target_is_as_small_as_planned_and_close_to_the_original(quantize):
    small = decoder(SMOL, SMOL, quantize=quantize, runner="reference")
    assert f"{quantize} on cpu, reference runner (as asked; bitsandbytes" in str(small)
    result = small.generate("What is the capital of France?", gamma=4, max_new_tokens=8)
    assert "Paris" in result.text
    assert result.stats.accepted > 3  # by the draft, which is all but the original

    target, _ = small._pair.footprints()
    (plan,) = plan_pair(
        SMOL, None, LoadOptions(device="cpu", quantize=quantize, runner="reference")
    )
    assert target.weight_bytes < plan.needs_bytes < 1.25 * target.weight_bytes < 280e6
    if quantize == "4bit":
        assert small._pair.target.module.model.layers[0].mlp.up_proj.weight.quant_type == "nf4"


@pytest.fixture(scope="module", params=BITS)
def checkpoint(request, tmp_path_factory):
    """A folder that transformers has quantised, its kind, and the folder that it was."""
    whole, rounded = tmp_path_factory.mktemp("whole"), tmp_path_factory.mktemp("rounded")
    tiny(hidden_size=64, intermediate_size=128).save_pretrained(whole)
    config = transformers.BitsAndBytesConfig(
        **{f"load_in_{request.param}": True}, bnb_4bit_quant_type="nf4"
    )
    load(whole, quantization_config=config).save_pretrained(rounded)
    return rounded, request.param, whole


def load(folder, **options):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, device_map="cpu", **options)


def test_a_checkpoint_that_is_already_quantised_equals_one_quantised_at_load(checkpoint):
    folder, bits, whole = checkpoint
    module, asked = load(folder), {"quantize": bits}
    at_load = asked | {"runner": "reference"}
    for given, options in [(folder, {}), (folder, asked), (module, {}), (whole, at_load)]:
        alone = decoder(given, **options)
        assert f"{bits} on cpu, reference runner" in str(alone)
        ours = alone._pair.target.runner(1, 9).extend({0: Tree.chain(PROMPT)})[0]
        np.testing.assert_allclose(ours, logits_of(module, PROMPT), atol=1e-4)


def test_layers_of_any_size_take_4bit_on_a_cpu_with_avx512_bf16(target, tmp_path, monkeypatch):
    monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda: True)
    target.save_pretrained(tmp_path)
    runner = decoder(tmp_path, quantize="4bit", runner="reference")._pair.target.runner(1, 9)
    ours = runner.extend({0: Tree.chain(PROMPT)})[0]
    assert 0.7 < np.corrcoef(ours.ravel(), logits_of(target, PROMPT).ravel())[0, 1] < 0.999


def test_it_may_be_the_draft(checkpoint, target):
    result = decoder(target, checkpoint[0]).generate(PROMPT, gamma=2, max_new_tokens=6)
    assert (result.token_ids, result.stats.drafted > 0) == (plain(target, PROMPT, 6), True)


def test_it_cannot_be_quantised_again_or_converted(checkpoint):
    folder, bits, _ = checkpoint
    with pytest.raises(SpecdecError, match=rf"already quantised \({bits}\)"):
        decoder(folder, quantize=BITS[bits == "8bit"])
    with pytest.raises(SpecdecError, match="Leave device and dtype on auto"):
        decoder(load(folder), dtype="bfloat16")


def test_a_missing_package_is_named(target, tmp_path, monkeypatch):
    tiny(quantization_config={"quant_method": "gptq", "bits": 4}).save_pretrained(tmp_path / "gptq")
    with pytest.raises(SpecdecError, match=r"(?i)optimum|gptqmodel"):
        decoder(tmp_path / "gptq")
    target.save_pretrained(tmp_path)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(SpecdecError, match="pip install bitsandbytes"):
        Decoder.load(tmp_path, quantize="4bit", runner="reference")
