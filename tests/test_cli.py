import html
import itertools
import json
import re
import socket
import sys

import pytest
import transformers

from specdec.analysis.benchmark.peers import Peer
from specdec.cli import main, terminal
from specdec.events import Node, Seconds, Step
from specdec.lane import Lane
from specdec.runners.fused import FusedRunner
from tests.support import DISTILGPT2, decoder

MARKUP = "[red]</script><b>$x"


@pytest.fixture
def run(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def models(folders):
    return "--target", folders[0], "--draft", folders[1], "--device", "cpu"


def test_json_is_the_librarys_result(run, models, folders):
    flags = "--temperature", 0.7, "--top-k", 20, "--seed", 0, "--max-new-tokens", 12, "--gamma", 3
    status, out, err = run("generate", "Hello", *models, *flags, "--json")
    expected = decoder(*folders).generate(
        "Hello", temperature=0.7, top_k=20, seed=0, max_new_tokens=12
    )
    result = json.loads(out)
    assert result.pop("stats")["drafted"] > 0
    assert result == {
        "text": expected.text,
        "token_ids": expected.token_ids,
        "finish_reason": "length",
        "seed": 0,
    }
    assert (status, "fused runner" in err) == (0, True)


@pytest.fixture
def prompts(tmp_path):
    path = tmp_path / "prompts.txt"
    path.write_text("Hello\nWhy is the sky blue?\nOne, two\n")
    return path


def test_a_file_of_prompts_gives_a_line_for_each_solo_run(run, models, folders, prompts):
    flags = "--temperature", 0.7, "--seed", 3, "--max-new-tokens", 6, "--batch-size", 2
    status, out, _ = run("generate", "--prompts", prompts, *models, *flags)
    rows, solo = [json.loads(line) for line in out.splitlines()], decoder(*folders)
    assert (status, sorted(row["index"] for row in rows)) == (0, [0, 1, 2])
    for row in rows:
        prompt, seed = prompts.read_text().splitlines()[row["index"]], 3 + row["index"]
        expected = solo.generate(prompt, temperature=0.7, seed=seed, max_new_tokens=6)
        assert (row["prompt"], row["seed"], row["text"]) == (prompt, seed, expected.text)


@pytest.mark.parametrize("as_json", [(), ("--json",)])
def test_an_interrupted_batch_keeps_its_finished_rows(run, models, prompts, monkeypatch, as_json):
    admitted, admit = itertools.count(1), Lane.admit

    def interrupted(*arguments):
        if next(admitted) == 3:
            raise KeyboardInterrupt
        admit(*arguments)

    monkeypatch.setattr(Lane, "admit", interrupted)
    flags = "--method", "baseline", "--max-new-tokens", 3, "--batch-size", 2
    status, out, _ = run("generate", "--prompts", prompts, *models, *flags, *as_json)
    rows = json.loads(out) if as_json else map(json.loads, out.splitlines())
    assert (status, [row["index"] for row in rows]) == (130, [0, 1])


def test_bench_charges_a_batchs_rounds_once(run, models, prompts, monkeypatch):
    monkeypatch.setattr("specdec.analysis.machine.bandwidth", lambda _: 1e9)
    monkeypatch.setattr("specdec.core.stopwatch.perf_counter", itertools.count().__next__)
    flags = "--batch-size", 2, "--gamma", 2, "--max-new-tokens", 5, "--json"
    result = json.loads(run("bench", "--prompts", prompts, *models, *flags)[1])
    plain, chain = result["overall"]["methods"].values()
    assert (result["batch_size"], chain["same_prompts"], chain["speedup_interval"]) == (2, 3, None)
    # Five rounds for two texts, five for the third; the clock ticks once a phase.
    assert (plain["new_tokens"], plain["decode_seconds"]) == (15, pytest.approx(10 * 3))
    assert plain["token_seconds_median"] == 3


def test_a_terminal_gets_colour_and_a_pipe_gets_the_clean_text(run, models, folders, monkeypatch):
    expected = decoder(*folders).generate("Hello", max_new_tokens=40).text
    arguments = "generate", "Hello", *models, "--gamma", 4, "--max-new-tokens", 40
    piped = run(*arguments)[1]
    assert piped.startswith(f"{expected}\n\n40 tokens in ")
    assert "tokens/s" in piped

    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    text = run(*arguments)[1].rsplit("accepted\x1b", 1)[0]
    assert "\x1b[32m" in text  # green
    assert "\x1b[9;31m" in text  # red, struck through


def test_a_models_text_cannot_steer_the_terminal(capsys):
    node = Node(0, "\x1b[2J[bold]:smile:\tend", -1, "plain", "target")
    list(terminal.stream([Step(node.text, [0], (node,), Seconds(0, 0, 0, 0), 0, 0)]))
    assert capsys.readouterr().out == "\\x1b[2J[bold]:smile:\tend\n"


def test_a_tree_is_shown_as_its_kept_path_and_the_likeliest_miss(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    nodes = (
        Node(0, "side", -1, "discarded", "model"),
        Node(0, "A", -1, "accepted", "model"),
        Node(0, "twig", 0, "discarded", "model"),
        Node(0, "B", 1, "accepted", "lookup"),
        Node(0, "x", 3, "rejected", "model"),
        Node(0, "second", 3, "discarded", "model"),
        Node(0, "y", 4, "discarded", "model"),
        Node(0, "C", 3, "corrected", "target"),
    )
    list(terminal.stream([Step("ABC", [0] * 3, nodes, Seconds(0, 0, 0, 0), 0, 0)]))
    shown = re.findall(r"\x1b\[([\d;]+)m(\w+)", capsys.readouterr().out)
    assert [text for _, text in shown] == list("ABxyC")
    assert shown[0][0] != shown[1][0]


def test_a_pair_comes_from_another_file_and_flags_change_it(run, folders, tmp_path):
    config = tmp_path / "pairs.yaml"
    config.write_text(f"pairs:\n  mine:\n    target: {folders[0]}\n    draft: {folders[1]}\n")
    flags = "--pair", "mine", "--runner", "reference", "--max-new-tokens", 3, "--no-chat"
    status, _, err = run("generate", "Hi", "--config", config, *flags, "--eos-token-id", "none")
    assert (status, err.count("reference runner (as asked)")) == (0, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["generate", " "], "prompt is empty"),
        (["generate", "Hi", "--gamma", "0"], "gamma cannot be '0'"),
        (["generate", "Hi", "--temperature", "nan"], "temperature cannot be"),
        (["generate", "Hi", "--pair", "nope"], "no pair called nope. Use qwen3-8b"),
        (["generate", "Hi", "--pair", "gpt2", "--target", "x"], "not both"),
        (["generate", "Hi", "--config", "absent.yaml"], "Could not read absent.yaml"),
        (["generate", "Hi", "--target", "./no/such/folder"], "neither a folder nor a model"),
        (["bench", "--prompts", "absent.txt"], "Could not read absent.txt"),
        (["bench", "--html", "absent/report.html"], "Could not write absent/report.html"),
        (["bench", "--gamma", "3,99"], "gamma cannot be '99'"),
        (["bench", "--peers", "plain,none"], "peers cannot hold 'none'"),
        (["bench", "--target", "x", "--peers", "assisted"], "needs a draft model"),
    ],
)
def test_a_refusal_is_a_message_and_status_2(run, arguments, cause):
    status, out, err = run(*arguments)
    assert (status, out) == (2, "")
    assert cause in err


def test_a_port_in_use_is_named(run, models):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        status, _, err = run("app", *models, "--port", port)
    assert status == 2
    assert f"Cannot serve on 127.0.0.1:{port}" in err


@pytest.fixture
def bench(models, tmp_path, monkeypatch):
    monkeypatch.setattr("specdec.analysis.machine.bandwidth", lambda device: 1e10)  # it is slow
    rows = [(MARKUP, "Hello"), ("story", "Once upon a time"), (MARKUP, "a b a b a")]
    prompts = tmp_path / "prompts.jsonl"
    prompts.write_text("\n".join(json.dumps({"task": t, "prompt": p}) for t, p in rows))
    return "bench", *models, "--prompts", prompts, "--max-new-tokens", 6


def test_bench_adds_up_its_prompts(run, bench, folders):
    flags = "--method", "chain", "--method", "lookup", "--gamma", "2,3"
    status, out, err = run(*bench, *flags, "--json")
    result = json.loads(out)
    overall, rows = result["overall"]["methods"], [row["methods"] for row in result["prompts"]]
    ours = ["baseline", "chain 2", "chain 3", "lookup 2", "lookup 3"]
    assert list(overall) == [*ours, "hf plain", "hf assisted", "hf lookup"]
    assert (status, "Timing prompt 3 of 3" in err) == (0, True)

    expected = decoder(*folders).generate("Hello", max_new_tokens=6).token_ids
    assert [own["token_ids"] for own in rows[0].values()] == [expected] * 8
    assert {(own["same_text"], own["new_tokens"]) for own in overall.values()} == {(True, 18)}
    plain, drafted = (sum(row[name]["decode_seconds"] for row in rows) for name in ours[:2])
    assert overall["chain 2"]["speedup"] == pytest.approx(plain / drafted)
    assert result["tasks"][MARKUP]["methods"]["baseline"]["target_passes"] == 12
    assert result["tasks"]["story"]["methods"]["chain 2"]["speedup_interval"] is None
    tables = 2 * 50257 * 48 * 4  # nearly all of a model's bytes
    for name, models in {"baseline": 1, "lookup 2": 1, "hf plain": 1, "hf assisted": 2}.items():
        assert overall[name]["peak_bytes"] > models * tables
    for method in result["methods"][5:]:
        assert min(method["trials"], key=lambda trial: trial["seconds"])["chosen"]


def test_bench_shows_names_as_text_in_its_table_and_report(run, bench, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    flags = "--gamma", 3, "--peers", "none", "--memory-by-task", "--html", tmp_path / "r.html"
    status, out, _ = run(*bench, *flags)
    assert out.count("peak\n") == 3  # two tasks, and overall
    assert (status, f"{MARKUP}: 2 prompts" in out, "hf " in out) == (0, True, False)
    assert re.search(r"^chain 3 .*× \(.*× \(.* 3/3$", out, re.MULTILINE)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert (MARKUP in page, html.escape(MARKUP) in page) == (False, True)
    assert not re.search(r"<script[^>]* src=", page[: page.index('id="result"')])


def test_bench_outlives_a_failing_peer_and_an_interruption(run, bench, monkeypatch):
    real = Peer.run

    def unreliable(peer, request, *more):
        if peer.kind == "lookup" or len(request.prompt) == 1:
            raise RuntimeError("broken")
        if len(request.prompt) == 5 and request.settings.seed == 7 and next(longest_runs):
            raise KeyboardInterrupt
        return real(peer, request, *more)

    longest_runs = itertools.count()  # the first measures memory
    monkeypatch.setattr(Peer, "run", unreliable)
    monkeypatch.setitem(sys.modules, "plotly", None)
    flags = "--gamma", 2, "--peers", "plain,lookup", "--temperature", 1, "--seed", 7, "--json"
    status, out, _ = run(*bench, *flags)
    result = json.loads(out)
    assert (status, result["cut_short"]) == (130, "Interrupted.")
    assert {n: (f["prompts"], f["same_text"]) for n, f in result["overall"]["methods"].items()} == {
        "baseline": (2, True),
        "chain 2": (2, True),
        "hf plain": (1, None),
    }
    assert [method["problems"] for method in result["methods"][2:]] == [
        ["Prompt 1 failed. RuntimeError: broken"],
        ["Not run. RuntimeError: broken"],
    ]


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


def test_after_the_doctor_a_pair_needs_no_network(run, monkeypatch):
    flags = "--target", DISTILGPT2, "--device", "cpu", "--max-new-tokens", 4
    status, out, _ = run("doctor", *flags)
    assert (status, out.count("Same text."), "Ready." in out) == (0, 2, True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert run("generate", "Hi", *flags)[0] == 0


def test_the_doctor_fails_a_pair_whose_lanes_part(run, models, monkeypatch):
    monkeypatch.setattr(FusedRunner, "fork", lambda runner: runner._model.runner(1, 999))
    status, out, _ = run("doctor", *models, "--gamma", 2)
    assert (status, "That should not happen" in out, "Ready." in out) == (1, True, False)
