"""Downloads that go wrong, against a mock of the Hub."""

import copy
import errno
import os
import signal
import socket
import subprocess
import sys
import threading

import peft
import pytest
import tokenizers
import transformers
from huggingface_hub import constants
from tqdm import TMonitor

from specdec import SpecdecError
from specdec.events import quiet
from specdec.loading import hub
from specdec.loading.source import open_tokenizer
from tests.mock_hub import serving
from tests.support import PROMPT, decoder, plain


@pytest.fixture
def mock(target, tmp_path, monkeypatch):
    target.save_pretrained(tmp_path / "model")
    with serving(tmp_path / "model") as server:
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(hub, "_silent_until", {})
        # transformers keeps its first client, and with it the address of the Hub at that time.
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)
        yield server


@pytest.fixture(params=["refused", "silent", "offline"])
def cut_off(request, mock, monkeypatch):
    """Ends the network in one of three ways, and gives the words for it."""

    def cut_off():
        if request.param == "offline":
            monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
            return "HF_HUB_OFFLINE is set"
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{port.getsockname()[1]}")
        if request.param == "refused":
            return "the Hub is out of reach .*refused"
        port.listen()
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.05)
        return "the Hub is out of reach .no answer in 0.05 s"

    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield cut_off


def load(repo):
    return decoder(f"mock/{repo}", runner="reference")


@pytest.mark.parametrize(
    ("repo", "cause"),
    [
        ("unknown", "neither a folder nor a model.*Check the spelling"),
        ("gated", "is gated: .*huggingface.co/mock/gated.*hf auth login"),
        ("forbidden", "^The Hub refuses to serve mock/forbidden. [^:]*$"),
        ("down", "is not downloaded, and the Hub is out of reach .*503"),
        ("portal", "Could not download mock/portal .*Check the network"),
    ],
)
def test_a_failed_download_names_its_cause(mock, repo, cause):
    with pytest.raises(SpecdecError, match=cause):
        load(repo)


def test_without_a_network_only_a_whole_download_loads(cut_off, target):
    load("whole")
    with pytest.raises(SpecdecError, match="Could not download mock/lost"):
        load("lost")
    why = cut_off()
    assert load("whole").generate(PROMPT, max_new_tokens=3, gamma=1).token_ids == plain(
        target, PROMPT, 3
    )
    with pytest.raises(SpecdecError, match=f"mock/new is not downloaded, and {why}"):
        load("new")
    with pytest.raises(SpecdecError, match=f"only partly downloaded, and {why}"):
        load("lost")


def test_a_whole_download_loads_without_a_word_to_the_hub(mock, target, tmp_path, monkeypatch):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"Hi": 0, "Hello": 1}, "Hi"))
    transformers.TokenizersBackend(tokenizer_object=words).save_pretrained(tmp_path / "words")
    mock.files |= {file.name: file.read_bytes() for file in (tmp_path / "words").iterdir()}
    load("whole")
    mock.commit, mock.files["model.safetensors"] = "b" * 40, b"newer"
    mock.asked.clear()
    made = load("whole").generate(PROMPT, max_new_tokens=3, gamma=1)
    assert made.token_ids == plain(target, PROMPT, 3)
    assert open_tokenizer("mock/whole", quiet).encode("Hello") == [1]
    assert mock.asked == []
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    theirs = transformers.AutoModelForCausalLM.from_pretrained("mock/whole")
    assert plain(theirs, PROMPT, 3) == made.token_ids


def test_a_models_page_is_as_good_as_its_id(mock, target):
    pair = decoder("https://huggingface.co/mock/whole/tree/main", runner="reference")
    assert pair.generate(PROMPT, max_new_tokens=3, gamma=1).token_ids == plain(target, PROMPT, 3)


def test_shards_are_fetched_by_their_index_and_nothing_else_is(mock, target, tmp_path):
    target.save_pretrained(tmp_path / "shards", max_shard_size="60KB")
    mock.files = {file.name: file.read_bytes() for file in (tmp_path / "shards").iterdir()}
    mock.files |= {"consolidated.safetensors": b"", "pytorch_model.bin": b""}
    made = load("whole").generate(PROMPT, max_new_tokens=3, gamma=1)
    assert made.token_ids == plain(target, PROMPT, 3)
    assert not [path for path in mock.asked if "consolidated" in path or ".bin" in path]


def test_an_adapter_is_fetched_once_and_applied_to_its_model(mock, target, tmp_path):
    config = peft.LoraConfig(init_lora_weights=False, task_type="CAUSAL_LM")
    model = peft.get_peft_model(copy.deepcopy(target), config)
    config.base_model_name_or_path = str(tmp_path / "model")
    model.save_pretrained(tmp_path / "adapter")
    mock.files = {file.name: file.read_bytes() for file in (tmp_path / "adapter").iterdir()}
    load("whole")
    mock.asked.clear()
    made = load("whole").generate(PROMPT, max_new_tokens=12, gamma=1)
    assert made.token_ids == plain(model, PROMPT, 12) != plain(target, PROMPT, 12)
    assert mock.asked == []


@pytest.mark.parametrize("kept", [[], ["config.json"]])
def test_a_repo_of_gguf_files_is_named_and_they_are_not_fetched(mock, kept):
    mock.files = {name: mock.files[name] for name in kept} | {"model-q4.gguf": b"GGUF"}
    with pytest.raises(SpecdecError, match="mock/whole is in GGUF format"):
        load("whole")
    assert not [path for path in mock.asked if "gguf" in path]


@pytest.mark.parametrize("repo", ["mock/whole", "mock/sizeless"])
def test_progress_ends_at_the_size_of_the_wanted_files(mock, repo):
    mock.files = {"a.txt": b"a" * 10**6, "b.txt": b"b" * 2 * 10**6, "c.onnx": b"", "d/e.txt": b""}
    reports = []
    folder = hub.download(repo, ["*.txt"], lambda *said: reports.append(said))
    assert sorted(file.name for file in folder.iterdir()) == ["a.txt", "b.txt"]
    assert reports[-1] == (f"Downloading {repo} (3 MB)", 1)


def test_a_download_leaves_no_thread_behind(mock, monkeypatch):
    monkeypatch.setattr("tqdm.tqdm.monitor", None)  # an earlier bar's thread would be shared
    before = set(threading.enumerate())
    hub.download("mock/whole", ["*.safetensors"], quiet)
    assert not [new for new in set(threading.enumerate()) - before if isinstance(new, TMonitor)]


def test_a_damaged_download_says_how_to_be_rid_of_it(mock, tmp_path):
    load("whole")
    next(tmp_path.glob("cache/*/snapshots/*/model.safetensors")).write_bytes(b"")
    with pytest.raises(SpecdecError, match="hf cache rm model/mock/whole"):
        load("whole")


def test_a_full_disk_is_named_with_its_folder(mock, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("huggingface_hub.file_download.http_get", full)
    with pytest.raises(SpecdecError, match=r"save mock/whole in .*cache: No space left"):
        load("whole")


def test_ctrl_c_ends_a_command_whose_download_has_stalled(mock, tmp_path):
    program = """
import signal
from specdec import cli, events
from specdec.loading import hub
signal.signal(signal.SIGINT, signal.default_int_handler)
cli.commands = lambda *_, **__: hub.download("mock/slow", ["*.safetensors"], events.quiet)
cli.main()
"""
    patient = {"HF_HUB_DOWNLOAD_TIMEOUT": "600", "HF_HUB_OFFLINE": "0"}
    where = {"HF_ENDPOINT": mock.url, "HF_HUB_CACHE": str(tmp_path / "cache")}
    command, environment = [sys.executable, "-c", program], os.environ | patient | where
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert mock.stalled.wait(60)
            process.send_signal(signal.SIGINT)
            said = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert (process.returncode, said) == (130, "specdec: Interrupted.\n")
