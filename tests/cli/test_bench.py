import errno
import html
import itertools
import json
import re
import sys
from datetime import datetime, timezone

import pytest
import transformers

from specdec import SpecdecError
from specdec.tools.bench.peers import Peer
from tests.support import decoder

MARKUP = "[red]</script><b>$x"


@pytest.fixture
def bench(models, tmp_path, monkeypatch):
    monkeypatch.setattr("specdec.backends.machine.bandwidth", lambda device: 1e10)  # it is slow
    monkeypatch.setattr("gc.collect", lambda: 0)  # so is this, before every weighing
    rows = [(MARKUP, "Hello"), ("story", "Once upon a time"), (MARKUP, "a b a b a")]
    prompts = tmp_path / "prompts.jsonl"
    prompts.write_text("\n".join(json.dumps({"task": t, "prompt": p}) for t, p in rows))
    return "bench", *models, "--prompts", prompts, "--max-new-tokens", 6


def test_bench_charges_a_batchs_rounds_once(run, models, prompts, monkeypatch):
    monkeypatch.setattr("specdec.backends.machine.bandwidth", lambda _: 1e9)
    monkeypatch.setattr("gc.collect", lambda: 0)
    monkeypatch.setattr("specdec.core.stopwatch.perf_counter", itertools.count().__next__)
    flags = "--batch-size", 2, "--gamma", 2, "--max-new-tokens", 5, "--json"
    result = json.loads(run("bench", "--prompts", prompts, *models, *flags)[1])
    plain, chain = result["overall"]["methods"].values()
    assert (result["batch_size"], chain["same_prompts"], chain["speedup_interval"]) == (2, 3, None)
    # Five rounds for two texts, five for the third; the clock ticks once a phase.
    assert (plain["new_tokens"], plain["decode_seconds"]) == (15, pytest.approx(10 * 3))
    assert plain["token_seconds_median"] == 3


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
    module = transformers.AutoModelForCausalLM.from_pretrained(folders[0])
    weights = 4 * sum(matrix.numel() for matrix in module.parameters() if matrix.ndim == 2)
    for name, models in {"baseline": 1, "lookup 2": 1, "hf plain": 1, "hf assisted": 2}.items():
        assert overall[name]["peak_bytes"] > models * weights
    for method in result["methods"][5:]:
        assert min(method["trials"], key=lambda trial: trial["seconds"])["chosen"]


def test_a_result_says_when_it_ran_and_on_which_prompts(run, bench, tmp_path):
    def result(name, text, *flags):
        (tmp_path / name).write_text(text)
        flags = "--prompts", tmp_path / name, "--gamma", 2, "--peers", "none", *flags
        return json.loads(run(*bench, *flags, "--json")[1])

    before = datetime.now(timezone.utc).replace(microsecond=0)
    lines = result("a.jsonl", '{"task": "t", "prompt": "Hi"}')
    table = result("b.csv", "task,prompt\nt,Hi\nt,Hello", "--per-task", 1)
    other = result("a.jsonl", '{"task": "t", "prompt": "Hello"}')
    assert before <= datetime.fromisoformat(lines["started"]) <= datetime.now(timezone.utc)
    assert table["prompt_set"] == lines["prompt_set"] | {"file": "b.csv", "count": 1}
    assert other["prompt_set"]["sha256"] != lines["prompt_set"]["sha256"]
    assert [row["prompt"] for row in other["prompts"]] == ["Hello"]


def test_bench_shows_names_as_text_in_its_table_and_report(run, bench, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    flags = "--gamma", 3, "--peers", "none", "--memory-by-task", "--html", tmp_path / "r.html"
    status, out, err = run(*bench, *flags)
    assert err.endswith(f"Wrote {tmp_path / 'r.html'}\n")
    assert re.search(r"^Started 2\S+, on 3 prompts of prompts.jsonl", out, re.MULTILINE)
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


def test_an_interrupted_batch_keeps_its_finished_prompts(run, bench, monkeypatch):
    calls = itertools.count()

    def interrupted(_device):
        if next(calls):
            raise KeyboardInterrupt
        return 1e9

    monkeypatch.setattr("specdec.backends.machine.bandwidth", interrupted)
    status, out, _ = run(*bench, "--batch-size", 2, "--gamma", 2, "--json")
    assert (status, sorted(row["index"] for row in json.loads(out)["prompts"])) == (130, [0, 1])


def test_a_machine_that_cannot_be_described_costs_no_run(run, bench, monkeypatch):
    def fail():
        raise SpecdecError("The driver is too old.")

    monkeypatch.setattr("specdec.backends.machine.summary", fail)
    assert run(*bench) == (2, "", "specdec: The driver is too old.\n")


def test_the_report_is_written_though_the_output_cannot_be(run, bench, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("rich.table.Table.add_row", full)
    status, _, err = run(*bench, "--gamma", 2, "--peers", "none", "--html", tmp_path / "r.html")
    assert (status, "Could not write the output: No space left on device." in err) == (2, True)
    assert "chain 2" in (tmp_path / "r.html").read_text(encoding="utf-8")
