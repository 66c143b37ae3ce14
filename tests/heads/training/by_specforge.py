"""Trains heads with SpecForge. Its DFlash is saved in z-lab's layout."""

from collections import Counter
from types import SimpleNamespace
from unittest import mock

import torch
import transformers

from tests.heads.training.lesson import (
    ANCHORS,
    ANSWER,
    BLOCK,
    LAYERS,
    MASK,
    SHAPES,
    SPOKEN,
    VOCABULARY,
    Trained,
    muffle_tokens,
    overfit,
)
from tests.makers import makers

_LAYER_IDS = [0, 2, 4]


def dflash(lesson, folder):
    head, trainer, batch = _block(lesson, "DFlash")
    overfit(head, lambda mask: trainer(**batch, loss_mask=mask)[0])
    logits = []
    with trainer.lm_head.register_forward_hook(lambda *call: logits.append(call[2])):
        accuracy = trainer(**batch, loss_mask=ANSWER)[1]
    drafts = logits[0].argmax(-1).view(-1, BLOCK)[:, 1:]
    return _saved_block(lesson, folder, head, drafts, accuracy)


def dspark(lesson, folder):
    options = {
        "markov_rank": 8,
        "enable_confidence_head": True,
        "confidence_head_with_markov": True,
    }
    # Their default leans on the L1 loss, which learns slowly from a random start.
    head, trainer, batch = _block(lesson, "DSpark", options, dspark_ce_loss_alpha=1.0)
    batch["target_last_hidden_states"] = lesson.states[-1]
    overfit(head, lambda mask: trainer(**batch, loss_mask=mask)[0])
    logits, with_markov = [], head.apply_logits_head

    def noted(*arguments, **options):
        logits.append(with_markov(*arguments, **options))
        return logits[-1]

    with mock.patch.object(head, "apply_logits_head", noted):
        accuracy = trainer(**batch, loss_mask=ANSWER)[1]
    return _saved_block(lesson, folder, head, logits[0].argmax(-1)[0], accuracy)


def eagle3(lesson, folder, layer_ids=_LAYER_IDS):
    name, ids = "LlamaForCausalLMEagle3", {"eagle_aux_hidden_state_layer_ids": layer_ids}
    config = transformers.LlamaConfig(
        architectures=[name],
        num_hidden_layers=1,
        draft_vocab_size=SPOKEN,
        **SHAPES,
        **({"eagle_config": ids} if layer_ids else {}),
    )
    drafts = makers("specforge.modeling.draft")
    head = getattr(drafts, name)(config)
    head.load_embedding(str(lesson.folder))
    head.freeze_embedding()
    muffle_tokens(head.midlayer.input_layernorm)
    head.d2t, head.t2d = makers("specforge.data.preprocessing").process_token_dict_to_mappings(
        Counter(range(1, VOCABULARY, 2)), SPOKEN, VOCABULARY
    )

    # They capture states in SGLang, whose ids mean the same for this head as for their blocks.
    no_override = SimpleNamespace(model=SimpleNamespace(aux_hidden_state_layer_ids=None))
    captured = makers("specforge.algorithms.model_providers").resolve_eagle_capture_layers(
        no_override, config, lesson.target.config
    )
    features = drafts.extract_context_feature(lesson.states, captured)
    align = makers("specforge.modeling.target.target_head").TargetHead.preprocess
    training = makers("specforge.algorithms.eagle3.model")
    trainer = training.OnlineEagle3Model(head, length=BLOCK)

    def forward(mask):
        tokens, last, mask = align(None, lesson.ids, lesson.states[-1], mask.long())
        return trainer(tokens, None, lesson.target.lm_head(last), mask, features)

    # Their loss is a Triton kernel, so this takes their own reference for it.
    logits, reference = [], SimpleNamespace(apply=makers("specforge.core.loss")._compute_loss)
    with mock.patch.object(training, "LogSoftmaxLoss", reference):
        overfit(head, lambda mask: sum(forward(mask)[0]), steps=200)
        with head.lm_head.register_forward_hook(lambda *call: logits.append(call[2])):
            right, judged = map(sum, forward(ANSWER)[3:5])
    chosen = torch.cat(logits).argmax(-1).T  # [row, depth]; row t holds token t + 1.
    guesses = {anchor: (chosen + head.d2t[chosen])[anchor - 1].tolist() for anchor in ANCHORS}
    _export(makers("specforge.export.to_sglang").export_to_sglang, head, folder)
    return Trained(lesson.folder, folder, lesson.ids[0].tolist(), guesses, float(right / judged))


def eagle3_without_ids(lesson, folder):
    return eagle3(lesson, folder, layer_ids=None)


def _block(lesson, title, options=None, **training):
    """Returns a block head, the module that trains it, and that module's arguments."""
    config = transformers.Qwen3Config(
        architectures=[f"{title}DraftModel"],
        num_hidden_layers=2,
        num_target_layers=LAYERS,
        block_size=BLOCK,
        dflash_config={"target_layer_ids": _LAYER_IDS, "mask_token_id": MASK, **(options or {})},
        **SHAPES,
    )
    drafts = makers("specforge.modeling.draft")
    head = getattr(drafts, f"{title}DraftModel")(config)
    trainer = getattr(
        makers("specforge.algorithms.common.dflash_family_model"), f"Online{title}Model"
    )(
        head,
        lesson.target.lm_head,
        lesson.target.model.embed_tokens,
        MASK,
        BLOCK,
        attention_backend="sdpa",
        objective_chunk_blocks=0,
        **training,
    )
    batch = {
        "input_ids": lesson.ids,
        "hidden_states": drafts.extract_context_feature(lesson.states, head.target_layer_ids),
    }
    return head, trainer, batch


def _saved_block(lesson, folder, head, drafts, accuracy):
    """Takes one row of drafts for each anchor in the answer, in order."""
    _export(makers("specforge.export.to_hf").export_to_hf, head, folder)
    guesses = dict(zip(ANCHORS, drafts.tolist(), strict=False))
    return Trained(lesson.folder, folder, lesson.ids[0].tolist(), guesses, float(accuracy))


def _export(exporter, head, folder):
    """Hands their exporter what their trainer would have left for it."""
    state, config = folder.with_suffix(".pt"), folder.with_suffix(".json")
    torch.save({"strategy": "eagle3", "draft_state_dict": head.state_dict()}, state)
    head.config.to_json_file(config)
    exporter(str(state), str(config), str(folder))
