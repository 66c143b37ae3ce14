import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import transformers

from specdec.tools.bench.llama_cpp.options import LlamaOptions
from tests.llama_servers import program, write_gguf

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")

PLAIN_ALONE = "--llama-drafted", "none", "--llama-ngram", "none"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = Path(__file__).with_name("stand_in_llama_server.py")
    command = shlex.join([sys.executable, "-IS", str(script), str(tmp_path / "asked")])
    Path("server").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    Path("server").chmod(0o755)
    for name in ("big-Q4_0.gguf", "big.Q4_K_M.gguf", "small.gguf"):
        Path(name).write_bytes(b"GGUF")


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr("specdec.backends.machine.bandwidth", lambda device: 1e10)
    monkeypatch.setattr("gc.collect", lambda: 0)


@pytest.fixture
def bench(run, models, prompts, files, quick):
    flags = "--prompts", prompts, "--max-new-tokens", 6, "--gamma", 2, "--peers", "llama.cpp"
    served = "--llama-server", "./server", "--gguf", "big-Q4_0.gguf"
    yield lambda *more: run("bench", *models, *flags, *served, *more)
    assert not [one for one in asked() if psutil.pid_exists(one["pid"])]


def asked():
    notes = Path("asked")
    return [json.loads(line) for line in notes.read_text().splitlines()] if notes.exists() else []


def test_llama_cpp_is_tuned_and_timed_on_our_ids(bench, folders, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_THREADS", "99")
    drafted = [f"--llama-drafted=--spec-type draft-simple --pace {pace}" for pace in (5, 4)]
    ngram = "--llama-ngram", "--spec-type ngram-simple --pace 9"
    status, out, _ = bench("--draft-gguf", "small.gguf", *drafted, *ngram, "--json")
    result = json.loads(out)
    names = [f"llama.cpp Q4_0 {way}" for way in ("plain", "drafted", "n-gram")]
    plain, draft, lookup = (result["overall"]["methods"][name] for name in names)
    # Six tokens take five passes after the prompt's.
    assert [own["tokens_per_second"] for own in (plain, draft, lookup)] == pytest.approx(
        [1000 / 8, 1000 / 4, 1000 / 9]
    )
    assert draft["prefill_tokens_per_second"] == pytest.approx(1000 / 20)
    assert (draft["acceptance_rate"], draft["tokens_per_pass"], draft["alpha"]) == (0.75, 2, None)
    assert (status, plain["tokens_per_pass"], plain["token_seconds_p95"]) == (0, 1, None)
    entries = result["methods"][2:]
    chosen = [[trial["chosen"] for trial in entry["trials"]] for entry in entries]
    assert chosen == [[False, True, False], [False, True], []]
    assert entries[1]["llama_cpp"]["flags"] == "--flash-attn off --spec-type draft-simple --pace 4"

    best, level, reading = result["overall"]["llama_cpp"]
    assert [(row["method"], row["against"]) for row in (best, level, reading)] == [
        ("chain 2", names[1]),
        ("baseline", names[0]),
        ("baseline", names[0]),
    ]
    assert level["speedup"] == pytest.approx(1 / plain["speedup"])
    ours = sum(row["methods"]["baseline"]["first_token_seconds"] for row in result["prompts"])
    theirs = sum(0.02 * row["prompt_tokens"] for row in result["prompts"])
    assert reading["speedup"] == pytest.approx(theirs / ours)

    tokenizer = transformers.AutoTokenizer.from_pretrained(folders[0])
    timed = [one for one in asked() if one["n_predict"] == 6][-9:]
    expected = [tokenizer.encode(row["prompt"]) for row in result["prompts"] for _ in names]
    assert [one["prompt"] for one in timed] == expected
    assert [one.get("--pace") for one in timed[::3]] == [None, None, "4"]  # The order rotates.
    threads = str(result["machine"]["threads"])
    assert {(o["--host"], o["--threads"], o["cache_prompt"], *o["env"]) for o in timed} == {
        ("127.0.0.1", threads, False)
    }


def test_a_server_that_dies_costs_only_its_prompt(bench, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    flags = "--gguf", "big.Q4_K_M.gguf", "--llama-plain", "--fault dies", *PLAIN_ALONE
    status, out, _ = bench(*flags, "--temperature", 0.7, "--top-k", 5, "--seed", 3)
    assert "Q4_K_M plain: Prompt 1 failed. llama-server ended with status 137. It said: " in out
    assert re.findall(r"^reading +(\S+) plain +\d", out, re.MULTILINE) == ["Q4_0", "Q4_K_M"]
    assert (status, "hf is transformers" in out) == (0, False)
    sampling = {"temperature": 0.7, "top_k": 5, "top_p": 1, "min_p": 0, "seed": 3}
    assert {name: asked()[-1][name] for name in sampling} == sampling


def test_one_token_is_enough_to_compare_the_reading(bench):
    flags = "--max-new-tokens", 1, "--method", "baseline", "--llama-plain", "", *PLAIN_ALONE
    best, _, reading = json.loads(bench(*flags, "--json")[1])["overall"]["llama_cpp"]
    assert (best["speedup"], reading["speedup"] > 0) == (None, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--llama-server", "gone"], "There is no program gone"),
        (["--gguf", "gone.gguf"], "Could not read gone.gguf: No such file"),
        (["--draft-gguf", "server"], "server is not a GGUF file"),
        (["--llama-drafted", "-x"], "--llama-drafted needs a draft"),
        (["--llama-ngram", "'"], "No closing quotation"),
        (["--batch-size", 2], "a prompt at a time"),
        (["--llama-plain", "--fault unloadable"], "status 1. It said: error loading model: bad"),
        (["--llama-plain", "--fault refuses"], "Prompt contains invalid tokens"),
        (["--llama-plain", "--fault empty"], "lacks its tokens or its timings"),
        (["--llama-plain", "--fault caches"], "read 1 of 2 prompt tokens"),
        (["--llama-plain", "", "--llama-ngram", "--pace 1"], "llama-server is not speculating"),
    ],
)
def test_what_cannot_run_is_refused_with_its_cause(bench, flags, message):
    status, out, err = bench(*flags)
    assert (status, out, message in " ".join(err.split())) == (2, "", True)


def test_the_peer_and_its_files_go_together(run, files):
    assert "Give one with --gguf" in run("bench", "--peers", "llama.cpp")[2]
    served = "--llama-server", "./server", "--gguf", "small.gguf"
    assert "Add llama.cpp to --peers" in run("bench", "--peers", "plain", *served)[2]


def test_files_of_one_precision_keep_their_names(files):
    Path("other-Q4_0.gguf").write_bytes(b"GGUF")
    names = ["big-Q4_0.gguf", "other-Q4_0.gguf"]
    assert list(LlamaOptions.parse("./server", [*map(Path, names)], None).targets) == names


def test_the_server_ends_when_the_benchmark_is_killed(files, request):
    code = (
        "from specdec.tools.bench.llama_cpp.server import serving\n"
        "with serving(['./server']): print(flush=True); input()"
    )
    env = os.environ | {"PYTHONPATH": str(request.config.rootpath)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], env=env, **pipes) as benchmark:
        benchmark.stdout.readline()
        _keeper, server = psutil.Process(benchmark.pid).children(recursive=True)
        benchmark.kill()
    assert psutil.wait_procs([server], timeout=60)[1] == []


def test_a_real_server_is_timed_on_a_tiny_model(run, models, prompts, tmp_path, quick, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "nonsense://")  # A client that read this could not start.
    gguf = write_gguf(tmp_path / "tiny-F32.gguf")
    theirs = "--llama-server", program(), "--gguf", gguf, "--draft-gguf", gguf, "--llama-plain", ""
    theirs += "--llama-drafted=--spec-type draft-simple --spec-draft-p-min 0", "--llama-ngram=none"
    flags = "--prompts", prompts, "--per-task", 1, "--max-new-tokens", 12, "--gamma", 2, "--json"
    status, out, _ = run("bench", *models, *flags, "--peers", "llama.cpp", *theirs)
    plain, drafted = list(json.loads(out)["prompts"][0]["methods"].values())[2:]
    assert (status, len(plain["token_ids"]), drafted["token_ids"]) == (0, 12, plain["token_ids"])
    assert plain["drafted"] == 0 < drafted["accepted"]


@pytest.mark.slow
@pytest.mark.skipif(
    not {"SPECDEC_TEST_LLAMA_SERVER", "SPECDEC_TEST_GGUF"} <= os.environ.keys(),
    reason="docs/llama-cpp.md says how to name a real server and SmolLM2-135M-Instruct in BF16",
)
def test_a_real_server_writes_our_text_in_each_way(run, tmp_path, quick):
    (tmp_path / "p.txt").write_text("Repeat this three times: the cat sat on the mat.")
    server, gguf = os.environ["SPECDEC_TEST_LLAMA_SERVER"], os.environ["SPECDEC_TEST_GGUF"]
    ours = "--target", "HuggingFaceTB/SmolLM2-135M-Instruct", "--method", "lookup", "--gamma", 2
    theirs = "--peers", "llama.cpp", "--llama-server", server, "--gguf", gguf, "--draft-gguf", gguf
    flags = "--prompts", tmp_path / "p.txt", "--max-new-tokens", 12, "--device", "cpu", "--json"
    status, out, _ = run("bench", *ours, *theirs, *flags)
    result = json.loads(out)
    plain, drafted, ngram = list(result["overall"]["methods"].values())[2:]
    assert (status, {own["same_text"] for own in (plain, drafted, ngram)}) == (0, {True})
    assert (plain["drafted"], drafted["accepted"] > 0, ngram["accepted"] > 0) == (0, True, True)
    assert not [t for entry in result["methods"] for t in entry["trials"] if t["problem"]]
