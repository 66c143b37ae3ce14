"""Models' names as people paste them, and formats that we do not read."""

import json

import pytest

from specdec import SpecdecError
from specdec.loading.naming import tidy
from tests.support import GPT2, PROMPT, decoder, plain

PAGE = f"https://huggingface.co/{GPT2}"


@pytest.mark.parametrize(
    "pasted",
    [
        *(PAGE + rest for rest in ("", "/", ".git", "?library=transformers", "#uses")),
        *(PAGE + rest for rest in ("/tree/main", "/blob/main/config.json", "/discussions/3")),
        *(start + GPT2 for start in ("huggingface.co/", "hf.co/", "hf://", "hf://models/")),
        *(f" {GPT2}\n", f'"{GPT2}"', f"\u201c{GPT2}\u201d", f"\u200b{GPT2}", f"{GPT2}/"),
    ],
)
def test_a_pasted_name_is_its_hub_id(pasted):
    assert tidy(pasted) == GPT2


def test_a_folder_may_come_in_quotes(target, tmp_path):
    target.save_pretrained(tmp_path / "my model")
    pair = decoder(f'\u202a"{tmp_path / "my model"}"', runner="reference")
    assert pair.generate(PROMPT, max_new_tokens=3, gamma=1).token_ids == plain(target, PROMPT, 3)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (f"{PAGE}/tree/main/onnx", f"is a subfolder.*hf download {GPT2}"),
        (f"{GPT2}@", "'' is not a revision"),
        (f"{GPT2}@..%2F..%2Fx", "is not a revision"),
        ("https://huggingface.co/datasets/a/b", "not a model's page"),
        ("https://example.invalid/a/b", "not an address on huggingface.co"),
        ("https://huggingface.co/a/b/resolve/main/b.Q4.gguf?download=true", "in GGUF format"),
        ("hf.co/a/b-GGUF:Q4_K_M", "in GGUF format"),
        (r"C:\models\b.GGUF", "in GGUF format"),
    ],
)
def test_a_name_that_cannot_be_loaded_says_what_it_is(name, cause):
    with pytest.raises(SpecdecError, match=cause):
        decoder(name)


@pytest.mark.parametrize(("file", "kind"), [("b.gguf", "GGUF"), ("model.onnx", "ONNX")])
def test_another_format_is_named_as_a_file_or_in_a_folder(target, tmp_path, file, kind):
    (tmp_path / file).write_bytes(b"GGUF")
    says = f"in {kind} format.*config.json and safetensors"
    for name in (tmp_path / file, tmp_path):
        with pytest.raises(SpecdecError, match=says):
            decoder(name)
    target.config.save_pretrained(tmp_path)
    with pytest.raises(SpecdecError, match=says):
        decoder(tmp_path)


def test_a_models_file_points_to_its_folder(target, tmp_path):
    target.save_pretrained(tmp_path)
    with pytest.raises(SpecdecError, match=r"is a file\. Give the folder"):
        decoder(tmp_path / "model.safetensors")


def test_mlx_weights_are_named(target, tmp_path):
    config = target.config.to_dict() | {"quantization": {"group_size": 64, "bits": 4}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(SpecdecError, match="in MLX format"):
        decoder(tmp_path)
