"""The commands with a head as the draft."""

import json
import shlex

import pytest
import transformers

from specdec.events import quiet
from specdec.loading.pairs import Pair
from specdec.methods import Method
from specdec.settings import Settings
from specdec.tools.advisor import answers
from specdec.tools.advisor.prices import Prices
from specdec.tools.advisor.replay import Replayer
from specdec.tools.advisor.states import States
from specdec.tools.advisor.timing import Allowance
from specdec.tools.prompt_files import Task
from tests.tiny_heads import write_head


@pytest.fixture(scope="module")
def head(folders, tmp_path_factory):
    config = transformers.AutoConfig.from_pretrained(folders[0])
    return str(write_head(tmp_path_factory.mktemp("head"), "deepspec-dspark", config))


@pytest.fixture
def models(folders, head, monkeypatch):
    monkeypatch.setattr("specdec.backends.machine.bandwidth", lambda device: 1e10)  # It is slow.
    monkeypatch.setattr("gc.collect", lambda: 0)
    return "--target", folders[0], "--draft", head, "--device", "cpu", "--max-new-tokens", 8


def test_bench_runs_a_head_and_leaves_out_the_assisted_peer(run, models, prompts):
    status, out, _ = run("bench", *models, "--prompts", prompts, "--peers", "assisted", "--json")
    methods = json.loads(out)["overall"]["methods"]
    assert (status, "The draft is a head" in out) == (0, True)
    assert all(methods[name]["same_text"] for name in ("auto", "chain 3", "tree", "lookup"))
    assert methods["chain 3"]["drafted"] > 0


def test_the_doctor_sizes_and_races_a_head(run, models):
    status, out, _ = run("doctor", *models, "--json")
    found = json.loads(out)
    assert (status, found["pairs"][0]["models"][1]["architecture"]) == (0, "dspark")
    assert [race["same_text"] for race in found["races"]] == [True, True]


def test_replays_draft_what_a_real_run_does_and_keep_no_states_of_the_prompt(
    folders, head, monkeypatch
):
    pair = Pair(target=folders[0], draft=head, device="cpu").load(quiet)
    settings = Settings(max_new_tokens=90, temperature=5, seed=1)
    questions = answers.pose(pair, [Task("one", "Why is the sky blue? " * 50)], settings)
    chain = Method.of("chain", 3)
    (answer,) = answers.write(pair, questions, chain, Allowance(1e9), quiet)
    held, reach = [], States.reach

    def watched(states, end):
        reach(states, end)
        held.append(len(states._states))

    monkeypatch.setattr(States, "reach", watched)
    replayer = Replayer(pair, answer, Prices(1, [1] * 4, 0), quiet)
    for _ in range(2):
        steps = replayer.replay(chain, Allowance(1e9))
        assert [step.head for step in steps] == [step.head for step in answer.run.steps]
        assert len(steps) < 90
    assert max(held) < len(answer.question.prompt) / 2


def test_the_advisor_rates_each_depth_of_a_head(run, models, head, prompts, monkeypatch):
    # The head is made to come first, since a random one is of no use.
    monkeypatch.setattr(Prices, "pace", lambda _, steps, tokens: 0.5 if steps[0].head else 1.0)
    status, out, _ = run("advise", *models, "--prompts", prompts, "--seconds", 3600, "--json")
    advice = json.loads(out)
    row = advice["ranking"][0]
    (chains,) = (curve for curve in row["curves"] if curve["method"] == "chain")
    assert (status, row["draft"]) == (0, head)
    assert [point["gamma"] for point in chains["predicted"]] == [2, 4, 5]
    command = shlex.split(advice["serving"]["vllm"].replace("\\\n", ""), comments=True)
    config = json.loads(command[command.index("--speculative-config") + 1])
    assert (config["method"], config["model"]) == ("dspark", head)
    assert "it is a head" in advice["serving"]["transformers"]
    assert head not in advice["serving"]["transformers"]
