"""The Triton kernels: on the GPU, or else in Triton's interpreter."""

import numpy as np
import pytest
import torch

from specdec.backends.cuda import self_check
from specdec.backends.cuda.graphs import Eager, Graphs
from specdec.backends.cuda.kernels import fallbacks
from specdec.backends.cuda.kernels.operations import LayerKV, Linear, Rows
from specdec.backends.cuda.runner import CudaModel
from specdec.backends.cuda.tables import lay_out
from specdec.backends.reference.runner import ReferenceModel
from specdec.backends.slots import Slots
from specdec.core.tree import Tree
from tests.support import PROMPT, TREE, blurred, decoder, kept, logits_of, plain, slow, tiny

TOLERANCES = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.5e-2}
ON_GPU = torch.cuda.is_available()
SMALLEST = {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1}
TEXT = [(7 * token) % 100 for token in range(126)]  # so that the tree straddles two spans


@pytest.fixture
def kernels(device):
    if torch.cuda.get_device_capability(device) < (8, 0):
        pytest.skip("Triton needs sm_80")
    return pytest.importorskip("specdec.backends.cuda.kernels.kernels")


@pytest.fixture(params=["float32", "float16", *["bfloat16"] * ON_GPU])
def random(request, device):
    torch.manual_seed(0)
    return lambda *shape: torch.randn(shape).to(device, getattr(torch, request.param))


def assert_close(ours, exact, dtype):
    assert ours.shape == exact.shape
    assert (ours.double() - exact).norm() / exact.double().norm() < TOLERANCES[dtype]


@pytest.mark.parametrize(
    ("rows", "inputs", "sizes"), [(1, 48, (100,)), (17, 600, (70, 5, 5)), (5, 2304, (64,))]
)
def test_a_matmul_of_any_shape_equals_float64(kernels, random, rows, inputs, sizes):
    x, bias = random(rows, inputs), random(sum(sizes))
    maps = Linear(tuple(random(size, inputs) for size in sizes), bias)
    exact = x.double() @ torch.cat(maps.weights).double().T + bias
    parts = kernels.linear(x, maps)
    assert (len(parts) > 1) == (inputs > 256)
    for ours in (
        parts.sum(0),
        kernels.linear(x, maps, split=False)[0],
        fallbacks.linear(x, maps)[0],
    ):
        assert_close(ours, exact, x.dtype)
    assert torch.equal(kernels.linear(x[-1:].clone(), maps), parts[:, -1:])


def test_the_gated_activation_equals_float64(kernels, random):
    x, bias = random(17, 300) / 16, random(2 * 45)
    maps = Linear((random(45, 300), random(45, 300)), bias)
    gate, up = (x.double() @ torch.cat(maps.weights).double().T + bias).chunk(2, 1)
    for ops in (kernels, fallbacks):
        assert_close(ops.gated(x, maps), gate / (1 + torch.exp(-gate)) * up, x.dtype)


def test_norm_adds_every_part_and_survives_a_large_activation(kernels, random):
    residual, parts, weight = random(3, 200).float(), random(8, 3, 200).float(), random(200)
    residual[0, 0] = 1e5  # beyond float16
    added = residual.double() + parts.double().sum(0)
    normed = added / (added.square().mean(1, keepdim=True) + 0.5).sqrt() * weight
    for ops in (kernels, fallbacks):
        ours = ops.add_norm(residual, parts, weight, 0.5)
        assert_close(ours[0], added, torch.float32)
        assert_close(ours[1], normed, weight.dtype)


@pytest.mark.parametrize(
    ("heads", "size", "window", "text"),
    [(8, 128, 2**30, 126), (2, 80, 3, 126), (6, 64, 150, 300), (2, 16, 2**30, 2046)],
)
def test_rope_and_attention_equal_their_fallbacks(
    kernels, random, device, heads, size, window, text
):
    tree = Tree((0,) * 4, (-1, 0, 0, 2))
    table = torch.from_numpy(lay_out(tree, Slots(committed=text), spare_slot=0)).to(device)
    parts, turns = random(3, 4, (heads + 4) * size).float(), random(4, 2, size // 2).float()
    turns = torch.cat([turns * torch.tensor([[1], [-1]], device=device), turns], dim=2)
    norms, before = random(heads + 2, size).float(), random(2, 2, text + 200, size)
    found = []
    for ops in (kernels, fallbacks):
        cache = before.clone()
        queries = ops.rope(parts, norms, 1e-6, turns, Rows(table), LayerKV(*cache))
        attended = ops.attend(queries, Rows(table), LayerKV(*cache), window)
        found.append((queries, cache[:, :, text : text + 4], attended))
        cache[:, :, text : text + 4] = before[:, :, text : text + 4]
        assert torch.equal(cache, before)
    for ours, theirs in zip(*found, strict=True):
        assert_close(ours, theirs, before.dtype)


def after_text(module, kernels, device, graphs=Eager):
    runner = CudaModel(ReferenceModel(module.to(device)), kernels, graphs).runner(1, 200)
    runner.prefill({0: TEXT})
    return runner


def logits(runner, tree):
    return runner.extend({0: tree})[0].logits[: len(tree)].to("cpu", copy=True)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("qwen3", "float32"), ("biased", "float32"), ("smollm3", "float32"), ("qwen2", "float16")],
)
def test_a_tree_through_a_whole_model_equals_transformers(kernels, device, name, dtype):
    module = tiny(name)
    theirs = [logits_of(module, [*TEXT, 3, *TREE.branch(node)])[-1] for node in range(len(TREE))]
    runner = after_text(module.to(getattr(torch, dtype)), kernels, device)
    np.testing.assert_allclose(
        logits(runner, TREE), theirs, atol=2e-4 if dtype == "float32" else 0.1
    )


def test_logits_have_the_same_bits_alone_in_a_chain_or_a_tree(kernels, device):
    tokens = [3, *TREE.branch(7)]
    runner = after_text(tiny("qwen3").half(), kernels, device)
    in_tree = logits(runner, TREE)[[0, 2, 3, 6, 7]]
    runner.commit({0: []})
    in_chain = logits(runner, Tree.chain(tokens))
    runner = after_text(tiny("qwen3").half(), kernels, device, Graphs)
    alone = []
    for token in tokens:
        alone.append(logits(runner, Tree.chain([token]))[0])
        runner.commit({0: [0]})
    assert torch.equal(torch.stack(alone), in_chain)
    assert torch.equal(torch.stack(alone), in_tree)


def test_logits_have_the_same_bits_in_a_shared_pass(kernels, device):
    module = tiny("qwen3", **SMALLEST).half().to(device)
    model = CudaModel(ReferenceModel(module), kernels, Eager)
    texts, trees = {2: TEXT, 0: PROMPT}, {2: TREE, 0: Tree.chain(TEXT[:10])}  # past one tile
    together = model.runner(3, 200)
    together.prefill(texts)
    for row, shared in together.extend(trees).items():
        alone = model.runner(1, 200)
        alone.prefill({0: texts[row]})
        assert torch.equal(shared.logits.cpu(), logits(alone, trees[row]))


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("whole", [False, slow(True)], ids=["kernel by kernel", "whole"])
def test_they_pass_the_self_check_and_decode_as_transformers_does(device, monkeypatch, whole):
    if not whole:  # these are tested on the fallbacks, and the two tests above check what they do
        monkeypatch.setattr(self_check, "_check_graphs", lambda *_: None)
        monkeypatch.setattr(self_check, "_check_sharing", lambda *_: None)
    model = tiny("qwen3", **SMALLEST)
    alone = decoder(model, device=device)
    assert str(alone).endswith("fused runner (Triton kernels in CUDA graphs)")
    assert alone.generate(PROMPT, max_new_tokens=6).token_ids == plain(model, PROMPT, 6)


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("sampling", [slow({}), {"temperature": 1, "top_p": 0.9, "seed": 0}])
def test_both_lanes_give_the_same_ids_in_half_precision(device, monkeypatch, sampling):
    if ON_GPU:
        model = tiny(
            "qwen3", hidden_size=512, head_dim=128, vocab_size=4096, initializer_range=0.05
        )
        dtype, blur, gammas, length = "bfloat16", 0.002, (1, 4, 16), 300
    else:  # This is as much as the interpreter does in seconds. The self-check has its own test.
        monkeypatch.setattr(self_check, "_attempt", lambda *_: None)
        model = tiny("qwen3", **SMALLEST)
        dtype, blur, gammas, length = "float16", 0.04, (1,), 6
    pair = decoder(model, blurred(model, blur), device=device, dtype=dtype)
    assert str(pair).count("(Triton kernels in CUDA graphs)") == 2
    baseline = pair.generate(PROMPT, method="baseline", max_new_tokens=length, **sampling)
    for gamma in gammas:
        chain = pair.generate(PROMPT, gamma=gamma, max_new_tokens=length, **sampling)
        assert chain.token_ids == baseline.token_ids
        assert kept(chain) == kept(baseline)  # So no near-tie could part the lanes either.
        assert 0 < chain.stats.alpha < 1, "Some drafts must be accepted, and some rejected."
