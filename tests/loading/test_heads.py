"""Loading a head as a draft, from a folder or from a mock of the Hub."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file

from specdec import Decoder, SpecdecError
from specdec.loading.pairs import Pair
from specdec.loading.planning import plan_pair
from specdec.race import summary
from specdec.settings import LoadOptions
from tests.loading.test_hub import mock  # noqa: F401 (It is a fixture.)
from tests.mock_hub import files_in
from tests.support import PROMPT, decoder, plain, tiny
from tests.tiny_heads import write_head

REPO = "mock/whole"


@pytest.fixture(scope="module")
def head(target, tmp_path_factory):
    return write_head(tmp_path_factory.mktemp("heads") / "eagle", "specforge-eagle3", target.config)


@pytest.fixture
def hub(mock):  # noqa: F811
    return mock


def drafts(pair):
    steps = pair.generate(PROMPT, gamma=3, max_new_tokens=8).steps
    return [node.token for step in steps for node in step.nodes if node.source == "model"]


def test_a_head_is_rounded_and_described(target, head):
    pair = Decoder.load(target, head, device="cpu")
    assert pair.generate(PROMPT, gamma=3, max_new_tokens=12).token_ids == plain(target, PROMPT, 12)
    assert str(pair).splitlines()[1:] == [
        "Draft eagle: int8 on cpu, fused runner (EAGLE-3 head, its matrices on our kernels)",
        "The EAGLE-3 head reads the target's hidden states 1, 2 and 2, and drafts one token in "
        "each pass. It knows 75 of the target's 100 tokens.",
    ]
    assert "float32 on cpu, reference runner (EAGLE-3" in str(
        decoder(target, head, runner="reference")
    )


def test_copies_of_the_targets_tables_take_no_memory(target, tmp_path, monkeypatch):
    folder = write_head(tmp_path, "deepspec-dspark", target.config, dtype="float32")
    stored = load_file(folder / "model.safetensors")
    own = sum(t.nbytes for name, t in stored.items() if not name.startswith(("embed", "lm_head")))
    _, planned = plan_pair(target, folder, LoadOptions(device="cpu", draft_quantize=None))
    assert planned.needs_bytes == pytest.approx(1.15 * own, abs=1)
    assert decoder(target, folder)._pair.footprints()[1].weight_bytes == own
    monkeypatch.setattr("specdec.backends.devices.free_bytes", lambda device: own // 2)
    with pytest.raises(SpecdecError, match="needs about"):
        decoder(target, folder)


def test_a_head_in_torchs_own_format_drafts_the_same(target, head, tmp_path):
    shutil.copy(head / "config.json", tmp_path)
    torch.save(load_file(head / "model.safetensors"), tmp_path / "pytorch_model.bin")
    assert drafts(decoder(target, tmp_path)) == drafts(decoder(target, head))


def test_a_folder_may_be_called_mtp(target, head, tmp_path, monkeypatch):
    shutil.copytree(head, tmp_path / "mtp")
    monkeypatch.chdir(tmp_path)
    for name in ("./mtp", Path("./mtp")):
        assert "EAGLE-3" in str(decoder(target, name))


def test_a_revision_is_fetched_without_its_code_and_loads_again_unasked(
    hub, target, head, tmp_path
):
    files = files_in(other := write_head(tmp_path / "other", "z-lab", target.config))
    config = json.loads(files["config.json"]) | {"auto_map": {"AutoModel": "dflash.Model"}}
    files |= {"config.json": json.dumps(config).encode(), "dflash.py": b"raise SystemExit"}
    hub.files, hub.branches["v2"] = files_in(head), ("b" * 40, files)
    assert drafts(decoder(target, REPO, draft_revision="v2")) == drafts(decoder(target, other))
    assert not any(path.endswith(".py") for path in hub.asked)
    hub.asked.clear()
    assert "DFlash" in str(decoder(target, f"{REPO}@v2"))
    assert (hub.asked, constants.HF_HUB_OFFLINE) == ([], False)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"hidden_size": 64}, r"mock/whole is a head \(DFlash\) for another target.*64, not 48"),
        ({"architectures": ["DFlash2DraftModel"]}, "mock/whole is a head in a layout .*DFlash2"),
    ],
)
def test_a_head_that_cannot_draft_is_refused_before_its_weights(
    hub, target, tmp_path, changes, words
):
    files = files_in(write_head(tmp_path / "head", "z-lab", target.config))
    config = json.dumps(json.loads(files["config.json"]) | changes)
    hub.files = files | {"config.json": config.encode()}
    with pytest.raises(SpecdecError, match=words):
        decoder(target, REPO)
    assert hub.asked
    assert not any("safetensors" in path for path in hub.asked)


def test_a_head_that_names_another_target_warns_or_is_refused_before_its_weights(
    hub, target, tmp_path
):
    verifier = {"name_or_path": "its/target", "architectures": ["LlamaForCausalLM"]}
    changes = {"speculators_config__verifier": verifier}
    folder = write_head(tmp_path / "head", "speculators-eagle3", target.config, **changes)
    target.save_pretrained(tuned := tmp_path / "tuned")
    with pytest.warns(UserWarning, match="trained for target. Unless this target is a") as said:
        pair = decoder(tuned, folder)
    assert str(pair).endswith(note := str(said[-1].message))
    assert summary.models(pair._pair, 0)[1]["tokenizers"] == note
    files = files_in(folder)
    hub.files = files | {"config.json": files["config.json"].replace(b"LlamaFor", b"MistralFor")}
    with pytest.raises(SpecdecError, match=r"for its/target, .* architecture Mistral, not Llama"):
        decoder(tuned, REPO)
    assert hub.asked
    assert not any("safetensors" in path for path in hub.asked)


def test_mistakes_are_named(target, head, tmp_path):
    shutil.copy(head / "config.json", tmp_path)
    for load, words in [
        (lambda: decoder(head), "eagle is a trained head.*Give it as the draft"),
        (lambda: decoder(target, tmp_path), "has no weights"),
        (lambda: decoder(tiny(), "mtp"), r"\(llama\) has no MTP head"),
        (lambda: decoder(tiny(), "MTP"), r"\(llama\) has no MTP head"),
        (lambda: decoder(target, "mtp", draft_revision="v2"), "mtp is part of the target"),
        (lambda: Pair.parse({"target": "a/b", "draft": "mtp", "draft_revision": "v2"}), "mtp is"),
    ]:
        with pytest.raises(SpecdecError, match=words):
            load()
    (tmp_path / "model.safetensors").write_bytes((head / "model.safetensors").read_bytes()[:-9000])
    with pytest.raises(SpecdecError, match="Could not read the weights"):
        decoder(target, tmp_path)
