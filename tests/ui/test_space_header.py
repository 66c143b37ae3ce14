"""The files that the README has a Space fetch as it is built, against what the app then loads."""

import copy
import json
import shutil
from pathlib import Path

import pytest
import transformers
import yaml
from huggingface_hub import constants

from benchmarks.pass_costs import DRAFT, TARGETS
from specdec.backends import devices
from specdec.backends.cuda import nvidia
from specdec.errors import SpecdecError
from specdec.events import quiet
from specdec.loading import hub, transfer
from specdec.loading.default_pair import default_pair
from specdec.loading.pairs import Catalogue
from specdec.loading.planning import plan_pair
from specdec.loading.source import Source
from specdec.ui.jobs.pair_choices import offer
from specdec.ui.jobs.zero_gpu import MAX_PARAMETERS
from tests.hybrids import IS_TOO_OLD
from tests.support import DISTILGPT2, GPT2, SMOL
from tests.tiny_heads import head_config

ROOT = Path(__file__).parents[2]
HEADER = yaml.safe_load((ROOT / "README.md").read_text(encoding="utf-8").split("---\n")[1])
PRELOADED = dict(line.partition(" ")[::2] for line in HEADER["preload_from_hub"])  # "" is all files

# The shapes of the models whose configs no other test downloads.
SHAPES = {
    "Qwen/Qwen3-8B": TARGETS["Qwen3-8B"],
    "Qwen/Qwen3-4B-Instruct-2507": TARGETS["Qwen3-4B"],
    "Qwen/Qwen3-4B": TARGETS["Qwen3-4B"],
    "Qwen/Qwen3.5-0.8B": transformers.Qwen3_5TextConfig(
        hidden_size=1024, intermediate_size=3584, num_hidden_layers=24, mtp_num_hidden_layers=1
    ),
    "Qwen/Qwen3-0.6B": DRAFT,
    "HuggingFaceTB/SmolLM3-3B": transformers.SmolLM3Config(),
    "EleutherAI/gpt-neo-1.3B": transformers.GPTNeoConfig(),
    "EleutherAI/gpt-neo-125m": transformers.GPTNeoConfig(
        hidden_size=768, num_heads=12, num_layers=12, attention_types=[[["global", "local"], 6]]
    ),
}


@pytest.fixture
def default_on(tmp_path, monkeypatch):
    """The shipped file's default, for a card of this many gigabytes or for none."""

    def config_folder(repo, report, fetch=hub.config_folder):
        if repo.startswith("meta-llama/"):
            raise SpecdecError("It is gated.")
        if repo.startswith("deepseek-ai/"):  # Its stand-in is far smaller than the real head.
            kind, _, size, _ = repo.partition("/")[2].split("_")
            config = head_config(f"deepspec-{kind}", TARGETS[f"Qwen3-{size.upper()}"])
            (tmp_path / repo).mkdir(parents=True, exist_ok=True)
            (tmp_path / repo / "config.json").write_text(json.dumps(config))
            return tmp_path / repo
        if repo not in SHAPES:
            return fetch(repo, report)
        config = copy.copy(SHAPES[repo])
        config.dtype = "bfloat16" if repo.startswith("Qwen/") else "float32"
        config.save_pretrained(tmp_path / repo)
        return tmp_path / repo

    def default_on(gpu, capability=(8, 6)):
        monkeypatch.setattr(nvidia, "cards", lambda: nvidia.Cards(["cuda:0"] if gpu else []))
        monkeypatch.setattr(nvidia, "capability", lambda device: capability)
        monkeypatch.setattr(devices, "free_bytes", lambda at: 1e9 * (gpu if "cuda" in at else 14))
        return default_pair(Catalogue.read(), {})

    monkeypatch.setattr(hub, "config_folder", config_folder)
    return default_on


def test_just_the_models_that_zero_gpu_loads_at_start_up_are_preloaded(default_on):
    offered, _ = offer(Catalogue.read(), default_on(48).name, max_parameters=MAX_PARAMETERS)
    models = {model for pair in offered.pairs.values() for model in (pair.target, pair.draft)}
    assert models == set(PRELOADED)


@pytest.mark.skipif(IS_TOO_OLD, reason="A delta net needs transformers 5.25.")
def test_the_pairs_with_heads_can_be_planned_and_come_after_every_default(default_on):
    default_on(80)
    pairs = list(Catalogue.read().pairs.values())
    headed = [pair for pair in pairs if "not yet run" in pair.label]
    assert headed == pairs[-len(headed) :]
    kinds = {plan_pair(p.target, p.draft, p, glance=True)[1].source.architecture for p in headed}
    assert kinds == {"dflash", "dspark", "eagle3", "mtp"}


@pytest.mark.parametrize("gpu", [None, 23])
def test_the_default_of_a_cpu_and_of_a_24_gb_card_is_preloaded(default_on, gpu):
    pair = default_on(gpu).pair
    assert {pair.target, pair.draft} <= set(PRELOADED)
    assert (pair.target == "Qwen/Qwen3-8B") == bool(gpu)


def test_the_docs_name_the_one_model_that_a_t4_still_needs(default_on):
    pair = default_on(15, capability=(7, 5)).pair
    (lacking,) = {pair.target, pair.draft} - set(PRELOADED)
    assert f"`{lacking}`" in (ROOT / "docs/deploying.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("repo", [SMOL, GPT2, DISTILGPT2])
def test_the_listed_files_give_the_same_model_without_asking_the_hub(repo, tmp_path, monkeypatch):
    def read():
        source = Source(repo, quiet)
        tokenizer = source.tokenizer()
        rules = tokenizer.backend_tokenizer.to_str(), tokenizer.chat_template, tokenizer.eos_token
        return sorted(source.tensors()), source.eos_token_ids(), rules

    expected, whole = read(), hub.small_files(repo, quiet)
    snapshot = tmp_path / whole.relative_to(constants.HF_HUB_CACHE)
    snapshot.mkdir(parents=True)
    shutil.copytree(whole.parents[1] / "refs", snapshot.parents[1] / "refs")
    for name in PRELOADED[repo].split(","):
        (snapshot / name).symlink_to((whole / name).resolve(strict=True))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(transfer, "fetch", lambda *_: pytest.fail("The Hub was asked."))
    assert hub.small_files(repo, quiet) == snapshot
    assert read() == expected


def test_the_large_smollm2_has_the_files_that_were_tried_with_the_small_one():
    assert PRELOADED["HuggingFaceTB/SmolLM2-1.7B-Instruct"] == PRELOADED[SMOL]
