import json
import shutil

import psutil
import pytest
import transformers

from specdec import SpecdecError
from specdec.backends import devices, machine
from specdec.backends.cpu.kernels.isa import ISA
from specdec.backends.cpu.runner import FusedRunner
from specdec.events import quiet
from specdec.loading.placement import PlannedModel
from specdec.loading.source import Source
from specdec.tools.doctor import checks, stand_ins, survey
from tests.support import DISTILGPT2, tiny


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
    assert "With no pair named, here is taken." in text


def test_the_json_keeps_the_keys_of_its_first_release(run, models):
    found = json.loads(run("doctor", *models, "--gamma", 2, "--max-new-tokens", 2, "--json")[1])
    (pair,) = found["pairs"]
    for part, keys in [
        (found, "version hardware versions pairs races"),
        (found["hardware"], "platform cores threads memory_bytes free_bytes best_device gpus"),
        (found["versions"], "python cuda specdec torch transformers accelerate triton numba"),
        (found["versions"], "bitsandbytes gradio"),
        (pair, "name fits problem models"),
        (pair["models"][1], "name downloaded needs_bytes runner reason device dtype quantize"),
        (pair["models"][1], "left_out"),
        (found["races"][1], "temperature tokens_per_second baseline_tokens_per_second"),
        (found["races"][1], "same_text why_different passed"),
    ]:
        assert set(keys.split()) <= set(part)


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


def test_the_memory_check_has_a_flag(run, models, monkeypatch):
    monkeypatch.setattr(devices, "free_bytes", lambda device: 1000)
    flags = *models, "--gamma", 2, "--max-new-tokens", 2
    status, _, said = run("doctor", *flags)
    assert (status, "--no-check-memory" in said) == (2, True)
    assert run("doctor", *flags, "--no-check-memory")[0] == 0


@pytest.fixture
def private(run, folders, tmp_path, monkeypatch):
    """Writes a report where every name is a secret, and gives the status, the JSON and the page."""
    home = tmp_path / "Zelda Quill" / "the merger plans"
    shutil.copytree(folders[0], home / "falcon-nine")
    pairs = {"nightjar": {"target": str(home / "falcon-nine"), "draft": folders[1]}}
    (home / "pairs.yaml").write_text(json.dumps({"pairs": pairs}))
    monkeypatch.setenv("HF_TOKEN", "made-up-secret")
    monkeypatch.setattr("getpass.getuser", lambda: "zquill")
    monkeypatch.setattr("platform.node", lambda: "Wombat.example.org")
    monkeypatch.setattr("platform.platform", lambda: "Linux-6.1-wombat-x86_64")
    monkeypatch.setattr(stand_ins, "pair", lambda device: [tiny(), tiny()])
    monkeypatch.setattr(machine, "bandwidth", lambda device: 30e9)
    monkeypatch.setattr(checks, "_ROWS", 4)

    def report(*flags, name="report.txt"):
        file = home / name
        how = "--config", home / "pairs.yaml", "--device", "cpu", "--max-new-tokens", 2, "--json"
        status, out, said = run("doctor", "--report", file, *how, *flags)
        assert f"Wrote {file}" in said
        page = file.read_text()
        secrets = "zelda quill merger plans falcon nightjar wombat example made-up pytest"
        assert [word for word in secrets.split() if word in page.lower()] == []
        return status, json.loads(out or "null"), page

    return report


def test_a_report_needs_no_model(private):
    status, found, page = private()
    assert (status, found["version"]) == (0, 1)
    assert [check["passed"] for check in found["checks"]] == [True] * 8
    assert [each["tokens"] for each in found["costs"][0]["passes"]][:5] == [1, 2, 3, 4, 6]
    for words in (f"CPU kernels: {ISA.name}", transformers.__version__, "of random weights"):
        assert words in page
    assert (found["hardware"]["cpu"] in page, len(page.splitlines()) < 60) == (True, True)


@pytest.mark.parametrize(("everyone", "warns"), [(55, False), (90, True)])
def test_a_report_says_if_other_programs_spoilt_its_timings(private, monkeypatch, everyone, warns):
    monkeypatch.setattr(checks, "run", lambda *_: [])
    monkeypatch.setattr(psutil, "cpu_count", lambda logical=True: 4)
    monkeypatch.setattr(psutil, "cpu_percent", lambda: everyone)
    monkeypatch.setattr(psutil.Process, "cpu_percent", lambda _: 200)  # two of the four cores
    _, found, page = private()
    assert found["costs"][0]["others_load"] == pytest.approx(everyone / 100 - 0.5)
    assert ("Other programs took 40% of the processor" in page) == warns


def test_a_report_tells_of_a_pair_by_its_shape(private):
    status, _, page = private("--pair", "nightjar")
    assert (status, page.count("Same text.")) == (0, 2)
    assert ("Target, llama of" in page, "Pass costs on cpu, of the pair" in page) == (True, True)


@pytest.mark.parametrize(
    "error",
    [
        "Bad block in {name}, for zquill on WOMBAT with made-up-secret",
        "Bad block in 'C:\\Users\\Zelda Quill\\the merger plans'",
        "Bad block in falcon-nine: cc -I/home/Zelda Quill/the merger plans failed",
    ],
)
def test_a_report_is_written_when_loading_fails_and_quotes_no_secret(private, monkeypatch, error):
    def fail(model, report):
        raise SpecdecError(error.format(name=model.source.name))

    monkeypatch.setattr(PlannedModel, "load", fail)
    status, _, page = private("--pair", "nightjar")
    assert (status, "FAILED on cpu" in page, "Not measured. Bad block" in page) == (2, True, True)
    assert "The pair: not available\n  Bad block in" in page


def test_a_report_outlives_a_survey_that_fails_and_is_a_block_in_markdown(private, monkeypatch):
    def fail(*_):
        raise SpecdecError("The driver is too busy for nightjar or falcon-nine.")

    monkeypatch.setattr(survey, "of_pairs", fail)
    monkeypatch.setattr(checks, "run", lambda *_: [])
    status, _, page = private(name="report.md")
    assert (status, "Pass costs on cpu" in page) == (2, True)
    assert "The driver is too busy for [name] or [name]." in page
    assert all(line.startswith("    ") for line in page.splitlines() if line)


@pytest.mark.parametrize(
    ("spoil", "fails", "kinds"),
    [
        (lambda logits: 1.2 * logits, "transformers' logits", "bfloat16 float32 int8"),
        (
            lambda logits: logits * (1 + 2**-22 * (len(logits) == 3)),
            "the same bits in any pass",
            "bfloat16 float32 int4 int8",
        ),
    ],
)
def test_the_cpus_self_check_finds_a_fault(monkeypatch, spoil, fails, kinds):
    extend = FusedRunner.extend
    monkeypatch.setattr(FusedRunner, "extend", lambda *args: {0: spoil(extend(*args)[0])})
    monkeypatch.setattr(checks, "_ROWS", 4)
    failed = [check["check"] for check in checks.run("cpu", quiet) if not check["passed"]]
    assert failed == [f"{kind}, fused runner, {fails}" for kind in kinds.split()]


@pytest.mark.parametrize(("name", "why"), [("absent/r.txt", "absent"), ("r.pdf", "named as a PDF")])
def test_a_report_that_cannot_be_written_is_refused_first(run, tmp_path, name, why):
    status, out, said = run("doctor", "--report", tmp_path / name)
    assert (status, out, why in said, "Looking at" in said) == (2, "", True, False)


@pytest.mark.slow
def test_the_stand_ins_have_the_default_pairs_shapes():
    names = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("1.7B", "135M"))
    for model, name in zip(stand_ins.pair("cpu"), names, strict=True):
        real = Source(name, quiet, glance=True).config  # which leaves a download as it is
        for size in ("hidden_size", "intermediate_size", "num_key_value_heads", "vocab_size"):
            assert getattr(model.config, size) == getattr(real, size)
