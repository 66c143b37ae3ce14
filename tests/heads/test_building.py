"""Which weights a head reads, and how its state behaves beyond the logits."""

import copy

import pytest
import torch

from specdec import SpecdecError
from specdec.backends.devices import backend_of
from specdec.heads.build import build_head
from specdec.heads.recognise import head_spec
from tests.heads.rounds import qwen3
from tests.support import tiny
from tests.tiny_heads import FAMILIES, LAYOUTS, ModelTables, built, head_config, random_tensors

TABLES = ["embed_tokens.weight", "lm_head.weight"]


@pytest.fixture(scope="module")
def target():
    return qwen3()


def parts(layout, target, **changes):
    config = head_config(layout, target.config, **changes)
    spec = head_spec("some/head", config, target.config, "some/target")
    return spec, random_tensors(spec)


def features(spec, rows):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(rows, len(spec.taps) * spec.tap_width, generator=generator)


def first_guess(head, pieces=(5,), dtype=torch.float32):
    state, whole = head.state(8), features(head.spec, sum(pieces)).to(dtype)
    for piece in whole.split(pieces):
        state.read([(state.length + row) % 100 for row in range(len(piece))], piece)
    return state.begin(7, 2).logits


@pytest.mark.parametrize("layout", LAYOUTS)
def test_copies_of_the_targets_tables_are_never_read(target, layout):
    spec, tensors = parts(layout, target)
    copies = dict.fromkeys(TABLES, lambda: pytest.fail("A copy was read."))
    readers = copies | {name: tensor.clone for name, tensor in tensors.items()}
    head = build_head(spec, readers, ModelTables(target))
    reduced = layout.startswith("speculators") or layout == "specforge-eagle3"
    assert [name for name in TABLES if name in tensors] == ["lm_head.weight"] * reduced
    assert head.memory_bytes == 4 * spec.parameters + 8 * 75 * reduced  # The rest is d2t.


def test_eagle_with_the_whole_vocabulary_borrows_an_output_layer_that_it_lacks(target):
    spec, tensors = parts("specforge-eagle3", target, draft_vocab_size=100)
    tensors["lm_head.weight"] = target.lm_head.weight
    expected = first_guess(built(spec, tensors, target))
    del tensors["lm_head.weight"]
    torch.testing.assert_close(first_guess(built(spec, tensors, target)), expected)


def test_dsparks_heads_load_from_specforges_older_names(target):
    spec, tensors = parts("specforge-dspark", target)
    older = {"logit_head." * ("_head." in name) + name: t for name, t in tensors.items()}
    assert torch.equal(*(first_guess(built(spec, each, target)) for each in (older, tensors)))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"fc.weight": None}, "fc.weight is missing"),
        ({"lm_head.weight": None}, "lm_head.weight is missing"),
        ({"d2t": None}, "d2t is missing"),
        ({"norm.weight": torch.ones(47)}, r"norm.weight has the shape \[47\], not \[48\]"),
        ({"midlayer.self_attn.q_norm.weight": torch.ones(10)}, "q_norm.weight has no place"),
        ({"d2t": torch.arange(75)}, "d2t does not lead"),  # ids instead of offsets
        ({"d2t": -torch.arange(75)}, "d2t does not lead"),
    ],
)
def test_weights_that_do_not_fit_the_config_are_refused(target, changes, words):
    spec, tensors = parts("specforge-eagle3", target)
    tensors = {name: t for name, t in (tensors | changes).items() if t is not None}
    with pytest.raises(SpecdecError, match=f"some/head do not fit SpecForge's .*{words}"):
        built(spec, tensors, target)


@pytest.mark.parametrize(
    ("layout", "changes"),
    [("z-lab", {}), ("speculators-eagle3", {"transformer_layer_config__num_hidden_layers": 2})],
)
def test_a_long_prompt_reads_the_same_in_any_pieces(target, layout, changes):
    head = built(*parts(layout, target, **changes), target)
    whole, pieces = first_guess(head, (600,)), first_guess(head, (1, 0, 199, 200, 200))
    torch.testing.assert_close(whole, pieces, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("layout", FAMILIES)
def test_a_cache_is_not_copied_within_its_capacity(target, layout):
    head = built(*parts(layout, target), target)
    state = head.state(40)
    rows = state._cache.rows
    for _ in range(10):
        state.read([1, 2, 3, 4], features(head.spec, 4))
        state.begin(5, 3)
        state.extend([6, 7], [0, 1])
    assert state._cache.rows is rows
    others = sum(each.nbytes for name, each in vars(state).items() if name == "_features")
    assert head.cache_bytes(40) == rows.nbytes + others


@pytest.mark.parametrize("layout", FAMILIES)
def test_a_head_runs_beside_a_target_in_bfloat16(target, layout):
    spec, tensors = parts(layout, target)
    narrow = first_guess(
        built(spec, tensors, copy.deepcopy(target).bfloat16()), dtype=torch.bfloat16
    )
    exact = first_guess(built(spec, tensors, target))
    assert narrow.dtype == torch.float32
    torch.testing.assert_close(narrow, exact, atol=0.25, rtol=0)


def wide_guesses(layout, linear):
    """Only matrices this large go to our kernels."""
    target = tiny("qwen3", hidden_size=256)
    spec, tensors = parts(layout, target, head_dim=64, intermediate_size=300)
    readers = {name: tensor.bfloat16().clone for name, tensor in tensors.items()}
    state = build_head(spec, readers, ModelTables(target), linear).state(8)
    state.read(range(40), features(spec, 40))
    rows = [state.begin(7, 3).logits, state.extend([1, 2, 3], [0, 0, 2]).logits]
    return torch.cat(rows).nan_to_num(neginf=0)


@pytest.mark.slow
@pytest.mark.parametrize("layout", FAMILIES)
def test_a_head_on_our_kernels_agrees_with_torch(layout):
    kernels = backend_of("cpu").linear_maker("cpu", torch.float32, False)
    ours, expected = wide_guesses(layout, kernels), wide_guesses(layout, None)
    assert (ours - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.slow
@pytest.mark.parametrize("layout", FAMILIES)
def test_in_int8_each_of_a_heads_products_is_off_only_by_its_rounding(layout):
    """Random attention magnifies small errors, so the logits would need a loose bound."""
    kernels, errors = backend_of("cpu").linear_maker("cpu", torch.float32, True), []

    def watched(weight, bias):
        rounded = kernels(weight, bias)

        def linear(x):
            ours, exact = rounded(x), x @ weight.float().T
            errors.append(float((ours - exact).norm() / exact.norm()))
            return ours

        return linear

    wide_guesses(layout, watched)
    assert 1e-3 < max(errors) < 0.02


def test_a_draft_needs_a_text_and_ends_with_it(target):
    head = built(*parts("specforge-eagle3", target), target)
    state = head.state(8)
    with pytest.raises(ValueError, match="before it has read"):
        state.begin(1, 1)
    state.read([1], features(head.spec, 1))
    state.begin(2, 2)
    state.read([2], features(head.spec, 1))
    with pytest.raises(ValueError, match="earlier node"):
        state.extend([3], [0])
