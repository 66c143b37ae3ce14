"""Tiny random heads in each maker's layout, written to folders as they are published."""

import json
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file

from specdec.heads.build import build_head
from specdec.heads.recognise import head_spec, mtp_spec

BLOCKS = ["z-lab", "deepspec-dflash", "speculators-dflash"]
BLOCKS += ["specforge-dspark", "deepspec-dspark", "speculators-dspark", "liquid"]
LAYOUTS = [*BLOCKS, "specforge-eagle3", "deepspec-eagle3", "speculators-eagle3"]
FAMILIES = ["z-lab", "deepspec-dspark", "specforge-eagle3"]  # one layout of each


def head_config(layout, target, **changes):
    """Returns a config.json for this target's config. Changes go to `section__key` or `key`."""
    target = target.get_text_config()
    count, vocabulary = target.num_hidden_layers, target.vocab_size
    shape = {
        "model_type": "qwen3",
        "vocab_size": vocabulary,
        "hidden_size": target.hidden_size,
        "intermediate_size": 56,
        "num_hidden_layers": 1 if "eagle3" in layout else 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 10,
        "rms_norm_eps": 1e-5,
        "max_position_embeddings": 4096,
        "rope_parameters": {"rope_type": "default", "rope_theta": 500.0},
    }
    ids = [count - 2, 0] if count > 2 else [0, count - 1]
    block = {"target_layer_ids": ids, "mask_token_id": vocabulary - 1}
    markov = {"markov_rank": 6, "enable_confidence_head": True, "confidence_head_with_markov": True}
    flat = shape | {"block_size": 5, "num_target_layers": count}
    nested = {"transformer_layer_config": shape, "draft_vocab_size": vocabulary * 3 // 4}
    nested_block = nested | {
        "aux_hidden_state_layer_ids": [i + 1 for i in ids],
        "mask_token_id": vocabulary - 1,
        "block_size": 5,
    }
    three = [0, count // 2, count - 1]
    architecture, keys = {
        "z-lab": ("DFlashDraftModel", flat | {"dflash_config": block}),
        "specforge-dspark": ("DSparkDraftModel", flat | {"dflash_config": block | markov}),
        "deepspec-dflash": ("Qwen3DSparkModel", flat | block | {"markov_rank": 0}),
        "deepspec-dspark": ("Qwen3DSparkModel", flat | block | markov),
        "liquid": (
            "Lfm2DSparkDraftModel",
            flat | markov | {"dflash_config": block, "rope_is_neox_style": False},
        ),
        "speculators-dflash": ("DFlashDraftModel", nested_block | {"sample_from_anchor": False}),
        "speculators-dspark": (
            "DSparkDraftModel",
            nested_block | markov | {"sample_from_anchor": True},
        ),
        "specforge-eagle3": (
            "LlamaForCausalLMEagle3",
            shape
            | {"model_type": "llama", "draft_vocab_size": nested["draft_vocab_size"]}
            | {"eagle_config": {"eagle_aux_hidden_state_layer_ids": three}},
        ),
        "deepspec-eagle3": (
            "Qwen3Eagle3Model",
            shape | {"target_layer_ids": three, "num_target_layers": count},
        ),
        "speculators-eagle3": (
            "Eagle3DraftModel",
            nested | {"eagle_aux_hidden_state_layer_ids": three, "norm_before_residual": False},
        ),
    }[layout]
    config = {"architectures": [architecture], **keys}
    if layout.startswith("speculators"):
        config["speculators_model_type"] = layout.partition("-")[2]
    for key, value in changes.items():
        section, _, key = key.rpartition("__")
        (config.setdefault(section, {}) if section else config)[key] = value
    return config


def random_tensors(spec, seed=0):
    """Norms of 1 and biases of 0 would hide mistakes."""
    generator, tensors = torch.Generator().manual_seed(seed), {}
    for name, shape in spec.shapes().items():
        noise = torch.randn(shape, generator=generator)
        if len(shape) == 2:
            tensors[name] = noise * 1.5 / shape[1] ** 0.5
        else:
            tensors[name] = 0.3 * noise + ("norm" in name and spec.kind != "mtp")
    if (count := spec.draft_vocab_size) < spec.vocab_size:
        chosen = torch.randperm(spec.vocab_size, generator=generator)[:count].sort().values
        tensors["d2t"] = chosen - torch.arange(count)
        tensors["t2d"] = torch.zeros(spec.vocab_size, dtype=torch.bool).index_fill(0, chosen, True)
    return tensors


def write_head(folder, layout, target, seed=0, **changes):
    """`target` is a config. DeepSpec's copies of its tables are zeros, and must not be used."""
    config = head_config(layout, target, **changes)
    spec = head_spec(layout, config, target, "the target")
    tensors = random_tensors(spec, seed)
    if layout.startswith("deepspec"):
        for name in ("embed_tokens.weight", "lm_head.weight"):
            tensors[name] = torch.zeros(spec.vocab_size, spec.tap_width)
    if layout == "specforge-eagle3":
        tensors = {name.replace("layers.0.", "midlayer."): t for name, t in tensors.items()}
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(tensors, folder / "model.safetensors")
    return folder


def add_mtp(folder, seed=0):
    """Puts a head into the folder of a Qwen3.5 that was saved in one file."""
    folder = Path(folder)
    config = json.loads((folder / "config.json").read_text())
    config.get("text_config", config)["mtp_num_hidden_layers"] = 1
    (folder / "config.json").write_text(json.dumps(config))
    spec = mtp_spec(transformers.AutoConfig.from_pretrained(folder), str(folder))
    tensors = {name: t.clone() for name, t in load_file(folder / "model.safetensors").items()}
    tensors |= {f"mtp.{name}": t for name, t in random_tensors(spec, seed).items()}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


class ModelTables:
    """The tables of a transformers model, without a back end."""

    def __init__(self, model):
        self.device, self.dtype = model.device, model.dtype
        self.embed, self._output = model.get_input_embeddings(), model.get_output_embeddings()

    def logits(self, hidden):
        return self._output(hidden).float()


def built(spec, tensors, target):
    return build_head(spec, {name: t.clone for name, t in tensors.items()}, ModelTables(target))


def read_head(folder, target):
    """Loads a head for a transformers model, on torch's own kernels."""
    config = json.loads((Path(folder) / "config.json").read_text())
    spec = head_spec(str(folder), config, target.config, "the target")
    return built(spec, load_file(Path(folder) / "model.safetensors"), target)
