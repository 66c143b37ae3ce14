"""Heads' logits against transformers' own layers. test_makers.py has the makers' code."""

import pytest
import torch
import transformers
from safetensors.torch import load_file
from transformers.modeling_layers import MtpLayer
from transformers.models.llama import modeling_llama as llama

from specdec.heads.recognise import mtp_spec
from tests.heads.rounds import causal, play, qwen3, qwen3_5, randomised, spread, unrolled
from tests.tiny_heads import BLOCKS, built, head_config, read_head, write_head

YARN = {
    "rope_type": "yarn",
    "rope_theta": 500.0,
    "factor": 4.0,
    "original_max_position_embeddings": 1024,
}
SHAPE = {
    "hidden_size": 48,
    "intermediate_size": 56,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 10,
    "rms_norm_eps": 1e-5,
    "max_position_embeddings": 4096,
}


@pytest.fixture(scope="module")
def target():
    return qwen3()


def backbone(tensors, rope):
    """transformers has DFlash's backbone under another name."""
    config = transformers.MuseGlimmerAssistantConfig(
        **SHAPE,
        num_hidden_layers=2,
        layer_types=["full_attention"] * 2,
        target_layer_ids=[4, 0],
        rope_parameters=dict(rope),
    )
    model = transformers.MuseGlimmerAssistantModel(config).eval()
    tensors = tensors | {
        "encoder.fc.weight": tensors["fc.weight"],
        "encoder.output_norm_enc.weight": tensors["hidden_norm.weight"],
    }
    model.load_state_dict({name: tensors[name] for name in model.state_dict()})
    return model


def in_halves(tensors):
    """Reorders queries and keys, so that rotating halves does what rotating neighbours did."""
    order = [0, 2, 4, 6, 8, 1, 3, 5, 7, 9]
    return {
        name: tensor.unflatten(0, (-1, 10))[:, order].flatten(0, 1)
        if ".q_" in name or ".k_" in name
        else tensor
        for name, tensor in tensors.items()
    }


@pytest.mark.parametrize(
    ("layout", "changes"), [*((each, {}) for each in BLOCKS), ("z-lab", {"rope_parameters": YARN})]
)
def test_a_block_head_equals_transformers_backbone(target, tmp_path, layout, changes):
    folder = write_head(tmp_path, layout, target.config, **changes)
    stored = load_file(folder / "model.safetensors")
    rope = changes.get("rope_parameters", {"rope_type": "default", "rope_theta": 500.0})
    model = backbone(in_halves(stored) if layout == "liquid" else stored, rope)
    output = stored["lm_head.weight"] if "t2d" in stored else target.lm_head.weight
    first_slot = 1 if layout in ("z-lab", "speculators-dflash") else 0

    def oracle(text, features, branch):
        block = target.model.embed_tokens(torch.tensor([[text[-1], 99, 99, 99, 99]]))
        z = model(block, features[None], use_cache=False)[0][0, first_slot + len(branch)]
        logits, confidence = output @ z, None
        if "dspark" in layout or layout == "liquid":
            previous = stored["markov_head.markov_w1.weight"][[*text, *branch][-1]]
            logits = logits + stored["markov_head.markov_w2.weight"] @ previous
            score = stored["confidence_head.proj.weight"][0] @ torch.cat([z, previous])
            confidence = (score + stored["confidence_head.proj.bias"][0]).sigmoid()
        return spread(logits, stored.get("t2d")), confidence

    head = read_head(folder, target)
    assert head.spec.block == 5 - first_slot
    play(head, oracle)


@pytest.mark.parametrize("layout", ["specforge-eagle3", "deepspec-eagle3"])
def test_eagle_equals_transformers_layer_with_wider_inputs(target, tmp_path, layout):
    folder = write_head(tmp_path, layout, target.config)
    stored = load_file(folder / "model.safetensors")
    rope = head_config(layout, target.config)["rope_parameters"]
    if layout == "specforge-eagle3":
        config = transformers.LlamaConfig(**SHAPE, rope_parameters=rope)
        kind, prefix, output = llama.LlamaDecoderLayer, "midlayer.", stored["lm_head.weight"]
    else:
        config = transformers.Qwen3Config(**SHAPE, rope_parameters=rope)
        kind, prefix, output = type(target.model.layers[0]), "layers.0.", target.lm_head.weight
    config._attn_implementation = "eager"
    layer, rotary = kind(config, 0), llama.LlamaRotaryEmbedding(config)
    layer.hidden_norm, norm = (llama.LlamaRMSNorm(48, 1e-5) for _ in range(2))
    norm.weight.data = stored["norm.weight"]
    for name, parameter in layer.named_parameters():
        parameter.data = stored[prefix + name]

    def step(embedded, rows):
        inputs = torch.cat([layer.input_layernorm(embedded), layer.hidden_norm(rows)], dim=-1)
        rotation = rotary(rows, torch.arange(rows.shape[1])[None])
        y = rows + layer.self_attn(inputs, rotation, causal(rows.shape[1]))[0]
        y = (y + layer.mlp(layer.post_attention_layernorm(y)))[0, -1]
        return spread(output @ norm(y), stored.get("t2d")), y

    oracle = unrolled(step, target.model.embed_tokens, lambda taps: taps @ stored["fc.weight"].T)
    play(read_head(folder, target), oracle)


@pytest.mark.parametrize("experts", [None, "stacked", "apart"])
def test_mtp_equals_transformers_mtp_layer(experts):
    target = qwen3_5(bool(experts))
    model = target.model
    layer = randomised(MtpLayer(target.config, type(model.layers[1]), type(model.norm), 1))
    published = {
        "enorm": "pre_fc_norm_embedding",
        "hnorm": "pre_fc_norm_hidden",
        "eh_proj": "fc",
        "mtp_block": "layers.0",
        "post_norm": "norm",
    }
    stored = target.state_dict()
    for name, tensor in layer.state_dict().items():
        part, _, rest = name.partition(".")
        stored[f"mtp.{published[part]}.{rest}"] = tensor
    if experts == "apart":
        prefix = "mtp.layers.0.mlp.experts"
        parts = [
            *stored.pop(f"{prefix}.gate_up_proj").chunk(2, 1),
            stored.pop(f"{prefix}.down_proj"),
        ]
        for part, stack in zip(("gate", "up", "down"), parts, strict=True):
            stored |= {f"{prefix}.{i}.{part}_proj.weight": each for i, each in enumerate(stack)}

    def step(embedded, rows):
        positions = torch.arange(rows.shape[1])[None]
        rotation = model.rotary_emb(rows, positions.expand(3, 1, -1))
        y = layer(embedded, rows, rotation, causal(rows.shape[1]), positions, None)[0, -1]
        return target.lm_head(y), y

    head = built(mtp_spec(target.config, "the target"), stored, target)
    assert head.spec.taps == (2,)
    play(head, unrolled(step, model.embed_tokens))
