"""The advisor on an imagined machine, whose clock moves only by what its passes cost."""

import copy
import json
import shlex
import shutil
import weakref

import numpy as np
import pytest
import transformers
from tokenizers import Tokenizer, pre_tokenizers
from tokenizers.models import WordLevel

from specdec.backends.cpu.runner import FusedModel, FusedRunner
from specdec.cli import main
from specdec.engine.request import Request
from specdec.engine.session import Session
from specdec.errors import SpecdecError
from specdec.events import Result, quiet
from specdec.loading.loaded_pair import LoadedPair
from specdec.loading.pairs import Catalogue, Pair
from specdec.settings import Settings
from specdec.theory import speedup
from specdec.tools.advisor import advise, suggestions
from specdec.tools.advisor.prices import Prices, chain_pace
from specdec.tools.prompt_files import Task
from tests.support import always_wrong, blurred, tiny

CLIFF = np.interp(range(200), [1, 6, 7, 199], [0.1, 0.11, 0.17, 4.0])  # seconds, by rows
TASKS = [Task("one", "w1 w2 w3 w4"), Task("two", "w9 w8"), Task("one", "w50 w60 w7")]
SETTINGS = Settings(max_new_tokens=48)


def words(size):
    backend = Tokenizer(WordLevel({f"w{i}": i for i in range(size)}, unk_token="w0"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend)


@pytest.fixture(scope="module")
def saved(tmp_path_factory, target, draft):
    root = tmp_path_factory.mktemp("advised")
    made = {
        "target": target,
        "good": draft,
        "poor": blurred(target, 0.05),
        "wrong": always_wrong(target),
        "small": tiny(num_hidden_layers=1),
        "foreign": tiny("gpt2", vocab_size=120, n_layer=1),
    }
    for name, model in made.items():
        model.save_pretrained(root / name)
        words(model.config.vocab_size).save_pretrained(root / name)
    return {name: str(root / name) for name in made}


class Machine:
    def __init__(self, monkeypatch, saved):
        self.now, self.step, self.passes = 0.0, 0.006, CLIFF
        self.models = Pair(target=saved["target"], device="cpu", draft_quantize=None)
        self.loaded = self.models.load(quiet)
        read = FusedRunner._pass

        def timed(runner, trees, logits):
            rows = sum(len(t) - runner._slots[row].tentative for row, t in trees.items())
            is_target = runner._model is self.loaded.target
            self.now += float(self.passes[rows]) if is_target else self.step
            return read(runner, trees, logits)

        monkeypatch.setattr(FusedRunner, "_pass", timed)
        monkeypatch.setattr(FusedModel, "pass_sizes", (1, 6, 7, 17))
        for module in ("core.stopwatch", "engine.session", "tools.advisor.timing"):
            monkeypatch.setattr(f"specdec.{module}.perf_counter", lambda: self.now)

    def advise(self, *drafts, tasks=TASKS, settings=SETTINGS, report=quiet, **more):
        return advise(self.models, drafts, tasks, settings, report, self.loaded, **more)

    def really(self, draft, settings, tasks=TASKS, **changes):
        """The speed-up of whole real runs."""
        pair = self.loaded
        if draft != "lookup":
            pair = pair.with_draft(draft, self.models, quiet)
        requests = [Request(pair, t.prompt, settings.model_copy(update=changes)) for t in tasks]
        runs = [Result.of(Session([request]).steps()).stats for request in requests]
        tokens = sum(run.new_tokens for run in runs)
        return tokens * self.passes[1] / sum(run.decode_seconds for run in runs)


@pytest.fixture
def machine(monkeypatch, saved):
    return Machine(monkeypatch, saved)


def points(row, method, kind="predicted"):
    (curve,) = (curve for curve in row["curves"] if curve["method"] == method)
    return {point["gamma"]: point["speedup"] for point in curve[kind]}


@pytest.mark.parametrize("sampling", [{}, {"temperature": 0.8, "top_k": 20, "seed": 3}])
def test_predictions_match_real_runs(machine, saved, sampling):
    settings = SETTINGS.model_copy(update=sampling)
    advice = machine.advise(saved["poor"], saved["good"], settings=settings)
    good, poor, lookup = advice["ranking"]
    assert [row["draft"] for row in advice["ranking"]] == [saved["good"], saved["poor"], "lookup"]
    for row, method, gammas, tolerance in [
        (good, "chain", (1, 5, 6, 12), 0.1),
        (good, "auto", ("auto",), 0.03),  # replayed
        (poor, "auto", ("auto",), 0.03),  # which wrote the answers
        (lookup, "lookup", (2, 8), 0.01),
    ]:
        for gamma in gammas:
            real = machine.really(row["draft"], settings, method=method, gamma=gamma)
            assert points(row, method)[gamma] == pytest.approx(real, rel=tolerance)
    best = advice["best"]
    assert best == {key: good[key] for key in ("draft", "method", "gamma", "predicted_speedup")}
    assert advice["pays"]
    assert advice["best_fixed"]["gamma"] <= 5  # the last that fits under the cliff
    assert advice["best_fixed"]["gamma"] in points(good, "chain", "measured")
    assert good["step_cost"] == pytest.approx(machine.step / CLIFF[1], rel=0.01)
    two = dict(advice["tasks"]["two"])
    predicted, draft = two.pop("predicted_speedup"), two.pop("draft")
    assert predicted == pytest.approx(machine.really(draft, settings, TASKS[1:2], **two), rel=0.1)
    assert json.loads(json.dumps(advice)) == advice


@pytest.mark.parametrize(("alpha", "gamma"), [(0.0, 3), (0.6, 1), (0.8, 7), (1.0, 4)])
def test_independent_hits_give_the_papers_formula(alpha, gamma):
    pace = chain_pace([alpha] * 4000, 4000, gamma, 0.1, Prices(1.0, [1.0] * 17, 0.0))
    assert 1 / pace == pytest.approx(speedup(alpha, gamma, 0.1), rel=0.005)


@pytest.mark.parametrize(
    ("name", "step", "passes", "reason"),
    [
        ("wrong", 0.006, np.arange(200) * 0.02 + 0.08, "keeps only 0% of its guesses"),
        ("good", 0.1, np.arange(200) * 0.02 + 0.08, "each guess costs 1.00 of a plain pass"),
        ("good", 0.006, np.arange(200) * 0.1, "makes a pass 100% dearer"),
    ],
)
def test_it_says_why_speculation_will_not_pay(machine, saved, name, step, passes, reason):
    machine.step, machine.passes = step, passes
    advice = machine.advise(saved[name], settings=Settings(max_new_tokens=12))
    assert not advice["pays"]
    assert list(advice["best"].values()) == [None, "baseline", "auto", 1.0]
    assert "will not pay" in advice["verdict"]
    assert reason in advice["verdict"]
    assert all(text.startswith("# No fixed gamma paid") for text in advice["serving"].values())


def test_a_useless_draft_gets_no_credit_for_lookups_gain(machine, saved):
    looping = Settings(max_new_tokens=40, repetition_penalty=0.01)
    advice = machine.advise(saved["wrong"], settings=looping)
    assert points(advice["ranking"][1], "auto")["auto"] > 1.5
    assert (advice["best"]["draft"], advice["ranking"][1]["method"]) == ("lookup", "chain")


def test_drafts_fail_alone_and_are_held_one_at_a_time(machine, saved, monkeypatch, tmp_path):
    held, load = [], LoadedPair.with_draft

    def watched(*arguments):
        assert not any(model() for model in held)
        pair = load(*arguments)
        held.append(weakref.ref(pair.draft.model))
        return pair

    monkeypatch.setattr(LoadedPair, "with_draft", watched)
    drafts = str(tmp_path), saved["good"], saved["small"]
    ranking = machine.advise(*drafts, settings=Settings(max_new_tokens=8))["ranking"]
    assert len(held) == 2
    assert ranking[-1].keys() == ranking[0].keys()
    assert (ranking[-1]["predicted_speedup"], ranking[-1]["curves"]) == (None, [])
    assert "config.json" in ranking[-1]["problem"]
    memory = {row["draft"]: row["memory"] for row in ranking}
    weights = 4 * tiny(num_hidden_layers=1).num_parameters()
    assert memory[saved["small"]]["weight_bytes"] == pytest.approx(weights, rel=0.35)  # padding
    assert memory[saved["good"]]["cache_bytes"] == 2 * memory[saved["small"]]["cache_bytes"] > 0
    assert memory["lookup"] == {"weight_bytes": 0, "cache_bytes": 0, "cache_tokens": 12}


def test_time_is_bounded_and_tasks_take_turns(machine, saved):
    tasks = [Task(name, f"w{i} w5") for name in "abc" for i in range(100)]
    advice = machine.advise(
        saved["good"], tasks=tasks, settings=Settings(max_new_tokens=600), seconds=40
    )
    assert 25 < machine.now < 40 * 1.2  # with the timing of passes, which is not measuring
    assert list(advice["tasks"]) == ["a", "b", "c"]
    used = advice["used"]
    assert 6 <= used["prompts"] < used["of_prompts"] == 300
    assert f"{used['prompts']} of 300 prompts; time cut" in " ".join(advice["notes"])


def test_with_no_time_at_all_it_names_what_it_missed(machine, saved):
    advice = machine.advise(saved["good"], seconds=1e-6)
    assert list(advice["tasks"]) == ["one"]
    assert "There was no time for these tasks: two." in advice["notes"]


def test_the_ratio_test_is_advised_only_fixed_gammas(machine, saved):
    settings = Settings(max_new_tokens=16, temperature=1, verifier="rejection", seed=0)
    advice = machine.advise(saved["good"], settings=settings)
    curves = [curve for row in advice["ranking"] for curve in row["curves"]]
    assert [curve["method"] for curve in curves] == ["chain", "lookup"]
    assert "auto" not in [point["gamma"] for curve in curves for point in curve["predicted"]]


def test_a_prompt_that_is_too_long_is_refused_by_its_number(machine):
    with pytest.raises(SpecdecError, match=r"Prompt 4 \(long\): The prompt has 700 tokens"):
        machine.advise("lookup", tasks=[*TASKS, Task("long", "w1 " * 700)])


def test_a_draft_that_is_not_tried_is_never_passed_over_in_silence(machine, saved, tmp_path):
    with pytest.raises(SpecdecError, match=r"config\.json"):
        machine.advise(str(tmp_path))
    for other in ("lookup", saved["good"]):
        advice = machine.advise(str(tmp_path), other, settings=Settings(max_new_tokens=8))
        assert advice["verdict"].endswith(f"Not tried: {tmp_path}.")


def test_a_draft_that_cannot_read_the_prompts_is_not_blamed_for_its_guesses(machine, tmp_path):
    tiny("gpt2", n_positions=24).save_pretrained(tmp_path)
    tasks = [Task("long", " ".join(f"w{i}" for i in range(30)))]
    advice = machine.advise(str(tmp_path), tasks=tasks, settings=Settings(max_new_tokens=8))
    reason = "Drafting stopped: the draft model reads only 24 tokens."
    assert f"made no guess. {reason}" in advice["verdict"]
    assert f"{tmp_path}: {reason}" in " ".join(advice["notes"])


def test_a_report_cancels_a_replay(machine, saved):
    def report(activity, _done):
        if activity.startswith("Replaying"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        machine.advise(saved["good"], settings=Settings(max_new_tokens=4), report=report)


def test_a_target_alone_gets_suggestions_but_no_large_download(
    machine, saved, tmp_path, monkeypatch
):
    absent = shutil.copytree(
        saved["small"], tmp_path / "absent", ignore=shutil.ignore_patterns("*.safetensors")
    )
    monkeypatch.setattr(suggestions, "_MOST_DOWNLOADED", 1000)
    drafts = saved["foreign"], saved["small"], saved["poor"], str(absent)  # poor is no smaller
    pairs = {name: Pair(target="other", draft=name) for name in drafts}
    pairs["own"] = Pair(target=saved["target"], draft=saved["good"])
    advice = machine.advise(settings=Settings(max_new_tokens=8), catalogue=Catalogue(pairs, None))
    assert advice["suggested"] == [saved["good"], saved["small"], str(absent)]
    problems = {row["draft"]: row["problem"] for row in advice["ranking"]}
    assert "is a download of" in problems.pop(str(absent))
    assert problems == dict.fromkeys([saved["good"], saved["small"], "lookup"])


def test_no_config_is_fetched_for_the_listed_heads_of_other_targets(saved, monkeypatch):
    opened, shipped = [], Catalogue.read().pairs

    def unreachable(name, *_, **__):
        opened.append(name)
        raise SpecdecError("It is out of reach.")

    monkeypatch.setattr(suggestions, "open_draft", unreachable)
    own = Pair(target=saved["target"], draft="some/eagle3")
    found = suggestions.suggest(saved["target"], Catalogue(shipped | {"own": own}, None), quiet)
    heads = {pair.draft for pair in shipped.values() if "not yet run" in pair.label} - {"mtp"}
    assert len(heads) >= 5
    assert set(opened) == {"some/eagle3"} | {pair.draft for pair in shipped.values()} - heads
    assert found == {"some/eagle3": "It is out of reach."}


def test_vllm_gets_the_best_candidate_that_it_can_run(machine, saved, target, tmp_path):
    padded = copy.deepcopy(target)
    padded.resize_token_embeddings(128, mean_resizing=False)
    padded.save_pretrained(tmp_path)
    words(100).save_pretrained(tmp_path)
    advice = machine.advise(str(tmp_path), saved["good"], settings=Settings(max_new_tokens=16))
    assert advice["best_fixed"]["draft"] == str(tmp_path)
    assert repr(str(tmp_path)) in advice["serving"]["transformers"]
    command = advice["serving"]["vllm"]
    assert command.startswith("# A better draft was passed over")
    config = json.loads(shlex.split(command, comments=True)[-1])
    fixed = advice["ranking"][1]["best_fixed"]
    assert (config["model"], config["num_speculative_tokens"]) == (saved["good"], fixed["gamma"])
    assert f"--max-model-len {target.config.max_position_embeddings} " in command


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["advise", "--device", "cpu", "--draft-quantize", "none", *map(str, arguments)])
    return stopped.value.code, *capsys.readouterr()


@pytest.mark.usefixtures("machine")
def test_the_command_takes_several_drafts_and_shows_names_as_text(capsys, saved, tmp_path):
    odd = shutil.copytree(saved["small"], tmp_path / "[red]a,b")
    (prompts := tmp_path / "p.jsonl").write_text(json.dumps({"task": "\x1b[2J", "prompt": "w1"}))
    flags = "--target", saved["target"], "--prompts", prompts, "--max-new-tokens", 6
    drafts = "--draft", odd, "--draft", f"{saved['good']}, {tmp_path}"
    status, out, _ = command(capsys, *flags, *drafts, "--json")
    ranked = {row["draft"] for row in json.loads(out)["ranking"]}
    assert (status, ranked) == (0, {str(odd), saved["good"], str(tmp_path), "lookup"})
    status, out, _ = command(capsys, *flags, *drafts)
    assert (status, "\x1b" in out) == (0, False)
    for part in (str(odd), "\\x1b[2J", f"{tmp_path} was not tried", "vllm serve", "Speculation"):
        assert part in out


def test_the_command_tells_a_misspelt_draft_before_it_loads_the_target(capsys, saved, monkeypatch):
    def load(*_):
        raise SpecdecError("The target is being loaded.")

    monkeypatch.setattr(Pair, "load", load)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    flags = "--target", saved["target"], "--draft", f"{saved['good']}x"
    status, _, err = command(capsys, *flags)
    assert (status, "goodx" in err, "being loaded" in err) == (2, True, False)
    _, _, err = command(capsys, *flags, "--draft", "lookpu", "--draft", saved["good"])
    assert err.index("goodx is left out.") < err.index("The target is being loaded.")
    assert "Did you mean lookup?" in err


def test_the_typical_prompt_is_one_that_was_answered_and_fits_one_field(machine, monkeypatch):
    monkeypatch.setattr(machine.loaded.tokenizer, "chat_template", "{{ messages[-1].content }}")
    user, short = {"role": "user", "content": "w1 w2"}, Settings(max_new_tokens=4)
    talk = Task("talk", [{"role": "system", "content": "w3"}, user])
    for tasks, typical in [([talk], None), ([talk, Task("one", [user])], "w1 w2")]:
        assert machine.advise("lookup", tasks=tasks, settings=short)["typical_prompt"] == typical
    hurried = machine.advise("lookup", settings=short, seconds=1e-6)
    assert (hurried["used"]["prompts"], hurried["typical_prompt"]) == (1, TASKS[0].prompt)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(("--gamma", 3), "use bench"), (("--seconds", 0), "above 0"), (("--draft", "a,"), "empty")],
)
def test_bad_flags_are_refused(capsys, flags, cause):
    status, _, err = command(capsys, *flags)
    assert (status, cause in err) == (2, True)
