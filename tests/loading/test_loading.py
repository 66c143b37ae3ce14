import copy
import json
import shutil
import traceback

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file, save_model

from specdec import Decoder, SpecdecError
from specdec.backends import devices, memory
from specdec.events import quiet
from specdec.loading import hub
from specdec.loading.command_setup import configure_for_a_command
from specdec.loading.loaded_pair import LoadedPair
from specdec.loading.pairs import Pair
from specdec.settings import LoadOptions
from specdec.ui.jobs.preflight import vet
from tests.support import DISTILGPT2, PROMPT, RUNNERS, decoder, plain, tiny

DYNAMIC_ROPE = {"rope_type": "dynamic", "rope_theta": 10000.0, "factor": 2.0}


@pytest.mark.parametrize(
    ("name", "changes", "says"),
    [
        ("llama", {}, "fused runner"),
        ("gpt2", {}, "reference runner (gpt2 is not of the Llama family)"),
        ("llama", {"hidden_act": "gelu"}, "reference runner (our kernels have no gelu"),
        ("llama", {"rope_parameters": DYNAMIC_ROPE}, "reference runner (our kernels have no dyn"),
    ],
)
def test_auto_says_which_runner_it_took_and_why(name, changes, says):
    model = tiny(name, **changes)
    alone = decoder(model)
    assert says in str(alone)
    assert alone.generate(PROMPT, max_new_tokens=10).token_ids == plain(model, PROMPT, 10)


def test_a_model_with_a_hook_is_not_fused():
    model = tiny()
    model.model.layers[0].mlp.register_forward_hook(lambda _, __, output: 0 * output)
    assert decoder(model).generate(PROMPT, max_new_tokens=9).token_ids == plain(model, PROMPT, 9)
    with pytest.raises(SpecdecError, match=r"cannot run .* code or layers of its own"):
        decoder(model, runner="fused")


@pytest.mark.parametrize("dtype", ["auto", "bfloat16"])
@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_a_model_passed_in_is_left_unchanged(name, dtype):
    model = tiny(name).train()
    before = copy.deepcopy(model)
    result = decoder(model, model, dtype=dtype, draft_quantize="auto").generate(
        PROMPT, gamma=2, max_new_tokens=20
    )
    assert model.training
    assert model.config.to_dict() == before.config.to_dict()
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    if dtype == "auto":  # dropout was off
        assert result.token_ids == plain(before.eval(), PROMPT, 20)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("name", ["llama3", "qwen3"])
@pytest.mark.parametrize("form", ["shards", "pickle", "one name for tied weights"])
def test_a_folder_loads_in_any_form(name, form, runner, tmp_path):
    model = tiny(name)
    if form == "shards":
        model.save_pretrained(tmp_path, max_shard_size="30KB")
        save_model(tiny(name, seed=1), tmp_path / "model_old.safetensors")
    elif form != "pickle":
        model.config.save_pretrained(tmp_path)
        save_model(model, tmp_path / "model.safetensors")
    else:
        model.config.save_pretrained(tmp_path)
        torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    result = decoder(tmp_path, runner=runner).generate(PROMPT, max_new_tokens=15)
    assert (result.token_ids, result.text) == (plain(model, PROMPT, 15), "")


def cut_short(file):
    file.write_bytes(file.read_bytes()[:-1000])


def drop_a_tensor(file):
    tensors = load_file(file)
    del tensors["model.norm.weight"]
    save_file({name: tensor.clone() for name, tensor in tensors.items()}, file)


def widen(file):
    file.write_text(json.dumps(json.loads(file.read_text()) | {"intermediate_size": 78}))


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("model.safetensors", cut_short, "Could not read the weights.*save or copy it again"),
        ("config.json", widen, "do not fit its config: model.layers.0.mlp"),
        ("model.safetensors", drop_a_tensor, "model.norm.weight"),
        ("model.safetensors", lambda file: file.unlink(), "has no weights"),
        ("config.json", lambda file: file.write_text("{"), "Could not read the config"),
        ("config.json", lambda file: file.unlink(), "no config.json"),
    ],
)
def test_a_damaged_folder_is_refused(target, tmp_path, runner, file, damage, cause):
    target.save_pretrained(tmp_path)
    damage(tmp_path / file)
    with pytest.raises(SpecdecError, match=cause):
        decoder(tmp_path, runner=runner)


@pytest.mark.parametrize(
    ("kind", "sizes", "cause"),
    [
        ("mamba", {}, "cannot be rolled back"),
        ("rwkv", {}, "cannot be rolled back"),
        ("bert", {}, "not a causal LM"),
        ("vit", {}, "not a causal LM"),
    ],
)
def test_a_model_that_cannot_be_decoded_exactly_is_refused_by_name(kind, sizes, cause, tmp_path):
    transformers.AutoConfig.for_model(kind, num_hidden_layers=2, **sizes).save_pretrained(tmp_path)
    with pytest.raises(SpecdecError, match=rf"\({kind}\).*{cause}"):
        decoder(tmp_path)


def test_a_pair_that_will_not_fit_is_refused_before_its_weights_are_fetched(tmp_path, monkeypatch):
    transformers.LlamaConfig(dtype="bfloat16").save_pretrained(tmp_path)  # Llama 2 7B: 6.74e9
    asked = []
    monkeypatch.setattr(hub, "download", lambda _, files, __: asked.append(files) or tmp_path)
    monkeypatch.setattr(devices, "free_bytes", lambda device: 6e9)
    with pytest.raises(SpecdecError, match=r"needs about 15\.5 GB on cpu, but 6\.0 GB is free"):
        decoder("someone/large")
    assert asked == [hub.SMALL_FILES]


def test_the_memory_check_can_be_turned_off_as_its_refusals_say(target, tmp_path, monkeypatch):
    target.save_pretrained(tmp_path)
    monkeypatch.setattr(devices, "free_bytes", lambda device: 1000)
    checked = Pair(target=str(tmp_path), device="cpu", runner="reference")
    unchecked = checked.changed({"check_memory": "false"})  # as a pairs file gives it
    resident = LoadedPair.borrow(tiny(num_hidden_layers=1, vocab_size=8), None)
    for attempt in (
        lambda pair: pair.load(quiet),
        lambda pair: vet(pair, resident, quiet),
        lambda pair: resident.with_draft(pair.target, pair),
    ):
        with pytest.raises(SpecdecError, match=r"check_memory to false \(--no-check-memory\)"):
            attempt(checked)
        attempt(unchecked)
    alone = decoder(tmp_path, runner="reference", check_memory=False)
    assert alone.generate(PROMPT, max_new_tokens=4).token_ids == plain(target, PROMPT, 4)


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("5000\n")
    (tmp_path / "memory.stat").write_text("anon 2000\nfile 2500\n")
    monkeypatch.setattr(memory, "CGROUP", tmp_path)
    assert devices.free_bytes("cpu") == 3000


@pytest.mark.parametrize(
    ("limit", "threads"), [("200000 100000", 2), ("50000 100000", 1), ("max 100000", 64)]
)
def test_threads_keep_to_a_containers_cpu_quota(limit, threads, tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text(f"{limit}\n")
    counts = [64]
    monkeypatch.setattr(memory, "CGROUP", tmp_path)
    monkeypatch.setattr(torch, "get_num_threads", lambda: counts[-1])
    monkeypatch.setattr(torch, "set_num_threads", counts.append)
    configure_for_a_command()
    assert counts[-1] == threads


def test_a_failed_download_never_quotes_the_token(monkeypatch):
    def fail(*args, **kwargs):
        raise ValueError("Illegal header value b'Bearer made-up token'")

    monkeypatch.setenv("HF_TOKEN", "made-up token")
    monkeypatch.setattr("huggingface_hub.HfApi.model_info", fail)
    with pytest.raises(SpecdecError, match=r"Bearer \[hidden\]") as refusal:
        decoder("a/b")
    assert "made-up" not in "".join(traceback.format_exception(refusal.value))


def test_no_code_is_run_from_a_repository_or_the_hub(target, tmp_path):
    target.save_pretrained(tmp_path)
    assert not decoder(tmp_path, runner="reference")._pair.target.module.use_kernels
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(SpecdecError, match="custom code"):
        decoder(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_download_reports_its_progress(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    reports = []
    folder = hub.download(DISTILGPT2, ["tokenizer.json"], lambda *said: reports.append(said))
    assert json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    assert reports[-1] == (f"Downloading {DISTILGPT2} (1 MB)", 1)


def test_loading_reports_its_progress(folders):
    reports = []
    options = LoadOptions(device="cpu")
    LoadedPair.load(folders[0], None, None, options, lambda *said: reports.append(said))
    shares = [done for activity, done in reports if activity.startswith("Loading")]
    assert shares == sorted(shares)
    assert shares[0] < 0.6 < 0.99 < shares[-1]
    assert ("Warming up", None) in reports


def test_a_loaded_model_brings_its_tokenizer_if_that_can_still_be_found(folders):
    model = transformers.AutoModelForCausalLM.from_pretrained(folders[0])
    assert decoder(model).generate(PROMPT, max_new_tokens=3).text != ""
    model.name_or_path = "/a/folder/that/is/gone"
    assert decoder(model).generate(PROMPT, max_new_tokens=3).text == ""


def test_another_tokenizer_may_be_named(folders, tmp_path):
    for name in ("config.json", "model.safetensors"):
        shutil.copy(f"{folders[0]}/{name}", tmp_path)
    expected = decoder(folders[0]).generate("Hello", max_new_tokens=5).text
    result = decoder(tmp_path, tokenizer=folders[1]).generate("Hello", max_new_tokens=5)
    assert result.text == expected != ""


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"device": "cuda:99"}, "no device 'cuda:99'"),
        ({"dtype": "int3"}, "dtype cannot be"),
        ({"runner": "fused", "dtype": "float16"}, "no float16"),
        ({"quantize": "4bit", "runner": "reference"}, "hub id or a folder"),
        ({"draft": 7}, "not 7"),
        ({"tokenizer": 7}, "cannot stream text"),
    ],
)
def test_a_bad_option_is_refused(target, options, cause):
    with pytest.raises(SpecdecError, match=cause):
        Decoder.load(target, **options)
