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

import tokenizers
import transformers
from hypothesis import settings

from tests.support import GPT2, blurred, tiny

TEXT = "In 1969 the parrot 🦜 said: 日本語!\n\n  def f(x):\n\treturn x's speculative  value"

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


@pytest.fixture(scope="session")
def pieces():
    """A tokenizer of SentencePiece's kind, which puts a space before every text."""
    built = tokenizers.SentencePieceBPETokenizer()
    built.train_from_iterator([TEXT] * 2, 70, special_tokens=["<unk>", "<s>"], show_progress=False)
    built.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", None, [("<s>", 1)])
    backend = tokenizers.Tokenizer.from_str(built.to_str())
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>")


@pytest.fixture(scope="session")
def strangers(tmp_path_factory, pieces):
    """Tiny models whose tokenizers, and tables, have little in common."""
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
