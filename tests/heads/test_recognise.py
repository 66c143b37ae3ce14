"""What a head's config alone decides: its taps, its size, and whether it is refused."""

import pytest
import transformers

from specdec import SpecdecError
from specdec.heads.recognise import head_spec, is_head, mtp_spec
from tests.tiny_heads import LAYOUTS, head_config

TARGET = transformers.Qwen3Config(hidden_size=48, vocab_size=100, num_hidden_layers=12)


def spec_of(layout, target=TARGET, **changes):
    return head_spec("some/head", head_config(layout, TARGET, **changes), target, "some/target")


def test_heads_are_told_from_models():
    assert all(is_head(head_config(layout, TARGET)) for layout in LAYOUTS)
    assert is_head({"architectures": ["DFlash2DraftModel"]})
    for model in ("LlamaForCausalLM", "Qwen3_5ForConditionalGeneration"):
        assert not is_head({"architectures": [model], "mtp_num_hidden_layers": 1})
    assert not is_head({"architectures": None})


@pytest.mark.parametrize(
    ("layout", "key", "taps"),
    [
        ("z-lab", "dflash_config__target_layer_ids", (8, 2, 5)),
        ("specforge-dspark", "dflash_config__target_layer_ids", (8, 2, 5)),
        ("liquid", "dflash_config__target_layer_ids", (8, 2, 5)),
        ("deepspec-dspark", "target_layer_ids", (8, 2, 5)),
        ("deepspec-eagle3", "target_layer_ids", (8, 2, 5)),
        ("specforge-eagle3", "eagle_config__eagle_aux_hidden_state_layer_ids", (8, 2, 5)),
        ("speculators-dflash", "aux_hidden_state_layer_ids", (7, 1, 4)),
        ("speculators-eagle3", "eagle_aux_hidden_state_layer_ids", (7, 1, 4)),
    ],
)
def test_each_layout_counts_its_taps_in_its_own_way(layout, key, taps):
    assert spec_of(layout, **{key: [7, 1, 4]}).taps == taps


def test_deepspec_names_the_embedding_minus_one():
    assert spec_of("deepspec-dspark", target_layer_ids=[-1, 3]).taps == (0, 4)


@pytest.mark.parametrize("layout", ["liquid", "deepspec-dspark", "specforge-dspark"])
def test_dspark_drafts_from_the_anchors_slot_unless_its_config_says_otherwise(layout):
    blocks = [spec_of(layout, sample_from_anchor=flag).block for flag in (None, True, False)]
    assert blocks == [5, 5, 4]


def test_eagle_without_ids_reads_an_early_a_middle_and_a_late_state():
    assert spec_of("specforge-eagle3", eagle_config=None).taps == (2, 6, 9)
    assert spec_of("speculators-eagle3", eagle_aux_hidden_state_layer_ids=None).taps == (2, 6, 9)


@pytest.mark.parametrize("name", ["Eagle3LlamaForCausalLM", "LlamaForCausalLM"])
def test_older_eagle_heads_load_with_transformers_4s_keys(name):
    old = {"rope_parameters": None, "rope_theta": 500.0, "rope_scaling": None}
    assert spec_of("specforge-eagle3", architectures=[name], **old) == spec_of("specforge-eagle3")


def test_a_spec_counts_the_parameters_of_a_published_head():
    """LFM2.5-2.6B-DSpark's file is reported as 655,421,522 bytes, 6,480 of them its header."""
    sizes = {"hidden_size": 2048, "vocab_size": 128000}
    config = sizes | {
        "architectures": ["Lfm2DSparkDraftModel"],
        "num_hidden_layers": 5,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 64,
        "intermediate_size": 6144,
        "block_size": 9,
        "dflash_config": {"mask_token_id": 125017, "target_layer_ids": [2, 9, 17, 21, 27]},
        "markov_rank": 256,
        "enable_confidence_head": True,
    }
    spec = head_spec("head", config, transformers.Qwen3Config(**sizes), "target")
    assert 2 * spec.parameters == 655_421_522 - 6480


@pytest.mark.parametrize(
    ("layout", "changes", "words"),
    [
        ("z-lab", {"architectures": ["DFlash2DraftModel"]}, r"not know \(DFlash2DraftModel\)"),
        ("z-lab", {"architectures": None}, r"not know \(unnamed\)"),
        ("speculators-dflash", {"speculators_model_type": "xpress"}, "speculators' xpress"),
        ("z-lab", {"dflash_config__selector_rank": 8}, "sets selector_rank to 8"),
        ("z-lab", {"conv_kernel_size": 2}, "conv_kernel_size"),
        ("z-lab", {"dflash_config__projector_type": "domino"}, "projector_type to 'domino'"),
        ("z-lab", {"dflash_config__markov_rank": 4}, "markov_rank"),
        ("z-lab", {"dflash_config__mask_token_id": None}, "has no mask_token_id"),
        ("z-lab", {"dflash_config__mask_token_id": 100}, "mask_token_id to 100"),
        ("z-lab", {"sample_from_anchor": True}, "sample_from_anchor"),
        ("z-lab", {"dflash_config": "yes"}, "dflash_config to 'yes'"),
        ("z-lab", {"block_size": 1}, "block_size to 1"),
        ("z-lab", {"draft_vocab_size": 50}, "draft_vocab_size to 50"),
        ("z-lab", {"hidden_act": "gelu"}, "hidden_act to 'gelu'"),
        ("z-lab", {"layer_types": ["conv", "conv"]}, "layer_types to 'conv'"),
        ("z-lab", {"layer_types": ["full_attention"]}, "1 layer_types for 2 layers"),
        ("z-lab", {"num_key_value_heads": 3}, "4 attention heads"),
        ("z-lab", {"num_hidden_layers": 10**9}, "num_hidden_layers"),
        ("z-lab", {"rope_parameters__rope_type": "dynamic"}, "rope_type to 'dynamic'"),
        ("z-lab", {"rope_parameters__rope_type": "llama3"}, "RoPE settings that fail"),
        ("z-lab", {"rope_parameters__partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("z-lab", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("deepspec-dspark", {"markov_head_type": "lstm"}, "markov_head_type to 'lstm'"),
        ("deepspec-eagle3", {"num_hidden_layers": 2}, "num_hidden_layers to 2"),
        ("specforge-eagle3", {"eagle_config__use_aux_hidden_state": False}, "use_aux_hidden"),
        ("specforge-eagle3", {"eagle_config__norm_before_fc": True}, "norm_before_fc"),
        ("specforge-eagle3", {"draft_vocab_size": 101}, "draft_vocab_size to 101"),
        ("speculators-eagle3", {"transformer_layer_config__model_type": "gemma"}, "'gemma'"),
    ],
)
def test_an_unknown_layout_or_option_is_refused_by_name(layout, changes, words):
    with pytest.raises(SpecdecError, match=f"^some/head .*{words}"):
        spec_of(layout, **changes)


@pytest.mark.parametrize(
    ("layout", "other", "words"),
    [
        ("z-lab", {"hidden_size": 64}, "a hidden size of 48, not 64"),
        ("specforge-eagle3", {"vocab_size": 1200}, "a vocabulary of 100, not 1,200"),
        ("deepspec-dspark", {"num_hidden_layers": 13}, "12 layers, not 13"),
        ("speculators-dflash", {"num_hidden_layers": 10}, "state 11, and this target has only 0"),
    ],
)
def test_a_head_for_another_target_is_refused(layout, other, words):
    sizes = {"hidden_size": 48, "vocab_size": 100, "num_hidden_layers": 12} | other
    with pytest.raises(SpecdecError, match=f"^some/head .* draft for some/target: .*{words}"):
        spec_of(layout, transformers.Qwen3Config(**sizes))


def test_the_refusal_names_the_target_that_the_head_names():
    named = {"speculators_config__verifier": {"name_or_path": "its/target"}}
    assert spec_of("speculators-eagle3", **named).trained_for == "its/target"
    with pytest.raises(SpecdecError, match=r"\(EAGLE-3\) for its/target, and cannot"):
        spec_of("speculators-eagle3", transformers.Qwen3Config(), **named)


def named(stated, target_name, architecture="Qwen3ForCausalLM"):
    """Returns the spec of a head that names its target, for one of the very same sizes."""
    verifier = {"name_or_path": stated, "architectures": ["Qwen3ForCausalLM"]}
    config = head_config("speculators-eagle3", TARGET, speculators_config__verifier=verifier)
    target = transformers.Qwen3Config(**TARGET.to_dict() | {"architectures": [architecture]})
    return head_spec("some/head", config, target, target_name)


@pytest.mark.parametrize(
    ("stated", "target"),
    [
        ("Qwen/Qwen3-8B", "Qwen/Qwen3-8B@v2"),
        ("Qwen/Qwen3-8B", "mirror/qwen3-8b"),
        ("Qwen/Qwen3-8B", "/models/qwen3_8b/"),
        ("Qwen/Qwen3-8B", r"C:\models\Qwen3-8B"),
        ("/hub/models--Qwen--Qwen3-8B/snapshots/0abc", "Qwen/Qwen3-8B"),
        (None, "any/thing"),
    ],
)
def test_a_copy_or_a_mirror_of_the_named_target_raises_no_doubt(stated, target):
    assert named(stated, target).doubt is None


@pytest.mark.parametrize(
    ("stated", "target"),
    [
        ("Qwen/Qwen3-4B", "Qwen/Qwen3-4B-Instruct-2507"),
        ("Qwen/Qwen3-4B-Instruct-2507", "Qwen/Qwen3-4B"),
        ("Qwen/Qwen3-8B", "tuner/Chatty-2"),
        ("/home/ann/Qwen3-8B", "/models/run-7"),
    ],
)
def test_what_may_be_a_fine_tune_of_the_named_target_loads_with_a_doubt(stated, target):
    assert f"trained for {stated.split('/')[-1]}. Unless this" in named(stated, target).doubt


def test_another_release_or_architecture_of_the_same_sizes_is_refused(tmp_path, monkeypatch):
    with pytest.raises(SpecdecError, match=r"for a/M-3\.1-8B, .* a/M-3-8B: that is another rel"):
        named("a/M-3.1-8B", "a/M-3-8B")
    with pytest.raises(SpecdecError, match=r"for a/M, .* b/N: .* architecture Qwen3, not Llama"):
        named("a/M", "b/N", "LlamaForCausalLM")
    assert named("a/M", "b/N", "Qwen3ForConditionalGeneration").doubt
    (tmp_path / "a/M-3-8B").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    assert named("a/M-3.1-8B", "a/M-3-8B").doubt


def test_mtp_is_found_in_the_text_part_of_a_config():
    config = transformers.Qwen3_5Config(text_config={"mtp_num_hidden_layers": 1})
    assert mtp_spec(config, "some/target").taps == (config.text_config.num_hidden_layers,)


@pytest.mark.parametrize(
    ("target", "words"),
    [
        (TARGET, r"\(qwen3\) has no MTP head"),
        (transformers.Qwen3_5TextConfig(), "counts no MTP layers"),
        (transformers.Qwen3_5TextConfig(mtp_num_hidden_layers=2), "mtp_num_hidden_layers to 2"),
    ],
    ids=["another family", "none", "two"],
)
def test_a_target_without_a_known_mtp_head_is_refused(target, words):
    with pytest.raises(SpecdecError, match=f"^some/target .*{words}"):
        mtp_spec(target, "some/target")
