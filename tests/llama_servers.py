"""Starts real llama-server processes, on a tiny random Llama that is written on the spot."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
import urllib.request

import gguf
import numpy as np
import pytest

KEY = "sk-tiny-llama-0123456789"
_TEXT = "the a sky is blue red why sun light air we see it by day night and of to so"
WORDS = _TEXT.split()
WIDTH, HEADS, CONTEXT, SLOTS = 64, 2, 2048, 2
# The template shows each value that reaches it, as a word that the model knows.
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    "{% if enable_thinking %}why why {% endif %}assistant:"
)


def program():
    """.ci/run names the program, so there a missing one fails the tests and does not skip them."""
    found = os.environ.get("SPECDEC_LLAMA_SERVER") or shutil.which("llama-server")
    return found or pytest.skip("It needs llama-server, on the PATH or in SPECDEC_LLAMA_SERVER.")


def write_gguf(path, blur=0.0):
    """The model writes only whole words, and never ends. A blurred one mostly agrees with it."""
    special, bytes_ = ["<unk>", "<s>", "</s>"], [f"<0x{byte:02X}>" for byte in range(256)]
    tokens = [*special, *bytes_, "▁", *(f"▁{word}" for word in WORDS)]
    kinds = [gguf.TokenType.UNKNOWN, *[gguf.TokenType.CONTROL] * 2, *[gguf.TokenType.BYTE] * 256]
    file = gguf.GGUFWriter(path, "llama")
    file.add_context_length(CONTEXT)
    file.add_embedding_length(WIDTH)
    file.add_feed_forward_length(WIDTH)
    file.add_block_count(1)
    file.add_head_count(HEADS)
    file.add_layer_norm_rms_eps(1e-5)
    file.add_tokenizer_model("llama")
    file.add_token_list(tokens)
    file.add_token_scores([0.0] * len(tokens))
    file.add_token_types(kinds + [gguf.TokenType.NORMAL] * (len(tokens) - len(kinds)))
    file.add_chat_template(TEMPLATE)

    own, noise = np.random.default_rng(0), np.random.default_rng(1)

    def matrix(rows=WIDTH, scale=0.3):
        values = own.normal(size=(rows, WIDTH)) + blur * noise.normal(size=(rows, WIDTH))
        return (scale * values).astype(np.float32)

    output = matrix(len(tokens), 1.5)
    output[: -len(WORDS)] = 0
    tensors = {"token_embd": matrix(len(tokens), 1.0), "output": output}
    for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
        tensors[f"blk.0.{name}"] = matrix(scale=0.15)
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        tensors[name] = np.ones(WIDTH, np.float32)
    for name, tensor in tensors.items():
        file.add_tensor(f"{name}.weight", tensor)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
    return path


@contextlib.contextmanager
def llama_server(log, *flags):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program(), "--host", "127.0.0.1", "--port", port, "--api-key", KEY, *flags]
    command += ["--threads", 1, "--parallel", SLOTS, "--ctx-size", SLOTS * CONTEXT]
    command += ["--context-shift"]  # An answer can then go on until its reader leaves.
    url, direct = f"http://127.0.0.1:{port}", urllib.request.ProxyHandler({})
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 120
        while True:
            assert process.poll() is None, log.read_text(errors="replace")
            assert time.monotonic() < deadline
            with contextlib.suppress(OSError):
                urllib.request.build_opener(direct).open(f"{url}/health", timeout=5).close()
                break
            time.sleep(0.05)
        yield url
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def llama_pair(folder):
    """Yields the addresses of a server that drafts and of one that does not."""
    target, draft = write_gguf(folder / "tiny.gguf"), write_gguf(folder / "draft.gguf", blur=0.12)
    drafting = "--spec-type", "draft-simple", "--spec-draft-model", draft
    drafting += "--spec-draft-n-max", 3, "--spec-draft-p-min", 0
    with (
        llama_server(folder / "speculative.log", "--model", target, *drafting) as ours,
        llama_server(folder / "baseline.log", "--model", target) as theirs,
    ):
        yield ours, theirs
