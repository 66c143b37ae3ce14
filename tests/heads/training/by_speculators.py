"""Trains heads with speculators, whose ids are indices of H."""

from dataclasses import replace

import torch
import transformers

from tests.heads.training import by_specforge
from tests.heads.training.lesson import (
    ANCHORS,
    ANSWER,
    BLOCK,
    MASK,
    PROMPT_TOKENS,
    SHAPES,
    SPOKEN,
    TOKENS,
    VOCABULARY,
    Trained,
    muffle_tokens,
    overfit,
)
from tests.makers import makers

_LAYER_IDS = [1, 3, 5]


def dflash(lesson, folder):
    head, forward = _head(lesson, "DFlash", layers=2, reduced=False)
    overfit(head, lambda mask: forward(mask)[1])
    logits, metrics = _outputs(head.lm_head, forward)
    drafts = logits[0].argmax(-1).view(-1, BLOCK)[:, 1:]
    return _saved(lesson, folder, head, drafts, _ratio(metrics, "full_acc"))


def converted_dflash(lesson, folder):
    """Their converter renumbers the ids, so here no line of ours says what an id means."""
    trained = by_specforge.dflash(lesson, folder.with_name("unconverted"))
    converter = makers("speculators.convert.dflash.converter").DFlashConverter()
    converter.convert(trained.draft, folder, str(lesson.folder))
    return replace(trained, draft=folder)


def dspark(lesson, folder):
    head, forward = _head(lesson, "DSpark", layers=2, markov_rank=8)
    overfit(head, lambda mask: forward(mask)[1])
    (logits,), metrics = _outputs(head.lm_head, forward)
    (markov,), _ = _outputs(head.markov_head.markov_w2, forward)
    drafts = (logits.view_as(markov) + markov).argmax(-1)
    return _saved(lesson, folder, head, drafts + head.d2t[drafts], _ratio(metrics, "full_acc"))


def eagle3(lesson, folder):
    head, forward = _head(lesson, "Eagle3", layers=1, norm_before_residual=True)
    muffle_tokens(head.layers[0].input_layernorm)
    overfit(head, lambda mask: forward(mask)[1])
    logits, metrics = _outputs(head.lm_head, forward)
    drafts = torch.cat(logits).argmax(-1).T[PROMPT_TOKENS - 1 :]  # Row t holds token t + 1.
    accuracy = sum(_ratio(metrics, f"full_acc_{step}") for step in range(BLOCK)) / BLOCK
    return _saved(lesson, folder, head, drafts + head.d2t[drafts], accuracy, in_a_row=True)


def mtp(lesson, folder, depth=1):
    """In their later steps a row attends to other rows' drafts, which no engine can give it.
    So a head that is trained to draft deeper than 1 has its attention switched off.

    It reads H[N], as transformers' own MTP drafter does. Their data loader would give it that
    state before the final norm.
    """
    speculators, target = makers("speculators"), str(lesson.folder)
    proposal = makers("speculators.proposals.greedy").GreedyTokenProposalConfig
    config = speculators.MTPSpeculatorConfig(
        transformer_layer_config=transformers.AutoConfig.from_pretrained(target),
        speculators_config=speculators.SpeculatorsConfig(
            algorithm="mtp",
            proposal_methods=[proposal(speculative_tokens=depth)],
            default_proposal_method="greedy",
            verifier=speculators.VerifierConfig.from_pretrained(target),
        ),
    )
    head = speculators.MTPDraftModel(config)
    head.load_verifier_weights()
    muffle_tokens(head.layers[0].token_layernorm, offset=1.0)
    if depth > 1:
        head.layers[0].self_attn.o_proj.weight.requires_grad_(False).zero_()
    (layer_id,) = head.target_layer_ids

    def forward(mask):
        return head(lesson.ids, lesson.states[layer_id], loss_mask=mask)

    overfit(head, lambda mask: forward(mask)[1])
    drafts = torch.cat(forward(ANSWER)[0]).argmax(-1).T.tolist()  # Row t holds token t + 1.
    head.save_pretrained(folder / "head")
    both = makers("speculators.cli.stitch").stitch(folder / "head", lesson.folder, folder / "both")
    guesses = {anchor: drafts[anchor - 1] for anchor in ANCHORS}
    return Trained(both, "mtp", lesson.ids[0].tolist(), guesses, accuracy=None)


def _head(lesson, title, layers, reduced=True, **options):
    """Returns a new head, and a function that runs it on the lesson as their trainer would."""
    size = SPOKEN if reduced else VOCABULARY
    d2t, t2d = makers("speculators.train.vocab_mapping").build_vocab_mappings_from_distribution(
        dict.fromkeys(range(1, VOCABULARY, 2), 1), size, VOCABULARY
    )
    options |= {
        "verifier_name_or_path": str(lesson.folder),
        "target_layer_ids": _LAYER_IDS,
        "draft_vocab_size": size,
        "draft_attn_impl": "sdpa",
        "block_size": BLOCK,
        "mask_token_id": MASK,
        "max_anchors": len(ANCHORS),
        "ttt_steps": BLOCK,
        "ttt_step_loss_decay": 1.0,
        "loss_fn": "ce",
        "loss_implementation": "eager",
    }
    kind = getattr(makers("speculators"), f"{title}DraftModel")
    layer = "llama" if title == "Eagle3" else "qwen3"
    shapes = transformers.AutoConfig.for_model(layer, num_hidden_layers=layers, **SHAPES)
    head = kind.from_training_args(shapes, *((t2d, d2t) if reduced else ()), **options)
    sample = {
        "input_ids": lesson.ids[0],
        # They capture these in vLLM, and their converter says that it takes the ids as they are.
        "hidden_states": torch.cat([lesson.states[i][0] for i in head.target_layer_ids], -1),
        "verifier_last_hidden_states": lesson.unnormed[0],
        "position_ids": torch.arange(TOKENS),
        "lengths": torch.tensor([TOKENS]),
    }

    def forward(mask):
        masked = sample | {"loss_mask": mask[0]}
        if title == "Eagle3":
            masked = makers("speculators.models.eagle3.data").shift_batch(masked)
        batch = {name: value[None] for name, value in masked.items() if name != "lengths"}
        batch |= kind.get_trainer_kwargs(**options)[0]
        return head(document_ids=torch.zeros_like(batch["input_ids"]), **batch)

    return head, forward


def _outputs(module, forward):
    """Returns all that a module gives during one forward pass, and that pass's metrics."""
    outputs = []
    with module.register_forward_hook(lambda *call: outputs.append(call[2])):
        return outputs, forward(ANSWER)[2]


def _ratio(metrics, name):
    return float(metrics[f"{name}_sum"] / metrics[f"{name}_total"])


def _saved(lesson, folder, head, drafts, accuracy, in_a_row=False):
    """Takes one row of drafts for each anchor in the answer, in order."""
    head.save_pretrained(folder)
    guesses = dict(zip(ANCHORS, drafts.tolist(), strict=False))
    return Trained(lesson.folder, folder, lesson.ids[0].tolist(), guesses, accuracy, in_a_row)
