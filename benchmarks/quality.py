"""Measures the mean KL divergence from float32, for specdec's precisions and for GGUF files.

python -m benchmarks.quality TEXT [--llama-perplexity PROGRAM --gguf FILE ...] > quality.json

transformers' float32 log-probabilities are written once, in the format that llama-perplexity reads
with --kl-divergence-base. Both engines are scored against that file by that program's formula.
"""

import argparse
import hashlib
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from scipy.special import log_softmax

from specdec.backends.model import Model
from specdec.core.tree import Tree
from specdec.files.cache import cache_folder
from specdec.loading.loaded_pair import LoadedPair
from specdec.settings import LoadOptions

TARGET = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
PRECISIONS = {
    "bfloat16": {"dtype": "bfloat16"},
    "8bit": {"quantize": "8bit"},
    "4bit": {"quantize": "4bit"},
}
CHUNK = 256  # llama-perplexity reads each chunk alone, and scores its second half.
SCORED = slice(CHUNK // 2, CHUNK - 1)
_SPAN = 16  # It stores 16 nats below the top in 16 bits, and leaves out tokens under exp(-16).
_ROWS = 8  # The scored positions go through passes of a round's size.


def cut(ids: list[int], chunks: int) -> np.ndarray:
    """Returns [chunks, CHUNK] ids, spread evenly over the text."""
    if len(ids) < chunks * CHUNK:
        sys.exit(f"The text has {len(ids):,} tokens, but {chunks} chunks take {chunks * CHUNK:,}.")
    starts = np.linspace(0, len(ids) - CHUNK, chunks).astype(int)
    return np.array([ids[start : start + CHUNK] for start in starts], np.int32)


def float32_logits(target: str, ids: np.ndarray) -> np.ndarray:
    """Returns [positions, vocabulary] from transformers."""
    module = transformers.AutoModelForCausalLM.from_pretrained(target, dtype=torch.float32)
    with torch.inference_mode():
        rows = [module(torch.tensor(chunk[None]).long()).logits[0, SCORED] for chunk in ids]
    return torch.cat(rows).numpy()


def our_logits(model: Model, ids: np.ndarray) -> Iterator[np.ndarray]:
    for chunk in ids.tolist():
        runner = model.runner(1, CHUNK + _ROWS)
        runner.prefill({0: chunk[: SCORED.start]})
        for start in range(SCORED.start, SCORED.stop, _ROWS):
            chain = Tree.chain(chunk[start : min(start + _ROWS, SCORED.stop)])
            logits = runner.extend({0: chain})[0]
            yield from (np.array(logits[row]) for row in range(len(chain)))
            runner.commit({0: range(len(chain))})


def _row(vocabulary: int) -> np.dtype:
    return np.dtype(
        [("scale", "f4"), ("floor", "f4"), ("steps", "u2", vocabulary + vocabulary % 2)]
    )


def write_reference(path: Path, ids: np.ndarray, logits: np.ndarray) -> None:
    vocabulary = logits.shape[1]
    rows = np.zeros(len(logits), _row(vocabulary))
    for row, scores in zip(rows, logits, strict=True):
        log_p = log_softmax(scores.astype(float))
        floor = max(log_p.min(), log_p.max() - _SPAN)
        row["floor"], row["scale"] = floor, (scale := (log_p.max() - floor) / 65535)
        row["steps"][:vocabulary] = np.rint(np.maximum(log_p - floor, 0) / scale)
    sizes = np.array([CHUNK, vocabulary, len(ids)], np.int32)
    partial = path.with_suffix(".part")
    partial.write_bytes(b"_logits_" + sizes.tobytes() + ids.tobytes() + rows.tobytes())
    partial.replace(path)


def score(path: Path, logits: Iterator[np.ndarray]) -> dict[str, float]:
    """Returns the mean KL, its standard error and the share of positions with the same top."""
    chunk, vocabulary, chunks = np.fromfile(path, np.int32, 3, offset=8).tolist()
    rows = np.fromfile(path, _row(vocabulary), offset=20 + 4 * chunk * chunks)
    divergences, same = [], 0
    for row, scores in zip(rows, logits, strict=True):
        log_p = float(row["scale"]) * row["steps"][:vocabulary] + float(row["floor"])
        terms = np.exp(log_p) * (log_p - log_softmax(scores.astype(float)))
        divergences.append(terms[log_p > -_SPAN].sum())
        same += int(log_p.argmax() == scores.argmax())
    error = float(np.std(divergences, ddof=1) / len(rows) ** 0.5)
    return {"kl": float(np.mean(divergences)), "kl_error": error, "same_top": same / len(rows)}


def score_gguf(path: Path, program: str, gguf: Path) -> dict[str, float]:
    flags = ["-m", gguf, "-c", CHUNK, "-b", CHUNK, "-t", torch.get_num_threads()]
    flags += ["--kl-divergence", "--kl-divergence-base", path]
    done = subprocess.run([program, *map(str, flags)], capture_output=True, check=False)
    said = (done.stderr + done.stdout).decode(errors="replace")
    mean = re.search(r"Mean +KLD: +(\S+) ± +(\S+)", said)
    top = re.search(r"Same top p: +(\S+)", said)
    if not (mean and top) or "inconsistent vocabulary" in said:
        sys.exit(f"{program} did not score {gguf}. Its last words:\n{said[-1000:]}")
    return {"kl": float(mean[1]), "kl_error": float(mean[2]), "same_top": float(top[1]) / 100}


def reference(target: str, ids: np.ndarray, folder: Path) -> Path:
    """Returns the reference's file, which later runs on the same model and ids find again."""
    path = folder / f"{hashlib.sha256(target.encode() + ids.tobytes()).hexdigest()[:16]}.kld"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        write_reference(path, ids, float32_logits(target, ids))
    return path


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", type=Path, help="held-out text, in UTF-8")
    parser.add_argument("--target", default=TARGET)
    parser.add_argument("--precision", nargs="*", choices=PRECISIONS, default=list(PRECISIONS))
    parser.add_argument("--llama-perplexity", default="llama-perplexity", metavar="PROGRAM")
    parser.add_argument("--gguf", nargs="+", type=Path, default=[], help="the target's files")
    parser.add_argument("--chunks", type=int, default=8, help="each has 127 scored positions")
    parser.add_argument("--keep", type=Path, default=cache_folder(), help="the reference's folder")
    asked = parser.parse_args(arguments)
    if missing := [file for file in (asked.text, *asked.gguf) if not file.is_file()]:
        parser.error(f"there is no file {missing[0]}")
    if asked.gguf and not shutil.which(asked.llama_perplexity):
        parser.error(f"there is no program {asked.llama_perplexity}")
    if asked.chunks < 1:
        parser.error("--chunks must be at least 1")

    tokenizer = transformers.AutoTokenizer.from_pretrained(asked.target)
    ids = cut(tokenizer.encode(asked.text.read_text("utf-8"), verbose=False), asked.chunks)
    # llama-perplexity starts each chunk with the BOS of a model that wants one.
    if tokenizer.encode("a")[0] == tokenizer.bos_token_id:
        ids[:, 0] = tokenizer.bos_token_id
    path = reference(asked.target, ids, asked.keep)
    found: dict[str, Any] = {"specdec": {}, "llama.cpp": {}}
    for name in asked.precision:
        options = LoadOptions.parse({"device": "cpu", **PRECISIONS[name]})
        model = LoadedPair.load(asked.target, None, None, options).target
        found["specdec"][name] = score(path, our_logits(model, ids))
        print(name, found["specdec"][name], file=sys.stderr)
        del model
    for gguf in asked.gguf:
        found["llama.cpp"][gguf.name] = score_gguf(path, asked.llama_perplexity, gguf)
        print(gguf.name, found["llama.cpp"][gguf.name], file=sys.stderr)
    about = {"target": asked.target, "text": asked.text.name, "positions": ids[:, SCORED].size}
    print(json.dumps(about | found, indent=1))


if __name__ == "__main__":
    main()
