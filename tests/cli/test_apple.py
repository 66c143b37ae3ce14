"""A Mac whose GPU is the CPU under another name, with races of made-up speeds."""

import dataclasses
import json

import pytest
import torch
import transformers

from specdec import Decoder
from specdec.backends import devices, processor
from specdec.backends.cuda import nvidia
from specdec.backends.reference import loader
from specdec.files import cache
from specdec.loading.planning import plan_pair
from specdec.settings import LoadOptions
from specdec.tools.doctor import pair_trial


@pytest.fixture(autouse=True)
def mac(monkeypatch, tmp_path):
    def on_cpu(weights, plan, load=loader.load):
        return load(weights, dataclasses.replace(plan, device="cpu"))

    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(nvidia, "cards", lambda: nvidia.Cards([]))
    monkeypatch.setattr(devices, "free_bytes", lambda device: 20e9)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(loader, "load", on_cpu)


@pytest.fixture
def doctor(run, folders, monkeypatch):
    """On the CPU, the lanes make 20 and 10 tokens a second."""

    def doctor(speculative, baseline, same_text=True, *flags):
        def race(pair, settings, report):
            on_mps = pair.plan.device == "mps"
            if on_mps and speculative is None:
                raise NotImplementedError("aten::isin is not implemented for MPS")
            return real(pair, settings, report) | {
                "tokens_per_second": speculative if on_mps else 20,
                "baseline_tokens_per_second": baseline if on_mps else 10,
                "same_text": same_text or not on_mps,
            }

        monkeypatch.setattr(pair_trial, "_race", race)
        short = "--max-new-tokens", 3, "--gamma", 2
        status, out, _ = run(
            "doctor", "--target", folders[0], "--draft", folders[1], *short, *flags
        )
        assert status == 0
        return out

    real = pair_trial._race
    return doctor


def places(target, draft=None, **options):
    return [(i.device, i.runner) for _, i in plan_pair(target, draft, LoadOptions(**options))]


def test_auto_takes_our_kernels_and_mps_can_still_be_asked_for(folders):
    assert places(*folders) == [("cpu", "fused")] * 2
    assert str(Decoder.load(*folders, device="mps")).count("on mps, reference runner") == 2


@pytest.mark.parametrize(
    ("race", "why"),
    [
        ((21, 10), "not clearly faster"),
        ((40, 20, False), "texts differed"),
        ((40, 50), "speculation lost"),
        ((None, None), "failed. NotImplementedError: aten::isin"),
    ],
)
def test_mps_is_kept_only_while_it_wins_faster_with_the_same_text(doctor, folders, race, why):
    assert "Auto now takes mps for this pair" in doctor(40, 20)
    assert places(*folders) == [("mps", "reference")] * 2
    said = doctor(*race)
    assert ("Auto now takes cpu" in said, why in said) == (True, True)
    assert places(*folders) == [("cpu", "fused")] * 2


def test_a_win_holds_for_that_pair_and_machine_only(doctor, folders, monkeypatch):
    found = json.loads(doctor(40, 20, True, "--json"))
    assert found["races"] == found["contest"]["races"]["mps"] != found["contest"]["races"]["cpu"]
    assert found["pairs"][0]["models"][0]["device"] == found["contest"]["winner"] == "mps"
    others = places(folders[0]), places(*folders, dtype="bfloat16"), places(*folders, device="cpu")
    monkeypatch.setattr(processor, "name", lambda: "The next Mac")
    assert {plans[0] for plans in (*others, places(*folders))} == {("cpu", "fused")}


@pytest.mark.parametrize(("layers", "device"), [(8, "cpu"), (32, "mps")])
def test_a_model_without_kernels_takes_mps_unmeasured_only_to_fit(tmp_path, layers, device):
    # Our kernel takes no matrix of these sizes, so on the CPU they are all widened to float32.
    sizes = {"hidden_size": 4080, "num_attention_heads": 30, "intermediate_size": 11000}
    config = transformers.LlamaConfig(
        num_hidden_layers=layers, hidden_act="gelu", dtype="float16", **sizes
    )
    config.save_pretrained(tmp_path / "model")
    ((_, plan),) = plan_pair(tmp_path / "model", None, LoadOptions())
    assert (plan.device, plan.repeatable) == (device, device == "cpu")
    assert any("run specdec doctor" in note for note in plan.left_out) == (device == "cpu")
