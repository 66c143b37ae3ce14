"""Heads' logits against their makers' code, which also writes the files that we load."""

import copy

import pytest
import torch
import transformers

from specdec.heads.recognise import mtp_spec
from tests.heads.rounds import causal, play, qwen3, qwen3_5, randomised, spread, unrolled
from tests.makers import makers
from tests.support import tiny
from tests.tiny_heads import built, head_config, random_tensors, read_head

pytestmark = pytest.mark.slow

WINDOW = {"use_sliding_window": True, "sliding_window": 4}
MIXED = WINDOW | {"layer_types": ["sliding_attention", "full_attention"]}
# SpecForge lets a slot see past its window within the block, and z-lab, whose layout it is, does
# not. They agree on any window that is as wide as the block.
WIDE = MIXED | {"sliding_window": 5}
SCALED = {"rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 1024}
YARN = SCALED | {"rope_type": "yarn", "beta_fast": 32, "beta_slow": 1}
LLAMA3 = SCALED | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}


def within(section, changes):
    return {f"{section}__{key}": value for key, value in changes.items()}


def nested(**changes):
    return within("transformer_layer_config", changes)


@pytest.fixture(scope="module")
def target():
    return qwen3()


def flat_config(kind, layout, target, **changes):
    config = copy.deepcopy(head_config(layout, target.config, **changes))
    del config["model_type"]
    return kind(**config, bos_token_id=None, eos_token_id=None)


def reloaded(model, folder, target):
    model.save_pretrained(folder)
    return read_head(folder, target)


def reduce_vocabulary(model, count):
    chosen = torch.randperm(100)[:count].sort().values
    model.t2d = torch.zeros(100, dtype=torch.bool).index_fill(0, chosen, True)
    model.d2t = chosen - torch.arange(count)


def block_inputs(target, text, features, scale=1.0):
    return {
        "noise_embedding": target.model.embed_tokens(torch.tensor([text[-1:] + [99] * 4])) * scale,
        "target_hidden": features[None],
        "position_ids": torch.arange(len(features) + 5)[None],
    }


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"attention_bias": True, "rope_parameters": YARN},
        {"dflash_config__block_size": 5, "block_size": 9},
        MIXED,
        MIXED | {"is_causal": False},
        MIXED | {"is_causal": True},
        WINDOW | {"max_window_layers": 1},
        {"dflash_config__input_embedding_scale": 3.0, "dflash_config__output_multiplier": 0.5},
        {"output_multiplier": 2.0, "final_logit_softcapping": 3.0},
    ],
    ids=str,
)
def test_z_labs_dflash(target, tmp_path, changes):
    config = flat_config(transformers.Qwen3Config, "z-lab", target, **changes)
    model = randomised(makers("dflash.model").DFlashDraftModel(config))
    scale = config.dflash_config.get("input_embedding_scale", 1.0)

    def oracle(text, features, branch):
        z = model(**block_inputs(target, text, features, scale))
        return model.compute_logits(z, target.lm_head)[0, 1 + len(branch)], None

    play(reloaded(model, tmp_path, target), oracle)


@pytest.mark.parametrize("ids", [[4, 0, 5], None])
@torch.no_grad()
def test_z_labs_own_loop_with_its_cache_taps_and_slots(tmp_path, ids):
    dflash = makers("dflash.model")
    target = tiny("qwen3", num_hidden_layers=6, vocab_size=4)  # A random head is often right.
    config = flat_config(transformers.Qwen3Config, "z-lab", target)
    config.dflash_config = {"mask_token_id": 3} | ({"target_layer_ids": ids} if ids else {})
    model = randomised(dflash.DFlashDraftModel(config))
    head, rounds = reloaded(model, tmp_path, target), []

    def record(module, args, inputs, z):
        if z.shape[1] == 5:  # Their last blocks are cut short.
            rounds.append((int(inputs["position_ids"][0, -5]), target.lm_head(z[0, 1:])))

    model.register_forward_hook(record, with_kwargs=True)
    text = dflash.dflash_generate(model, target, torch.tensor([[1, 0, 2]]), 60, None, 1.0).clone()
    states = target(text, output_hidden_states=True).hidden_states
    features, text = torch.cat([states[tap][0] for tap in head.spec.taps], 1), text[0].tolist()
    state, gains = head.state(70), set()
    for anchor, logits in rounds:
        gains.add(anchor - state.length)
        state.read(text[state.length : anchor], features[state.length : anchor])
        ours = [state.begin(text[anchor], 4).logits, state.extend([0] * 3, [0, 1, 2]).logits]
        torch.testing.assert_close(torch.cat(ours), logits, atol=5e-4, rtol=1e-4)
    assert {1, 2} <= gains  # Some rounds kept no draft, and some kept one.


@pytest.mark.parametrize(
    ("layout", "changes"),
    [
        ("z-lab", {}),
        ("z-lab", WIDE),
        ("specforge-dspark", {}),
        ("specforge-dspark", WIDE),
        ("specforge-dspark", {"dflash_config__markov_head_type": "gated"}),
        ("specforge-dspark", {"dflash_config__markov_head_type": "rnn"}),
        ("specforge-dspark", {"dflash_config__confidence_head_with_markov": False}),
        ("specforge-dspark", {"dflash_config__enable_confidence_head": False}),
    ],
    ids=str,
)
def test_specforges_block_heads(target, tmp_path, layout, changes):
    mask = makers("specforge.algorithms.common.dflash_family_model").create_dflash_sdpa_mask
    config = flat_config(transformers.Qwen3Config, layout, target, **changes)
    model = randomised(getattr(makers("specforge.modeling.draft"), config.architectures[0])(config))
    first = 1 if layout == "z-lab" else 0

    def oracle(text, features, branch):
        block = torch.tensor([[len(features)]]), torch.tensor([[True]]), len(features), 5, "cpu"
        masks = {"full_attention": mask(*block), "sliding_attention": mask(*block, 5)}
        z = model(**block_inputs(target, text, features), attention_mask=masks)
        z, previous = z[:, first : first + len(branch) + 1], torch.tensor([text[-1:] + branch])
        logits = model.apply_logits_head(
            target.lm_head(z), prev_token_ids=previous, hidden_states=z
        )
        score = model.predict_confidence(z, prev_token_ids=previous)
        return logits[0, -1], None if score is None else score[0, -1].sigmoid()

    play(reloaded(model, tmp_path, target), oracle)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"draft_vocab_size": 100},
        {"fc_norm": True},
        {"norm_output": False},
        {"rope_parameters": LLAMA3},
        {"rope_parameters": {"rope_type": "linear", "rope_theta": 500.0, "factor": 2.0}},
        {"hidden_size": 32, "target_hidden_size": 48},
    ],
    ids=str,
)
def test_specforges_eagle(target, tmp_path, changes):
    config = flat_config(transformers.LlamaConfig, "specforge-eagle3", target, **changes)
    model = randomised(makers("specforge.modeling.draft").LlamaForCausalLMEagle3(config))
    reduce_vocabulary(model, config.draft_vocab_size)
    if config.hidden_size == 48:
        model.embed_tokens.load_state_dict(target.model.embed_tokens.state_dict())

    def oracle(text, features, branch):
        """Their training unrolls a draft from every row at once. The last row's is ours."""
        rows, count, cache = model.project_hidden_states(features[None]), len(features), [[], []]
        for depth in range(len(branch) + 1):
            embedded = model.embed_input_ids(torch.tensor([(text + branch)[1 + depth :][:count]]))
            rows = model.backbone(embedded, rows, cache, causal(count), torch.arange(count)[None])
        return spread(model.compute_logits(rows)[0, -1], model.t2d), None

    play(reloaded(model, tmp_path, target), oracle)


def speculator(layout, target, **changes):
    models, kind = makers("speculators.models"), layout.partition("-")[2]
    name = {"dflash": "DFlash", "dspark": "DSpark", "eagle3": "Eagle3"}[kind]
    general = makers("speculators.config")
    proposal = makers("speculators.proposals.greedy").GreedyTokenProposalConfig()
    config = getattr(models, f"{name}SpeculatorConfig")(
        **copy.deepcopy(head_config(layout, target.config, **changes)),
        speculators_config=general.SpeculatorsConfig(
            algorithm=kind,
            proposal_methods=[proposal],
            default_proposal_method="greedy",
            verifier=general.VerifierConfig(name_or_path=None, architectures=[]),
        ),
    )
    config.transformer_layer_config._attn_implementation = "eager"
    model = randomised(getattr(models, f"{name}DraftModel")(config))
    if not getattr(config, "embed_requires_grad", False):
        model.embed_tokens.load_state_dict(target.model.embed_tokens.state_dict())
    if model.use_draft_vocab:
        reduce_vocabulary(model, config.draft_vocab_size)
    elif kind != "eagle3":
        model.lm_head.load_state_dict(target.lm_head.state_dict())
    return model


def padded(features, length):
    return torch.nn.functional.pad(features, (0, 0, 0, length - len(features)))[None]


@pytest.mark.parametrize(
    ("layout", "changes"),
    [
        ("speculators-dflash", {}),
        ("speculators-dflash", {"draft_vocab_size": 100, "sample_from_anchor": True}),
        ("speculators-dflash", nested(**MIXED)),
        ("speculators-dflash", nested(**MIXED) | {"sliding_window_non_causal": True}),
        ("speculators-dflash", nested(model_type="llama", attention_bias=True)),
        ("speculators-dspark", {}),
        ("speculators-dspark", {"markov_head_type": "gated", "draft_vocab_size": 100}),
        ("speculators-dspark", {"markov_head_type": "rnn"}),
        ("speculators-dspark", {"markov_head_type": "rnn", "sample_from_anchor": False}),
        ("speculators-dspark", {"markov_rank": 0, "confidence_head_with_markov": False}),
    ],
    ids=str,
)
def test_speculators_block_heads(target, tmp_path, monkeypatch, layout, changes):
    model, seen = speculator(layout, target, **changes), {}

    def keep(logits, targets, third, *args, **kwargs):
        seen.update(logits=logits, scores=third if "dspark" in layout else None)
        return None, None

    monkeypatch.setattr(makers(type(model).__module__), "compute_metrics", keep)

    def oracle(text, features, branch):
        """Their training picks its anchors from the loss mask, which here allows only ours."""
        length = len(text) + 5
        model(
            hidden_states=padded(features, length),
            input_ids=torch.tensor([(text + branch + [0] * 5)[:length]]),
            loss_mask=(torch.arange(length) == len(features))[None].float(),
            verifier_last_hidden_states=torch.zeros(1, length, 48),
            document_ids=torch.zeros(1, length, dtype=torch.long),
            max_anchors=1,
        )
        slot, scores = len(branch) + (not model.config.sample_from_anchor), seen["scores"]
        confidence = None if scores is None else scores[0, slot].sigmoid()
        return spread(seen["logits"][0, slot], model.t2d), confidence

    play(reloaded(model, tmp_path, target), oracle)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        nested(model_type="llama", attention_bias=True, mlp_bias=True),
        nested(num_hidden_layers=2, **MIXED),
        nested(layer_types=["sliding_attention"], **WINDOW),
        nested(num_hidden_layers=3),
        {"norm_before_residual": True},
        {"norm_before_fc": True},
        {"fc_norm": True, "eagle_aux_hidden_state_layer_ids": [1, 2, 4, 6]},
        {"norm_output": True},
        {"draft_vocab_size": 100, "embed_requires_grad": True},
    ],
    ids=str,
)
def test_speculators_eagle(target, tmp_path, changes):
    model, steps = speculator("speculators-eagle3", target, **changes), []
    model.lm_head.register_forward_hook(lambda module, inputs, logits: steps.append(logits))

    def oracle(text, features, branch):
        tokens = torch.tensor([text[1:] + branch])
        hidden = padded(features, tokens.shape[1])
        model(hidden, tokens, torch.zeros_like(tokens), ttt_steps=len(branch) + 1)
        return spread(steps[-1][0, len(features) - 1], model.t2d), None

    play(reloaded(model, tmp_path, target), oracle)


@pytest.mark.parametrize("experts", [False, True])
def test_speculators_mtp_layer(experts):
    """Their training forgets a draft's earlier rows, so we unroll their layer as engines do."""
    target, converter = qwen3_5(experts), makers("speculators.convert.mtp.converter").MTPConverter
    spec = mtp_spec(target.config, "the target")
    stored = {f"mtp.{name}": tensor for name, tensor in random_tensors(spec).items()}
    theirs = {converter._remap_key(name): tensor for name, tensor in stored.items()}
    classes = makers("speculators.models.mtp.model_definitions").mtp_model_classes
    layer = classes[target.config.model_type].first_layer_class(target.config).eval()
    holder = torch.nn.ModuleDict({"mtp_layers": torch.nn.ModuleList([layer])})
    holder.load_state_dict(converter._fuse_moe_experts(theirs))

    def step(embedded, rows):
        positions = torch.arange(rows.shape[1])[None]
        rotation = target.model.rotary_emb(rows, positions.expand(3, 1, -1))
        y = layer(rows, embedded, causal(rows.shape[1]), positions, rotation)[0, -1]
        return target.lm_head(y), y

    play(built(spec, stored, target), unrolled(step, target.model.embed_tokens))
