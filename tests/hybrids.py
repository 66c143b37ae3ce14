"""A tiny random model of each hybrid architecture."""

import json

import pytest
import torch
import transformers

from tests.architectures import config_of

_LINEAR = ["linear_attention", "full_attention", "linear_attention"]
_SHARED = {"num_hidden_layers": 3, "num_key_value_heads": 2, "max_position_embeddings": 640}
_DELTA_NET = _SHARED | {
    "layer_types": _LINEAR,
    "head_dim": 24,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 12,
    "linear_value_head_dim": 8,
}
_ROPE = {"rope_type": "default", "rope_theta": 10000.0, "partial_rotary_factor": 0.25}
_QWEN3_5 = _DELTA_NET | {"rope_parameters": _ROPE | {"mrope_section": [1, 1, 1]}}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
_QWEN_EXPERTS = _EXPERTS | {"shared_expert_intermediate_size": 16}
_LFM2 = _SHARED | {"layer_types": ["conv", "full_attention", "conv"]}
HYBRIDS = {
    "qwen3_5_text": _QWEN3_5,
    "lfm2": _LFM2 | {"block_auto_adjust_ff_dim": False, "conv_bias": True},
    "qwen3_5_moe_text": _QWEN3_5 | _QWEN_EXPERTS,
    "qwen3_next": _DELTA_NET | _QWEN_EXPERTS,
    "lfm2_moe": _LFM2 | _EXPERTS | {"num_dense_layers": 1},
}
_VISION = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1, "patch_size": 2}
IS_TOO_OLD = tuple(map(int, transformers.__version__.split(".")[:2])) < (5, 25)


def hybrid_config(kind, **changes):
    """The kinds qwen3_5 and qwen3_5_moe are multimodal, as those models are published."""
    if kind in HYBRIDS:
        return config_of(kind, **HYBRIDS[kind] | changes)
    text = hybrid_config(f"{kind}_text", **changes)
    return transformers.AutoConfig.for_model(
        kind,
        text_config=text.to_dict(),
        vision_config=_VISION | {"out_hidden_size": 32, "num_position_embeddings": 4},
        tie_word_embeddings=text.tie_word_embeddings,
    )


def hybrid(kind="qwen3_5_text", **changes):
    if IS_TOO_OLD and kind.startswith("qwen"):
        pytest.skip("A delta net needs transformers 5.25.")
    text, seeing = transformers.AutoModelForCausalLM, transformers.AutoModelForImageTextToText
    torch.manual_seed(0)
    model = (text if kind in HYBRIDS else seeing).from_config(hybrid_config(kind, **changes)).eval()
    for name, parameter in model.named_parameters():  # Norms of 1 would hide mistakes.
        if name.endswith("A_log"):  # As it is drawn, a state would forget a wrong token at once.
            parameter.data.fill_(-3)
        parameter.data += 0.25 * torch.randn_like(parameter)
    return model


def publish(model, folder, eos=None):
    """Saves a multimodal model as Qwen3.5's makers do, whose text config alone names a dtype."""
    model.bfloat16().save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    config = json.loads((folder / "config.json").read_text())
    config["text_config"] |= {"dtype": config.pop("dtype"), "eos_token_id": eos}
    (folder / "config.json").write_text(json.dumps(config))
    return folder
