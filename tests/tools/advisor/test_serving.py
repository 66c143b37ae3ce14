"""Settings for other engines: the script is run, and a shell reads the command."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import transformers

from specdec.backends.plan import INT8
from specdec.engine.request import Request
from specdec.engine.session import Session
from specdec.events import Result, quiet
from specdec.loading.pairs import Pair
from specdec.settings import Settings
from specdec.tools.advisor import answers, serving
from specdec.tools.advisor.rating import Rating
from specdec.tools.prompt_files import Task
from tests.support import DISTILGPT2, SMOL, processed

# As a checkpoint's publisher may set them. specdec applies none.
PUBLISHED = {"do_sample": True, "temperature": 0.6, "top_k": 5, "min_p": 0.3, "min_new_tokens": 40}
PUBLISHED |= {"repetition_penalty": 1.5, "suppress_tokens": list(range(25_000))}
TEMPLATE = "Q: {{ messages[0].content }}{% if enable_thinking is not false %} Hmm{% endif %} A:"


@pytest.fixture(scope="module")
def models(folders, gpt2_tokenizer, tmp_path_factory):
    odd = tmp_path_factory.mktemp("served") / 'it\'s "a"\n$(model)'
    shutil.copytree(folders[0], odd)
    transformers.GenerationConfig(**PUBLISHED).save_pretrained(odd)
    (odd / "chat_template.jinja").write_text(TEMPLATE)
    return Pair(target=str(odd), device="cpu", runner="reference")


@pytest.fixture(scope="module")
def loaded(models):
    return models.load(quiet)


@pytest.fixture
def setup(models, loaded):
    def setup(prompt="Hi", options=(), **values):
        settings = Settings(**{"max_new_tokens": 12, **values})
        questions = answers.pose(loaded, [Task("a", "Hello"), Task("b", prompt)], settings)
        return serving.Setup(models.changed(dict(options)), settings, loaded, questions)

    return setup


def run(setup, rating, gamma=3):
    """The script's variables, and the rows of each pass of its target."""
    names = {"rows": []}

    def watch(module, _arguments, output):
        if module is names.get("model"):
            names["rows"].append(output.logits.shape[1])

    with torch.nn.modules.module.register_module_forward_hook(watch):
        exec(serving.for_transformers(setup, rating, gamma), names)
    return names


def ours(loaded, setup):
    request = Request(loaded, "Your prompt", setup.settings)
    return Result.of(Session([request]).steps())


def test_the_script_writes_specdecs_text_with_drafts_of_gamma_tokens(setup, loaded, models):
    asked = setup(repetition_penalty=1.1)
    names = run(asked, Rating(models.target))
    assert names["text"] == ours(loaded, asked).text
    assert names["rows"][1:3] == [3 + 1] * 2
    assert len(names["rows"]) == 12 / (3 + 1)  # the draft is the target, so none is rejected


def test_both_engines_get_the_values_for_the_template(setup, loaded):
    kwargs = {"enable_thinking": True, "tools": [{"name": "it's"}]}
    asked = setup(chat_template_kwargs=kwargs, max_new_tokens=1)
    ids = run(asked, Rating("lookup"))["inputs"].input_ids[0]
    assert loaded.tokenizer.decode(ids) == "Q: Your prompt Hmm A:"
    given, command = flags(asked), serving.for_vllm(asked, Rating("lookup"), 4)
    assert given["--default-chat-template-kwargs"] == {"enable_thinking": True}
    assert "Send your tools" in command


@pytest.mark.parametrize("top_p", [1, 0.9])
def test_vllm_gets_min_p_and_a_remark_where_its_order_matters(setup, top_p):
    asked = setup(temperature=1, min_p=0.1, top_p=top_p)
    assert flags(asked)["--override-generation-config"]["min_p"] == 0.1
    assert ("min_p before top_p" in serving.for_vllm(asked, Rating("lookup"), 4)) == (top_p < 1)


def test_the_script_looks_up_gamma_tokens_in_a_plain_prompt(setup, loaded):
    looping = setup(chat=False, repetition_penalty=0.01, max_new_tokens=30)
    names = run(looping, Rating("lookup"))
    assert names["text"] == ours(loaded, looping).text
    assert max(names["rows"][1:]) == 3 + 1


def test_the_script_ends_where_specdec_does(setup, loaded, models):
    whole = ours(loaded, setup())
    stopped = setup(stop=loaded.tokenizer.decode(whole.token_ids[5]))
    assert run(stopped, Rating(models.target))["text"] == ours(loaded, stopped).text != whole.text
    ended = run(setup(eos_token_id=whole.token_ids[5]), Rating(models.target))
    assert ended["text"] == loaded.tokenizer.decode(whole.token_ids[:6])


def test_the_script_samples_from_the_distribution_that_was_measured(setup, folders):
    sampling = {"temperature": 0.7, "top_p": 0.9, "min_p": 0.5}
    names = run(setup(**sampling, max_new_tokens=2), Rating(folders[1]))
    wanted = {"output_scores": True, "output_logits": True, "return_dict_in_generate": True}
    output = names["model"].generate(**names["inputs"], **wanted)
    p = processed(output.logits[0][0].numpy(), names["inputs"].input_ids[0].tolist(), **sampling)
    assert output.scores[0][0].softmax(-1).numpy() == pytest.approx(p, abs=1e-6)


@pytest.mark.slow
def test_the_script_loads_the_target_as_it_was_asked_for(setup):
    options = {"target": SMOL, "dtype": "float32", "quantize": "4bit"}
    model = run(setup(options=options, max_new_tokens=1), Rating("lookup"))["model"]
    assert model.dtype == torch.float32
    assert model.model.layers[0].mlp.up_proj.weight.quant_type == "nf4"


def test_the_script_runs_with_different_tokenizers(setup):
    asked = setup(options={"target": SMOL}, max_new_tokens=3, chat=False, eos_token_id=[])
    names = run(asked, Rating(DISTILGPT2, translated=True, same_size=False), 2)
    assert names["output"].shape[1] >= names["inputs"].input_ids.shape[1] + 3


def flags(setup, draft="lookup"):
    """What a shell hands to vLLM, with JSON values read."""
    if not shutil.which("sh"):
        pytest.skip("The command is for a POSIX shell.")
    echo = 'vllm() { printf "%s\\0" "$@"; }\n'
    script = echo + serving.for_vllm(setup, Rating(draft), 4)
    words = subprocess.check_output(["sh", "-c", script], text=True).split("\0")[:-1]
    values = (json.loads(word) if word.startswith("{") else word for word in words[1::2])
    return dict(zip(words[::2], values, strict=True))


# The names and values below are those of vLLM 0.36.0: engine/arg_utils.py and
# entrypoints/common/cli_args.py have the flags, and config/speculative.py and config/model.py the
# keys. Read them again before the version is raised.


def test_the_command_and_the_docs_name_the_release_that_was_read(setup):
    assert "For vLLM 0.36.0." in serving.for_vllm(setup(), Rating("lookup"), 4)
    assert "vLLM 0.36.0" in (Path(__file__).parents[3] / "docs/advisor.md").read_text("utf-8")


def test_the_command_is_greedy_and_does_not_think(setup, models):
    draft = "a'b\" $(c); d\ne"
    assert flags(setup(), draft) == {
        "serve": models.target,
        "--max-model-len": "1024",
        "--generation-config": "vllm",
        "--override-generation-config": {"temperature": 0, "repetition_penalty": 1},
        "--default-chat-template-kwargs": {"enable_thinking": False},
        "--speculative-config": {
            "method": "draft_model",
            "model": draft,
            "num_speculative_tokens": 4,
        },
    }


def test_the_command_samples_in_the_target_and_the_draft(setup):
    sampling = {"temperature": 0.7, "top_k": 20, "top_p": 0.9, "repetition_penalty": 1.1}
    given = flags(setup(options={"dtype": "float16", "tokenizer": "a/b"}, **sampling), "c/d")
    assert given["--override-generation-config"] == sampling
    assert given["--speculative-config"]["draft_sample_method"] == "probabilistic"
    assert (given["--dtype"], given["--tokenizer"]) == ("float16", "a/b")
    assert flags(setup(**sampling))["--speculative-config"] == {
        "method": "ngram",
        "prompt_lookup_min": 1,
        "prompt_lookup_max": 4,
        "num_speculative_tokens": 4,
    }


@pytest.mark.parametrize(("words", "new", "length"), [(1000, 128, 2048), (3, 10**6, 8192)])
def test_the_longest_prompt_fits_with_its_answer_within_the_context(setup, words, new, length):
    assert flags(setup(" a" * words, max_new_tokens=new))["--max-model-len"] == str(length)


def test_what_vllm_refuses_or_has_no_flag_for_is_spelt_otherwise_or_said(setup):
    greedy = flags(setup(temperature=1, top_p=0))["--override-generation-config"]
    assert greedy == {"temperature": 0, "repetition_penalty": 1}
    values = {"temperature": 3, "stop": "\n$(x)", "eos_token_id": [7, 9], "chat": False}
    command = serving.for_vllm(setup(options={"quantize": "8bit"}, **values), Rating("lookup"), 4)
    for remark in (
        "/v1/completions, with max_tokens 12 and your stop strings",
        "ignore_eos true and stop_token_ids [7, 9]",
        "temperature above 2",
        "measured in 8bit",
    ):
        assert remark in command
    assert "enable_thinking" not in command
    assert "$(x)" not in command


def test_both_engines_are_told_that_they_lack_our_rounding(setup, loaded, monkeypatch):
    monkeypatch.setattr(loaded, "plan", replace(loaded.plan, quantization=INT8))
    for write in (serving.for_transformers, serving.for_vllm):
        assert "measured in the int8 of specdec" in write(setup(), Rating("lookup"), 4)
    assert "load_in_8bit=True" in serving.for_transformers(setup(), Rating("lookup"), 4)
