import copy
import gc
import os
import sys
from pathlib import Path
from unittest import mock

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"  # Idle threads spin, and would starve other workers.
    os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache/numba"))
os.environ["TORCH_COMPILE_DISABLE"] = "1"  # bitsandbytes would compile C++ for each tiny layer.

import pytest
import torch

if not torch.cuda.is_available():  # transformers may import Triton, which then reads this.
    os.environ["TRITON_INTERPRET"] = "1"

import tokenizers
import transformers
from filelock import FileLock
from hypothesis import HealthCheck, settings
from transformers import AutoTokenizer

from tests.support import GPT2, blurred, loaded, tiny

TEXT = "In 1969 the parrot 🦜 said: 日本語!\n\n  def f(x):\n\treturn x's speculative  value"

# These files run first. One worker compiles the CPU kernels while the next takes files that need
# none. The slowest files follow, so that no worker ends long after the others.
FIRST = [
    "backends/cpu/test_matmul.py",
    "backends/cuda/test_kernels.py",
    "backends/cuda/test_compiling.py",
    "backends/cuda/test_decoding.py",
    "ui/test_page.py",
    "backends/cpu/test_paths.py",
    "ui/test_mishaps.py",
    "ui/test_zero_gpu.py",
    "ui/test_stage.py",
    "engine/test_exactness.py",
]

# A test whose id starts with one of these is skipped on Windows, which lacks the thing named.
WINDOWS_LACKS = {
    "tests/loading/test_hub.py::test_ctrl_c": "a way to send Ctrl-C to one process",
    "tests/ui/server/test_proxy.py": "an nginx that stops on a signal",
    "tests/ui/server/test_share.py": "shell scripts, one of which stands in for the tunnel",
    "tests/ui/test_space_header.py::test_the_listed_files": "symbolic links for every user",
}
# These tests fork, or measure a process with tools that only Linux has.
LINUX_ONLY = ["slow", "ui/test_zero_gpu.py"]
collect_ignore = [] if sys.platform == "linux" else LINUX_ONLY

UNTIMED = {"deadline": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("seeded", derandomize=True, database=None, max_examples=60, **UNTIMED)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--need-gpu", action="store_true", help="Refuse to emulate CUDA.")


def pytest_collection_modifyitems(items):
    places = {Path(__file__).parent / name: place for place, name in enumerate(FIRST)}
    items.sort(key=lambda item: places.get(item.path, len(FIRST)))
    for item in items if sys.platform == "win32" else ():
        for start, lack in WINDOWS_LACKS.items():
            if item.nodeid.startswith(start):
                item.add_marker(pytest.mark.skip(f"Windows lacks {lack}."))


def pytest_configure(config):
    if config.getoption("--need-gpu") and not torch.cuda.is_available():
        raise pytest.UsageError(f"torch {torch.__version__} finds no CUDA GPU on this machine.")


@pytest.fixture(scope="session")
def cpu_kernels():
    """Compiles the kernels once for all workers, since two writers could spoil Numba's cache."""
    with FileLock(Path(os.environ["NUMBA_CACHE_DIR"], "lock")):
        loaded(tiny(), tiny(), draft_quantize="auto")
        loaded(tiny(), dtype="bfloat16")


@pytest.fixture(scope="module", autouse=True)
def each_file(request):
    if hasattr(request.config, "workerinput") and request.path.parent.name != "cuda":
        request.getfixturevalue("cpu_kernels")
    # The libraries hold a million objects, which each full garbage collection would walk again.
    gc.collect()
    gc.freeze()


@pytest.fixture
def steady_costs(monkeypatch):
    """Keeps the planner from learning from the time that rounds really take."""
    monkeypatch.setattr("specdec.drafters.planner.planner._clipped", lambda ratio: 1)


@pytest.fixture(scope="session")
def target():
    return tiny()


@pytest.fixture(scope="session")
def draft(target):
    return blurred(target)


@pytest.fixture(scope="session")
def gpt2_tokenizer():
    return AutoTokenizer.from_pretrained(GPT2)


@pytest.fixture(scope="session")
def folders(tmp_path_factory, gpt2_tokenizer):
    """Saves a tiny pair that reads and writes real text, and yields its two folders."""
    root = tmp_path_factory.mktemp("models")
    model = tiny(vocab_size=len(gpt2_tokenizer), max_position_embeddings=8192)
    for name, part in (("target", model), ("draft", blurred(model, 0.005))):
        part.save_pretrained(root / name)
        gpt2_tokenizer.save_pretrained(root / name)
    both, read = (str(root / "target"), str(root / "draft")), AutoTokenizer.from_pretrained
    known = read(both[0])

    def read_once(folder, *arguments, **options):  # Reading it would be most of each load.
        return copy.copy(known) if str(folder) in both else read(folder, *arguments, **options)

    with mock.patch.object(AutoTokenizer, "from_pretrained", read_once):
        yield both


@pytest.fixture(scope="session")
def pieces():
    """Returns a tokenizer of SentencePiece's kind, which puts a space before every text."""
    built = tokenizers.SentencePieceBPETokenizer()
    built.train_from_iterator([TEXT] * 2, 70, special_tokens=["<unk>", "<s>"], show_progress=False)
    built.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", None, [("<s>", 1)])
    backend = tokenizers.Tokenizer.from_str(built.to_str())
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>")


@pytest.fixture(scope="session")
def strangers(tmp_path_factory, pieces):
    """Returns two tiny models with their folders. Their tokenizers have little in common."""
    built = tokenizers.ByteLevelBPETokenizer()
    built.train_from_iterator([TEXT.upper()] * 2, 280, show_progress=False)
    backend = tokenizers.Tokenizer.from_str(built.to_str())
    both = pieces, transformers.PreTrainedTokenizerFast(tokenizer_object=backend)
    made = []
    for tokenizer, size in zip(both, (len(pieces) + 9, 270), strict=True):
        model, folder = tiny(vocab_size=size), tmp_path_factory.mktemp("stranger")
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        made.append((model, folder))
    return made
