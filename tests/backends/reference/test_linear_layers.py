"""On a CPU, the reference runner's linear layers run on our kernel."""

import copy
import importlib.util
import json
import threading

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from specdec import SpecdecError
from specdec.backends.cpu.kernels import in_place
from specdec.backends.cpu.kernels.formats import WIDENED_BF16
from specdec.backends.cpu.kernels.packed_linear import PackedLinear
from specdec.backends.reference import linear_layers, narrow, products
from specdec.backends.reference.runner import ReferenceModel
from specdec.core.tree import Tree
from specdec.loading.planning import plan_pair
from specdec.settings import LoadOptions
from tests.architectures import KINDS, build
from tests.support import PROMPT, blurred, decoder, loaded, logits_of, plain, slow

# Each reads its weights in another way, or has buffers that bfloat16 would round.
WAYS = ["gemma3_text", "gpt2", "falcon", "mixtral", "gpt_oss", "llama4_text"]
SIZES = {"intermediate_size": 64, "tie_word_embeddings": True}


@pytest.fixture(autouse=True)
def rows_seen(monkeypatch):
    """Lets tiny matrices count as large, and lists the rows of each call of the kernel."""
    monkeypatch.setattr(linear_layers, "LARGE", 512)
    monkeypatch.setattr(products, "_FEW_ROWS", 48)
    seen = []
    for kind in in_place.Matrix, PackedLinear:

        def watched(matrix, x, threads, times=kind.times):
            seen.append(x.numel() // matrix.inputs)
            return times(matrix, x, threads)

        monkeypatch.setattr(kind, "times", watched)
    return seen


def saved(kind, folder, dtype=torch.bfloat16, **changes):
    """Saves a model in 16 bits, and returns it as transformers loads it in float32."""
    build(kind, **SIZES, **changes).to(dtype).save_pretrained(folder)
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def read(model, tokens):
    return model.runner(1, 64).extend({0: Tree.chain(tokens)})[0]


@pytest.mark.parametrize("kind", [*WAYS, *(slow(k) for k in [*KINDS, "gemma3"] if k not in WAYS)])
def test_weights_stay_as_stored_and_give_the_logits_of_float32(
    kind, tmp_path, rows_seen, monkeypatch
):
    wide, pair = saved(kind, tmp_path), loaded(tmp_path, runner="reference")
    assert (pair.plan.dtype, pair.plan.linear_dtype) == ("float32", "bfloat16")
    assert "our kernel runs its linear layers on bfloat16 weights" in pair.plan.as_data()["reason"]
    assert pair.target.memory_bytes < 0.8 * wide.get_memory_footprint()
    monkeypatch.setattr(narrow, "tree_map_only", None)  # No pass may widen a whole weight.
    monkeypatch.setattr(narrow.Packed, "stored", None)  # Nor may it unpack one.
    for tokens in PROMPT, list(range(2, 60)):  # The second is too long for the in-place kernel.
        expected = read(ReferenceModel(wide), tokens)  # torch computes all of this.
        np.testing.assert_allclose(read(pair.target, tokens), expected, atol=2e-4)
    assert len(PROMPT) in rows_seen


@pytest.mark.parametrize("kind", ["llama", "gpt2", "falcon", "mixtral"])
def test_a_callers_model_is_read_in_place_by_every_large_layer(kind, rows_seen, monkeypatch):
    monkeypatch.setattr(products, "_REPAYS_ONE_ROW", 512)
    model = build(kind, **SIZES)
    ours, expected = loaded(model, runner="reference").target, logits_of(model, [5])
    rows_seen.clear()
    np.testing.assert_allclose(read(ours, [5]), expected, atol=2e-4)
    read_once = sum(w.ndim == 2 for w in linear_layers.matrices(model)) - (kind == "gpt2")
    experts = 2 * 2 * 2 * (kind == "mixtral")  # layers, chosen experts, matrices
    assert (ours.module is model, len(rows_seen)) == (True, read_once + experts)


def test_torch_keeps_a_small_models_pass_of_one_row(rows_seen):
    model = build("llama", **SIZES).bfloat16()
    ours = loaded(model, runner="reference").target
    assert np.array_equal(read(ours, [5]), logits_of(model, [5]))
    read(ours, [5, 6])
    assert (1 in rows_seen, 2 in rows_seen) == (False, True)


def test_another_thread_gets_torchs_own_results_in_the_middle_of_our_pass(rows_seen):
    model = build("llama", **SIZES)
    before, during = logits_of(model, PROMPT), []
    ours = loaded(model, runner="reference").target

    def let_another_in(*_):
        hook.remove()
        calls = len(rows_seen)
        other = threading.Thread(target=lambda: during.append(logits_of(model, PROMPT)))
        other.start()
        other.join()
        assert len(rows_seen) == calls

    hook = model.model.norm.register_forward_hook(let_another_in)
    read(ours, PROMPT)
    assert np.array_equal(during[0], before)


def test_a_callers_half_precision_is_kept(rows_seen):
    model = build("llama", **SIZES).bfloat16()
    pair = loaded(model, runner="reference")
    assert (pair.plan.dtype, pair.plan.linear_dtype) == ("bfloat16", "bfloat16")
    for tokens in PROMPT, list(range(2, 60)):
        expected = logits_of(model, tokens)
        assert np.abs(read(pair.target, tokens) - expected).mean() < 0.02 * expected.std()
    assert len(PROMPT) in rows_seen


@pytest.mark.parametrize("packs", [torch.bfloat16, None], ids=["x86", "ARM"])
def test_plain_linear_layers_are_packed_except_on_arm(packs, tmp_path, monkeypatch):
    monkeypatch.setattr(narrow, "_PACKED", packs)
    wide, model = saved("llama", tmp_path), loaded(tmp_path, runner="reference").target
    kinds = {type(weight) for weight in linear_layers.matrices(model.module)}
    assert kinds == {narrow.Packed if packs else narrow.Narrow}
    np.testing.assert_allclose(read(model, PROMPT), logits_of(wide, PROMPT), atol=2e-4)


def test_drafted_text_is_transformers_own(tmp_path):
    build("llama", intermediate_size=64).bfloat16().save_pretrained(tmp_path)
    wide = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float32)
    pair = decoder(tmp_path, blurred(wide), runner="reference")
    for method in "chain", "tree":
        result = pair.generate(PROMPT, method=method, gamma=3, max_new_tokens=16)
        assert result.token_ids == plain(wide, PROMPT, 16)


def test_the_estimate_counts_the_weights_as_they_are_kept(tmp_path):
    saved("mixtral", tmp_path, vocab_size=128, head_dim=16)  # No CPU's panels need padding.
    (planned,) = plan_pair(tmp_path, None, LoadOptions(device="cpu"))
    assert planned.needs_bytes == pytest.approx(1.15 * loaded(tmp_path).target.memory_bytes, 0.01)


def pickled(folder):
    """Turns a saved model into the format that came before safetensors."""
    (file,) = folder.glob("*.safetensors")
    torch.save(safetensors.torch.load(file.read_bytes()), folder / "pytorch_model.bin")
    file.unlink()


def test_weights_in_torchs_own_format_stay_as_stored_and_a_cut_file_is_named(tmp_path):
    wide = saved("gpt2", tmp_path)
    pickled(tmp_path)
    pair = loaded(tmp_path)
    assert pair.plan.linear_dtype == "bfloat16"
    np.testing.assert_allclose(read(pair.target, PROMPT), logits_of(wide, PROMPT), atol=2e-4)
    (cut := tmp_path / "cut").mkdir()
    (cut / "config.json").write_bytes((tmp_path / "config.json").read_bytes())
    (cut / "pytorch_model.bin").write_bytes((tmp_path / "pytorch_model.bin").read_bytes()[:999])
    with pytest.raises(SpecdecError, match="Could not read the weights"):
        loaded(cut)


@pytest.mark.parametrize("is_pickled", [False, True])
def test_files_that_are_finer_than_their_config_says_are_not_rounded(tmp_path, is_pickled):
    wide, file = copy.deepcopy(saved("gpt2", tmp_path, torch.float32)), tmp_path / "config.json"
    if is_pickled:
        pickled(tmp_path)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"dtype": "bfloat16"}))
    pair = loaded(tmp_path)
    assert pair.plan.linear_dtype == "float32"
    np.testing.assert_allclose(read(pair.target, PROMPT), logits_of(wide, PROMPT), atol=2e-4)


def test_an_adapter_is_applied_in_float32(tmp_path, rows_seen):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(target_modules=["q_proj"], use_dora=True, init_lora_weights=False)
    tuned = peft.get_peft_model(saved("llama", tmp_path / "base"), config).eval()
    tuned.save_pretrained(tmp_path / "adapter")
    pair = loaded(tmp_path / "adapter")
    np.testing.assert_allclose(read(pair.target, PROMPT), logits_of(tuned, PROMPT), atol=2e-4)
    assert (pair.plan.linear_dtype, len(PROMPT) in rows_seen) == ("float32", True)


def test_without_numba_torch_does_it_all(tmp_path, rows_seen, monkeypatch):
    wide, find = saved("llama", tmp_path), importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n, *a: n != "numba" and find(n, *a))
    pair = loaded(tmp_path)
    np.testing.assert_allclose(read(pair.target, PROMPT), logits_of(wide, PROMPT), atol=2e-4)
    assert (pair.plan.linear_dtype, rows_seen) == (None, [])


def packed(stored):
    return narrow.Packed(PackedLinear.of(stored, None, WIDENED_BF16))


@pytest.mark.parametrize("kept", [narrow.Narrow, packed], ids=["in place", "packed"])
def test_any_other_use_of_a_narrow_weight_sees_float32(kept, monkeypatch):
    monkeypatch.setattr(narrow, "_UNPACKED_AT_ONCE", 16)
    torch.manual_seed(0)
    stored, x, ids = torch.randn(40, 32).bfloat16(), torch.randn(3, 32), torch.tensor([[39, 0]])
    weight, wide = kept(stored), stored.float()
    assert torch.equal(torch.nn.functional.embedding(ids, weight), wide[ids])
    for outside in -1, 40:
        with pytest.raises(IndexError):
            torch.nn.functional.embedding(torch.tensor([0, outside]), weight)
    torch.testing.assert_close(x @ weight.T, x @ wide.T)
    assert weight.dtype == torch.float32
    for use in (lambda w: w * 1.001), (lambda w: w[3:5]), (lambda w: w.T.norm(dim=0)), torch.clone:
        torch.testing.assert_close(use(weight), use(wide))
    with pytest.raises(TypeError, match="cannot change a weight"):
        weight.mul_(2)
