import os
from pathlib import Path

if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ["OMP_NUM_THREADS"] = "1"  # idle threads spin, and would starve the other workers
    # Numba's index of its cache is not safe from two writers.
    os.environ.setdefault(
        "NUMBA_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache" / worker)
    )

import pytest
import torch

if not torch.cuda.is_available():  # read as Triton is imported, which transformers may do
    os.environ["TRITON_INTERPRET"] = "1"

import transformers
from hypothesis import settings

from tests.support import GPT2, blurred, tiny

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--need-gpu", action="store_true", help="Refuse to emulate CUDA.")


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no worker ends long after the others."""
    slowest = (
        "test_paths",
        "test_page",
        "test_stage",
        "test_exactness",
        "test_zero_gpu",
        "test_mishaps",
    )
    items.sort(key=lambda item: item.path.stem not in slowest)


def pytest_configure(config):
    if config.getoption("--need-gpu") and not torch.cuda.is_available():
        raise pytest.UsageError(f"torch {torch.__version__} finds no CUDA GPU on this machine.")


@pytest.fixture(scope="session")
def target():
    return tiny()


@pytest.fixture(scope="session")
def draft(target):
    return blurred(target)


@pytest.fixture(scope="session")
def gpt2_tokenizer():
    return transformers.AutoTokenizer.from_pretrained(GPT2)


@pytest.fixture(scope="session")
def folders(tmp_path_factory, gpt2_tokenizer):
    """A tiny pair on disk that reads and writes real text."""
    root = tmp_path_factory.mktemp("models")
    model = tiny(vocab_size=len(gpt2_tokenizer), max_position_embeddings=8192)
    for name, part in (("target", model), ("draft", blurred(model, 0.005))):
        part.save_pretrained(root / name)
        gpt2_tokenizer.save_pretrained(root / name)
    return str(root / "target"), str(root / "draft")
