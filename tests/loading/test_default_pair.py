import pytest
import torch
import transformers

from specdec.backends import devices
from specdec.backends.cuda import nvidia
from specdec.loading.default_pair import default_pair
from specdec.loading.pairs import Catalogue
from specdec.loading.planning import plan_pair


@pytest.mark.parametrize(
    ("free", "target", "precision"),
    [(4.2e9, "1.7B", "bfloat16"), (3e9, "1.7B", "int8"), (2e9, "360M", "bfloat16")],
)
def test_without_a_gpu_the_default_is_smollm2(free, target, precision, monkeypatch):
    monkeypatch.setattr(devices, "free_bytes", lambda device: free)
    catalogue = Catalogue.read()
    default = default_pair(catalogue, {"device": "cpu"}).pair
    assert default.target == f"HuggingFaceTB/SmolLM2-{target}-Instruct"
    planned, _ = plan_pair(default.target, default.draft, default, glance=True)
    assert planned.plan.precision == precision
    assert list(catalogue.pairs)[:3] == ["qwen3-8b", "qwen3-4b", "smollm2"]


@pytest.fixture
def default_on(tmp_path, monkeypatch):
    """Among pairs that need 15.5, 8.1 and 1.5 GB, and one that is not there."""
    text = "without_gpu: medium\npairs:\n"
    for size, layers in (("large", 32), ("medium", 16), ("absent", 0), ("small", 2)):
        if layers:
            config = transformers.LlamaConfig(num_hidden_layers=layers, dtype="bfloat16")
            config.save_pretrained(tmp_path / size)
        text += f"  {size}:\n    target: {tmp_path / size}\n"
    (tmp_path / "pairs.yaml").write_text(text)

    def default_on(ram, gpu=None, **changes):
        monkeypatch.setattr(nvidia, "cards", lambda: nvidia.Cards(["cuda:0"] if gpu else []))
        monkeypatch.setattr(nvidia, "capability", lambda device: (8, 6))
        monkeypatch.setattr(devices, "free_bytes", lambda at: 1e9 * (gpu if "cuda" in at else ram))
        return default_pair(Catalogue.read(tmp_path / "pairs.yaml"), changes)

    return default_on


@pytest.mark.parametrize("check_memory", [True, False])
@pytest.mark.parametrize(
    ("gpu", "expected"), [(80, ("large", "auto")), (12, ("medium", "auto")), (3, ("medium", "cpu"))]
)
def test_on_a_gpu_the_default_is_the_first_pair_that_fits(default_on, gpu, expected, check_memory):
    name, pair, note = default_on(64, gpu, check_memory=check_memory)
    assert (name, pair.device) == expected
    too_small = "Using the CPU, since medium needs about 8.1 GB on cuda, but 3.0 GB is free."
    assert note == (too_small if pair.device == "cpu" else None)


@pytest.mark.parametrize("device", ["auto", "mps"])
def test_a_macs_default_is_the_cpus(default_on, monkeypatch, device):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert default_on(64, device=device).name == "medium"


@pytest.mark.parametrize("gpu", [None, 1])
def test_with_little_memory_a_smaller_pair_is_taken_and_the_way_back_is_named(default_on, gpu):
    name, _, note = default_on(4, gpu)
    assert name == "small"
    assert "medium needs about 8.1 GB on cpu, but 4.0 GB is free" in note
    assert f"--pair medium{' --device cpu' if gpu else ''} --no-check-memory" in note


def test_the_usual_pair_stays_if_unchecked_or_if_nothing_fits(default_on):
    for name, _, note in (default_on(4, check_memory=False), default_on(0.5)):
        assert (name, note) == ("medium", None)
