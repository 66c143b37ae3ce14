"""Revisions, on a mock of the Hub where every file of a branch differs from main's."""

import json

import peft
import pytest
import tokenizers
import transformers
from huggingface_hub import constants

from specdec import Decoder, SpecdecError
from specdec.cli import main
from specdec.events import quiet
from specdec.loading import timings
from specdec.loading.pairs import Catalogue, Pair
from specdec.settings import Settings
from specdec.tools.advisor import answers, serving
from specdec.tools.advisor.rating import Rating
from specdec.tools.bench.peer_models import PeerModels
from specdec.tools.prompt_files import Task
from tests.loading.test_hub import mock  # noqa: F401 (It is a fixture.)
from tests.mock_hub import files_in
from tests.support import PROMPT, plain, tiny

REPO, BRANCH, COMMIT = "mock/whole", "refs/pr/1", "c" * 40
HOW = {"device": "cpu", "runner": "reference"}


@pytest.fixture(scope="module")
def other():
    model = tiny(num_hidden_layers=1)
    model.generation_config.eos_token_id = 77
    return model


@pytest.fixture
def hub(mock, other, tmp_path):  # noqa: F811
    other.save_pretrained(folder := tmp_path / "other")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"Hi": 0, "Hello": 1}, "Hi"))
    transformers.TokenizersBackend(tokenizer_object=words).save_pretrained(folder)
    mock.branches[BRANCH] = COMMIT, files_in(folder)
    return mock


def written(decoder):
    return decoder.generate(PROMPT, max_new_tokens=4, gamma=1, eos_token_id=[]).token_ids


@pytest.mark.parametrize("revision", [BRANCH, COMMIT])
def test_every_file_is_the_revisions_and_loads_again_offline(
    hub, target, other, revision, monkeypatch
):
    expected = plain(other, PROMPT, 4)
    assert written(Decoder.load(REPO, **HOW)) == plain(target, PROMPT, 4) != expected
    for offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        decoder = Decoder.load(REPO, tokenizer=REPO, revision=revision, **HOW)
        assert written(decoder) == expected
        assert (decoder._pair.eos, decoder._pair.tokenizer.encode("Hello")) == ((77,), [1])
    assert written(Decoder.load(REPO, **HOW)) == plain(target, PROMPT, 4)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(REPO, revision=revision)
    assert plain(theirs, PROMPT, 4) == expected
    with pytest.raises(SpecdecError, match="whole@v9 is not downloaded, and HF_HUB_OFFLINE"):
        Decoder.load(REPO, revision="v9")


def test_the_draft_has_a_revision_of_its_own(hub, target):
    decoder = Decoder.load(REPO, REPO, draft_revision=BRANCH, **HOW)
    assert written(decoder) == plain(target, PROMPT, 4)
    assert decoder._pair.draft.model.module.config.num_hidden_layers == 1
    assert "Draft whole@refs%2Fpr%2F1: " in str(decoder)


def test_a_loaded_model_gets_the_tokenizer_of_the_revision_whose_weights_it_holds(hub, tmp_path):
    def publish(branch, commit, scale, hello):
        """Every branch has the same config, as the steps of one training run have."""
        model, folder = tiny(), tmp_path / branch
        model.model.norm.weight.data *= scale
        model.save_pretrained(folder)
        if hello:
            words = tokenizers.models.WordLevel({"Hi": 0, "Hello": hello}, "Hi")
            backend = tokenizers.Tokenizer(words)
            transformers.TokenizersBackend(tokenizer_object=backend).save_pretrained(folder)
        hub.branches[branch] = commit * 40, files_in(folder)

    def hello(revision, **options):
        load = transformers.AutoModelForCausalLM.from_pretrained
        decoder = Decoder.load(load(REPO, revision=revision, **options), **HOW)
        return decoder._pair.tokenizer.encode("Hello")

    publish("main", "a", 1, hello=1)
    publish("later", "b", 2, hello=2)
    publish("last", "d", 3, hello=3)
    publish("bare", "e", 4, hello=None)
    publish("retitled", "f", 1, hello=5)
    assert [hello(name) for name in ("later", "main", "last", "later")] == [[2], [1], [3], [2]]
    assert hello("later", dtype="bfloat16") == [2]
    assert hello("bare") == hello("retitled") == [1]


def test_the_page_of_a_revision_names_it(hub, other):
    page = f"https://huggingface.co/{REPO}/tree/refs%2Fpr%2F1"
    assert written(Decoder.load(page, **HOW)) == plain(other, PROMPT, 4)


def test_an_adapter_and_its_base_each_have_their_revision(hub, tmp_path):
    base = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "other")
    lora = peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False, lora_alpha=64)
    (tuned := peft.get_peft_model(base, lora)).save_pretrained(tmp_path / "adapter")
    files = files_in(tmp_path / "adapter")
    config = json.loads(files["adapter_config.json"])
    config |= {"base_model_name_or_path": REPO, "revision": BRANCH}
    hub.branches["tuned"] = "d" * 40, files | {"adapter_config.json": json.dumps(config).encode()}
    decoder = Decoder.load("mock/adapter", revision="tuned", **HOW)
    assert written(decoder) == plain(tuned.merge_and_unload(), PROMPT, 4)


def test_peers_timings_and_advice_keep_to_the_revision(hub):
    hub.branches["same"] = "e" * 40, hub.branches[BRANCH][1]
    pair = Pair(target=REPO, revision=BRANCH, **HOW)
    loaded, twin = pair.load(quiet), pair.changed({"revision": "same"}).load(quiet)
    assert timings._key(loaded) != timings._key(twin)
    peer = PeerModels(loaded, "bfloat16", quiet).peer("plain", "bfloat16", {})
    assert peer.target.module.config.num_hidden_layers == 1

    settings = Settings(max_new_tokens=1)
    questions = answers.pose(loaded, [Task("a", "Hi")], settings)
    setup, rating = serving.Setup(pair, settings, loaded, questions), Rating(f"{REPO}@same")
    # The script would otherwise wait for a Hub that an earlier test has closed.
    assert transformers.utils.hub.hf_api().model_info(REPO).sha == hub.commit
    exec(serving.for_transformers(setup, rating, 2), names := {})
    assert [names[name].config.num_hidden_layers for name in ("model", "draft")] == [1, 1]
    command = serving.for_vllm(setup, rating, 2)
    assert f"vllm serve {REPO} \\\n  --revision {BRANCH} " in command
    assert f'"model": "{REPO}", "revision": "same"' in command


def test_the_pairs_file_and_the_flags_take_revisions(hub, other, tmp_path, capsys):
    start = f"pairs:\n  a:\n    target: {REPO}\n    draft: {REPO}\n"
    (file := tmp_path / "pairs.yaml").write_text(f"{start}    revision: 1.10\n", "utf-8")
    pair = Catalogue.read(file).get("a")
    assert (pair.target, pair.draft, pair.changed({})) == (f"{REPO}@1.10", REPO, pair)
    assert pair.changed({"target": "a/b"}).target == "a/b"

    def run(*flags):
        with pytest.raises(SystemExit):
            main(["generate", "Hello", f"--config={file}", "--runner=reference", *flags])
        return "".join(capsys.readouterr())

    assert f"{REPO} has no revision 1.10." in run("--pair=a")
    assert "has no revision v9" in run("--pair=a", f"--revision={BRANCH}", "--draft-revision=v9")
    flags = "--device=cpu", "--gamma=1", "--max-new-tokens=1", "--json"
    expected = f'"token_ids": {plain(other, [1], 1)}'
    assert expected in run("--pair=a", f"--revision={BRANCH}", *flags)
    assert "--revision needs --target or --pair" in run("--revision=v1")
    file.write_text(f"pairs:\n  a:\n    target: {tmp_path}\n    revision: v1\n", "utf-8")
    with pytest.raises(SpecdecError, match=r"line 3, pair a: .* is a folder"):
        Catalogue.read(file)


def test_what_has_no_such_revision_is_refused(hub, target, tmp_path):
    for model, revisions, cause in [
        (REPO, {"revision": "v9"}, f"{REPO} has no revision v9"),
        ("mock/mirror", {"revision": "v9"}, "mock/mirror has no revision v9"),
        ("mock/unknown", {"revision": "v1"}, "'mock/unknown' is neither a folder nor a model"),
        (REPO, {"draft_revision": "v1"}, "draft_revision is given, but"),
        (tmp_path, {"revision": "v1"}, "is a folder, so leave revision out"),
        (target, {"revision": "v1"}, "already loaded"),
        ("./absent", {"revision": "v1"}, "is not a hub id"),
        *((REPO, {"revision": bad}, "is not a revision") for bad in ("", "../x", "a b", 7)),
    ]:
        with pytest.raises(SpecdecError, match=cause):
            Decoder.load(model, **revisions)
