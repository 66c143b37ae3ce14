import json

import transformers

from specdec.runners.fused import FusedRunner
from tests.support import DISTILGPT2


def test_the_doctor_surveys_every_pair_without_fetching_weights(
    run, folders, tmp_path, monkeypatch
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    transformers.LlamaConfig(num_hidden_layers=1, hidden_size=2**17).save_pretrained(
        tmp_path / "huge"
    )
    pairs = {
        "here": {"target": folders[0], "draft": folders[1]},
        "on the hub": {"target": DISTILGPT2},
        "huge": {"target": str(tmp_path / "huge")},
        "absent": {"target": "./no/such/folder"},
    }
    (tmp_path / "pairs.yaml").write_text(json.dumps({"pairs": pairs}))
    arguments = "doctor", "--config", tmp_path / "pairs.yaml", "--device", "cpu"
    status, out, _ = run(*arguments, "--json")
    found = json.loads(out)
    assert (status, found["versions"]["transformers"]) == (0, transformers.__version__)
    assert [
        (pair["fits"], [(model["runner"], model["downloaded"]) for model in pair["models"]])
        for pair in found["pairs"]
    ] == [
        (True, [("fused", True)] * 2),
        (True, [("reference", False)]),
        (False, [("fused", False)]),
        (None, []),
    ]
    assert [file.name for file in (tmp_path / "hub").glob("*/snapshots/*/*")] == ["config.json"]
    text = run(*arguments)[1]
    for words in ("gpt2 is not of the Llama family", "huge: does not fit", "neither a folder nor"):
        assert words in text


def test_the_doctor_fails_a_pair_whose_lanes_part(run, models, monkeypatch):
    monkeypatch.setattr(FusedRunner, "fork", lambda runner: runner._model.runner(1, 999))
    status, out, _ = run("doctor", *models, "--gamma", 2)
    assert (status, "That should not happen" in out, "Ready." in out) == (1, True, False)


def test_after_the_doctor_a_pair_needs_no_network(run, monkeypatch):
    flags = "--target", DISTILGPT2, "--device", "cpu", "--max-new-tokens", 4
    status, out, _ = run("doctor", *flags)
    assert (status, out.count("Same text."), "Ready." in out) == (0, 2, True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert run("generate", "Hi", *flags)[0] == 0
