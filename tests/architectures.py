"""A tiny random model of each architecture."""

import copy

import torch
import transformers

WINDOW = 6
_SIZES = {
    "vocab_size": 100,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 64,
    "bos_token_id": None,
    "eos_token_id": None,
    "pad_token_id": None,
}
_GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
_SLIDING = _GROUPED | {"sliding_window": WINDOW}
_MIXED = _SLIDING | {"layer_types": ["sliding_attention", "full_attention"]}
_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
_QWEN_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
_QWEN_WINDOW = {"use_sliding_window": True}
_LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 10000.0,
    "short_factor": [1.0, 1.2, 1.4, 1.6],
    "long_factor": [2.0, 3.0, 4.0, 5.0],
}

# What each changes of the sizes above.
KINDS = {
    "bloom": {},
    "cohere": _GROUPED,
    "cohere2": _MIXED,
    "falcon": {},
    "gemma": _GROUPED,
    "gemma2": _MIXED,
    "gemma3_text": _MIXED,
    "gemma3n_text": _SLIDING
    | {
        "num_hidden_layers": 4,
        "num_kv_shared_layers": 2,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "activation_sparsity_pattern": [0.0] * 4,
        "vocab_size_per_layer_input": 100,
        "hidden_size_per_layer_input": 8,
        "laurel_rank": 4,
    },
    "glm4": _GROUPED,
    "gpt2": {},
    "gpt_bigcode": {},
    "gpt_neo": {"window_size": WINDOW, "attention_types": [[["global", "local"], 1]]},
    "gpt_neox": {},
    "gpt_oss": _MIXED | _EXPERTS,
    "granite": _GROUPED,
    "granitemoe": _GROUPED | _EXPERTS,
    "llama": _GROUPED,
    "llama4_text": _GROUPED
    | {"attention_chunk_size": WINDOW, "intermediate_size_mlp": 48, "num_local_experts": 2},
    "ministral": _MIXED,
    "mistral": _SLIDING,
    "mixtral": _SLIDING | _EXPERTS,
    "olmo": _GROUPED,
    "olmo2": _GROUPED,
    "olmo3": _MIXED,
    "olmoe": _GROUPED | _QWEN_EXPERTS,
    "opt": {"ffn_dim": 48},
    "phi": _GROUPED,
    "phi3": _SLIDING,
    "phimoe": _SLIDING | _EXPERTS,
    "qwen2": _MIXED | _QWEN_WINDOW,
    "qwen2_moe": _MIXED | _QWEN_WINDOW | _QWEN_EXPERTS | {"shared_expert_intermediate_size": 16},
    "qwen3": _MIXED | _QWEN_WINDOW,
    "qwen3_moe": _SLIDING | _QWEN_WINDOW | _QWEN_EXPERTS,
    "roberta": {"is_decoder": True, "pad_token_id": 1},
    "smollm3": _MIXED | _QWEN_WINDOW | {"no_rope_layers": [0, 1]},
    "stablelm": _GROUPED,
    "starcoder2": _SLIDING,
}
# Each rescales its positions past 32.
RESCALING = {
    "llama": {
        "max_position_embeddings": 32,
        "rope_parameters": {"rope_type": "dynamic", "rope_theta": 10000.0, "factor": 2.0},
    },
    "phi3": {"original_max_position_embeddings": 32, "rope_parameters": _LONGROPE},
}


def config_of(kind, **changes):
    if kind == "gemma3":
        vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
        return transformers.Gemma3Config(
            text_config=config_of("gemma3_text", **changes).to_dict(),
            vision_config=vision | {"num_attention_heads": 1, "image_size": 8, "patch_size": 4},
            mm_tokens_per_image=4,
            tie_word_embeddings=False,
        )
    # Tied to the embeddings, a random output layer would only repeat the last token.
    values = _SIZES | {"tie_word_embeddings": False} | KINDS.get(kind, {}) | changes
    return transformers.AutoConfig.for_model(kind, **copy.deepcopy(values))


def build(kind, auto=transformers.AutoModelForCausalLM, **changes):
    torch.manual_seed(0)
    model = auto.from_config(config_of(kind, **changes)).eval()
    for name, parameter in model.named_parameters():  # so that every token of a text matters
        parameter.data += (0.02 if name.endswith("bias") else 0.25) * torch.randn_like(parameter)
    return model
