"""A quantised model is kept on disk, and whatever is wrong with the copy only costs time."""

import errno
import os
import shutil
import tracemalloc
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from specdec.backends.cpu import kept, llama, network_file
from specdec.events import quiet
from specdec.loading.planning import plan_pair
from specdec.settings import LoadOptions
from tests.support import blurred, tiny


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Holds a saved model and an empty cache. `start` loads, and says whether it quantised."""
    model = tiny(tie_word_embeddings=True)
    model.save_pretrained(tmp_path / "model")
    monkeypatch.setattr(kept, "cache_folder", lambda: tmp_path / "cache")
    monkeypatch.setattr(kept, "_FEWEST_PARAMETERS", 0)
    monkeypatch.setattr(llama, "pack", mock.Mock(wraps=llama.pack))

    def start(given=tmp_path / "model", report=quiet, quantize="8bit"):
        llama.pack.reset_mock()
        (planned,) = plan_pair(given, None, LoadOptions(device="cpu", quantize=quantize))
        home.network = planned.load(report).network
        return llama.pack.called

    def files():
        return sorted((tmp_path / "cache/quantised").iterdir())

    home = SimpleNamespace(model=model, folder=tmp_path / "model", start=start, files=files)
    return home


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, tuple):
        for both in zip(ours, theirs, strict=True):
            assert_same(*both)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(("bits", "other"), [("8bit", "4bit"), ("4bit", "8bit")])
def test_the_next_start_reads_the_very_same_network_into_its_own_memory(home, bits, other, caplog):
    assert home.start(quantize=bits)
    first = home.network
    assert home.start(quantize=other)
    assert not home.start(quantize=bits)
    assert_same(home.network, first)
    assert home.network.head is home.network.embedding
    for array in (part for part in home.network.qkv if isinstance(part, np.ndarray) and part.size):
        assert (array.ctypes.data % 64, array.flags.writeable) == (0, True)
    assert not caplog.text


def test_writing_and_reading_make_no_second_copy(home, tmp_path):
    home.start()
    large = home.network._replace(final_norm=np.ones(2**23, np.float32))
    tracemalloc.start()
    with (tmp_path / "file").open("w+b") as file:
        network_file.write(file, large, {}, lambda _: None)
        file.seek(0)
        network_file.read_network(file, network_file.read_header(file), lambda _: None)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 2**25 < peak < 1.1 * 2**25


def other_weights(home, _):
    """The file keeps its size and its date."""
    file = home.folder / "model.safetensors"
    before = file.stat()
    blurred(home.model).save_pretrained(home.folder)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def other_config(home, _):
    home.model.config.rms_norm_eps *= 2
    home.model.config.save_pretrained(home.folder)


def other_processor(_, patch):
    patch.setattr(kept, "ISA", kept.ISA._replace(name="another"))


def other_code(_, patch):
    patch.setattr(kept, "_NOT_PACKING", (*kept._NOT_PACKING, "packing"))


@pytest.mark.parametrize("change", [other_weights, other_config, other_processor, other_code])
def test_a_change_makes_a_fresh_copy_in_place_of_the_stale_one(home, change, monkeypatch, caplog):
    home.start()
    change(home, monkeypatch)
    assert [home.start(), home.start(), len(home.files()), caplog.text] == [True, False, 1, ""]


def test_only_the_code_that_packs_has_a_say(tmp_path, monkeypatch):
    folder = shutil.copytree(Path(kept.__file__).parent, tmp_path / "cpu")
    monkeypatch.setattr(kept, "__file__", str(folder / "kept.py"))
    heeded = set()
    for file in folder.rglob("*.py"):
        before = kept._packing_code()
        file.write_bytes(file.read_bytes() + b"\n")
        heeded |= {file.stem} if kept._packing_code() != before else set()
    layout, values = {"formats", "isa", "packing", "vectors"}, {"calibration", "llama", "rounding"}
    assert heeded == layout | values | {"network_file"}


def test_a_loaded_model_and_one_that_is_not_quantised_are_not_kept(home, tmp_path):
    home.start(home.model)
    home.start(quantize=None)
    assert not (tmp_path / "cache").exists()


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"",
        lambda content: content[:-100],
        lambda content: content + b"\0",
        lambda content: flipped(content, content.index(b'"shape": [') + 10),
        lambda content: flipped(content, len(content) // 2),
    ],
    ids=["empty", "cut", "longer", "header", "weight"],
)
def test_a_damaged_copy_is_named_and_made_again(home, damage, caplog):
    home.start()
    first, (file,) = home.network, home.files()
    file.write_bytes(damage(file.read_bytes()))
    assert [home.start(), home.start()] == [True, False]
    assert_same(home.network, first)
    assert caplog.text.count("cannot be read") == 1


@pytest.mark.parametrize("part", [np.array([0], "datetime64[s]"), os.terminal_size((1, 1))])
def test_a_file_yields_only_numbers_and_the_networks_own_tuples(home, part, tmp_path):
    home.start()
    with (tmp_path / "file").open("w+b") as file:
        network_file.write(file, home.network._replace(windows=part), {}, lambda _: None)
        file.seek(0)
        with pytest.raises(network_file.DamagedError, match="something other than"):
            network_file.read_network(file, network_file.read_header(file), lambda _: None)


@pytest.mark.parametrize("obstacle", ["no room", "No space left", "Not a directory"])
def test_a_cache_that_takes_nothing_is_named(home, obstacle, tmp_path, monkeypatch, caplog):
    if obstacle == "no room":
        monkeypatch.setattr(kept, "_SPARE_BYTES", 2**60)
    elif obstacle == "No space left":
        monkeypatch.setattr(os, "fsync", mock.Mock(side_effect=OSError(errno.ENOSPC, obstacle)))
    else:
        (tmp_path / "cache").touch()
    assert [home.start(), home.start()] == [True, True]
    assert caplog.text.count("cannot be kept") == len(caplog.records) == 2
    assert not list(tmp_path.glob("cache/quantised/*"))


def test_a_start_that_is_stopped_while_it_writes_leaves_nothing(home):
    def stop(activity, _):
        if activity.startswith("Keeping"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        home.start(report=stop)
    assert home.files() == []


def test_copies_of_deleted_models_and_abandoned_scratch_files_go(home, tmp_path):
    for name in ("gone", "stays"):
        home.start(shutil.copytree(home.folder, tmp_path / name))
    shutil.rmtree(tmp_path / "gone")
    for name, touched in ((".specdec-old.tmp", (0, 0)), (".specdec-growing.tmp", None)):
        (file := tmp_path / "cache/quantised" / name).touch()
        os.utime(file, touched)
    home.start()
    assert [file.name.split("-")[0] for file in home.files()] == [".specdec", "model", "stays"]
    assert home.files()[0].name == ".specdec-growing.tmp"
