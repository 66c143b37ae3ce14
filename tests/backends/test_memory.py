import weakref

import pytest
import torch

from specdec import SpecdecError
from specdec.backends.reference.runner import ReferenceRunner
from specdec.loading.source import Source
from tests.support import PROMPT, RUNNERS, decoder, loaded, plain, tiny


def exhaust_the_allocator():
    torch.empty(2**60, dtype=torch.uint8)


def fail_with(error):
    def fail():
        raise error

    return fail


SHORTAGES = [
    exhaust_the_allocator,
    lambda: bytes(2**60),
    fail_with(torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")),
    fail_with(RuntimeError("MPS backend out of memory (MPS allocated: 17.2 GB)")),
    fail_with(RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`")),
]


@pytest.mark.parametrize("shortage", SHORTAGES)
@pytest.mark.parametrize(("method", "when"), [("prefill", "reading"), ("extend", "generating")])
def test_running_out_says_what_to_try_and_the_decoder_lives_on(
    target, draft, monkeypatch, shortage, method, when
):
    pair, held = decoder(target, draft, runner="reference"), []

    def run_out(*args):
        activations = torch.ones(3)
        held.append(weakref.ref(activations))
        shortage()

    with monkeypatch.context() as patch:
        patch.setattr(ReferenceRunner, method, run_out)
        with pytest.raises(SpecdecError, match=f"ran out while {when}.*max_new_tokens") as refusal:
            pair.generate(PROMPT, gamma=2)
    assert (refusal.value is not None, held[0]()) == (True, None)
    assert pair.generate(PROMPT, gamma=2, max_new_tokens=5).token_ids == plain(target, PROMPT, 5)


@pytest.mark.parametrize(("call", "method"), [("generate", "prefill"), ("race", "fork")])
def test_a_refusal_that_is_kept_keeps_no_cache(target, monkeypatch, call, method):
    pair, held = decoder(target, runner="reference"), []

    def run_out(runner, *args):
        held.append(weakref.ref(runner))
        raise MemoryError

    monkeypatch.setattr(ReferenceRunner, method, run_out)
    with pytest.raises(SpecdecError, match="ran out while reading") as refusal:
        getattr(pair, call)(PROMPT, gamma=2)
    assert (refusal.value is not None, held[0]()) == (True, None)


def test_running_out_while_loading_is_not_taken_for_a_damaged_file(folders, monkeypatch):
    monkeypatch.setattr(
        "transformers.AutoModelForCausalLM.from_pretrained",
        lambda *_, **__: exhaust_the_allocator(),
    )
    with pytest.raises(SpecdecError, match=r"ran out while loading.*smaller pair"):
        decoder(folders[0], runner="reference")


def test_another_error_is_not_taken_for_a_shortage(folders, monkeypatch):
    monkeypatch.setattr(Source, "eos_token_ids", lambda *_: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError, match="size"):
        decoder(folders[0])


@pytest.mark.parametrize("runner", RUNNERS)
def test_the_footprint_counts_weights_and_cache(runner):
    model = tiny(hidden_size=256, intermediate_size=512, vocab_size=512)
    (footprint,) = loaded(model, runner=runner).footprints(128)
    assert footprint.weight_bytes == pytest.approx(4 * model.num_parameters(), rel=0.01)
    layers, kv_heads, head_dim = 2, 2, 64
    assert footprint.cache_bytes == 128 * layers * 2 * kv_heads * head_dim * 4
