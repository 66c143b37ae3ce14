import pytest
import torch
import transformers

from specdec import SpecdecError
from tests.architectures import RESCALING, build, config_of
from tests.support import PROMPT, blurred, costed, decoder, plain

TREES = ["mistral", "gemma2", "gemma3", "gpt2", "opt", "gpt_neox", "phi", "mixtral", "qwen3_moe"]
CHAINS = ["gpt_neo", "bloom", "falcon", "llama4_text", "gemma3n_text", "roberta"]
EVERY_TOKEN = [*range(2, 100, 3)]


def pair_of(target, draft):
    return costed(decoder(target, draft, runner="reference"))


def verdicts(result):
    return {node.verdict for step in result.steps for node in step.nodes}


def branches(result):
    drafts = ([node for node in step.nodes if node.source != "target"] for step in result.steps)
    parents = ([node.parent for node in nodes] for nodes in drafts)
    return any(len(set(each)) < len(each) for each in parents)


@pytest.mark.parametrize("kind", TREES + CHAINS)
def test_each_architecture_equals_transformers_as_target_and_as_draft(kind):
    model, prompt = build(kind), EVERY_TOKEN + PROMPT[:2] * 2
    expected, pair = plain(model, prompt, 16), pair_of(model, blurred(model, 0.04))
    assert len(set(expected)) > 2
    methods = {"chain": 3, "lookup": 3, "auto": "auto"} | ({"tree": 3} if kind in TREES else {})
    for method, gamma in methods.items():
        result = pair.generate(prompt, method=method, gamma=gamma, max_new_tokens=16)
        assert result.token_ids == expected
        assert "rejected" in verdicts(result)
        assert method == "lookup" or "accepted" in verdicts(result)
        if method in ("auto", "tree"):
            assert branches(result) == (kind in TREES)


@pytest.mark.parametrize("kind", ["gpt_neo", "bloom"])
def test_a_draft_that_takes_no_tree_gets_chains_and_follows_the_text_exactly(kind, target):
    model = build(kind)
    assert pair_of(model, model).generate(PROMPT, gamma=3, max_new_tokens=20).stats.alpha == 1
    pair = pair_of(target, model)
    result = pair.generate(PROMPT, max_new_tokens=12)
    assert (result.token_ids, branches(result)) == (plain(target, PROMPT, 12), False)
    with pytest.raises(SpecdecError, match="cannot take a tree"):
        pair.generate(PROMPT, method="tree")


def test_a_multimodal_folder_is_decoded_as_text(tmp_path):
    model = build("gemma3")
    model.save_pretrained(tmp_path)
    result = decoder(tmp_path, tmp_path).generate(PROMPT, method="tree", gamma=2, max_new_tokens=9)
    assert result.token_ids == plain(model, PROMPT, 9)


@pytest.mark.parametrize("kind", RESCALING)
def test_the_text_ends_where_rope_would_be_rescaled(kind):
    model = build(kind, **RESCALING[kind])
    with pytest.warns(UserWarning, match="reads only 32 tokens"):
        result = pair_of(model, blurred(model)).generate(PROMPT * 2, max_new_tokens=40)
    assert result.token_ids == plain(model, PROMPT * 2, 18)


def test_ids_that_a_model_reads_but_does_not_score_are_never_written():
    model, draft = build("llama"), build("llama")
    model.lm_head.weight.data = model.lm_head.weight.data[:80]
    for large, small in (model, draft), (draft, model):
        result = pair_of(large, small).generate([*PROMPT, 95], gamma=3, max_new_tokens=16)
        assert result.token_ids == plain(large, [*PROMPT, 95], 16)


def test_a_model_that_scores_ids_beyond_its_config_is_refused():
    model = build("gpt2")
    model.config.vocab_size = 90
    with pytest.raises(SpecdecError, match=r"\(gpt2\) scores 100 tokens, but its config has 90"):
        decoder(model)


STATE, NOT_CAUSAL = "cannot be rolled back", "not a causal LM"
CAUSAL, ANY = transformers.AutoModelForCausalLM, transformers.AutoModel
SEQ2SEQ = transformers.AutoModelForSeq2SeqLM
HYBRID = {"layer_types": ["linear_attention", "full_attention"]}
GROUPS = {"num_key_value_heads": 2}
REFUSED = [
    ("mamba", CAUSAL, {}, STATE),
    ("jamba", CAUSAL, GROUPS | {"attn_layer_period": 2, "attn_layer_offset": 1}, STATE),
    ("olmo_hybrid", CAUSAL, GROUPS | HYBRID, STATE),
    ("recurrent_gemma", CAUSAL, {"num_hidden_layers": 3}, STATE),
    ("rwkv", CAUSAL, {}, STATE),
    ("t5", SEQ2SEQ, {}, NOT_CAUSAL),
    ("bart", SEQ2SEQ, {"decoder_layers": 1}, NOT_CAUSAL),
    ("bert", transformers.AutoModelForMaskedLM, {}, NOT_CAUSAL),
    ("bert-generation", CAUSAL, {}, NOT_CAUSAL),
    ("gemma3_text", CAUSAL, {"use_bidirectional_attention": True}, NOT_CAUSAL),
    ("vit", ANY, {}, NOT_CAUSAL),
]


@pytest.mark.parametrize(("kind", "auto", "changes", "cause"), REFUSED, ids=[r[0] for r in REFUSED])
def test_an_unfit_model_is_refused_by_name_with_no_need_of_its_weights(
    kind, auto, changes, cause, target, tmp_path
):
    config_of(kind, **changes).save_pretrained(tmp_path)
    for model in tmp_path, build(kind, auto, **changes):
        for pair in (model, None), (target, model):
            with pytest.raises(SpecdecError, match=rf"\({kind}\).*{cause}"):
                decoder(*pair)


def with_memory():
    seen = []

    def hook(_, __, hidden):
        seen.append(hidden.sum(1, keepdim=True))
        return hidden + sum(seen[1:-1])

    return hook


def with_foresight():
    return lambda _, __, hidden: hidden + hidden[:, -1:]


def with_a_fault():
    return lambda _, __, hidden: hidden @ torch.ones(3)


@pytest.mark.parametrize(
    ("hook", "dtype", "cause"),
    [
        (with_memory, "float32", STATE),
        (with_foresight, "float32", NOT_CAUSAL),
        (with_foresight, "bfloat16", NOT_CAUSAL),
        (with_a_fault, "float32", "could not read a few tokens"),
    ],
)
def test_what_a_config_does_not_tell_is_found_at_load(hook, dtype, cause):
    model = build("llama")
    model.model.norm.register_forward_hook(hook())
    with pytest.raises(SpecdecError, match=rf"\(llama\).*{cause}"):
        decoder(model, dtype=dtype)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_rounding_is_not_taken_for_a_fault(dtype):
    pair = decoder(build("mixtral"), build("bloom"), dtype=dtype)
    assert len(pair.generate(PROMPT, gamma=2, max_new_tokens=4).token_ids) == 4


def test_nor_is_the_rounding_of_autocast():
    with torch.autocast("cpu", torch.bfloat16):
        result = decoder(build("mixtral")).generate(PROMPT, max_new_tokens=4)
    assert len(result.token_ids) == 4
