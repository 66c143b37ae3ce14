"""Deliberate faults, each with a test of the ordinary suite that must notice it.

CI checks that every mutant still applies and that its test still exists. It also runs those whose
tests are cheap, and `make test-slow` runs the rest.
"""

import pytest

from specdec.backends.reference.probe import NO_ROLLBACK
from tests.hybrids import IS_TOO_OLD
from tests.mutants.mutation import Mutant, failures
from tests.support import slow

FOLLOWS_P = "core/test_verifiers.py::test_the_first_token_follows_p_whatever_q_is[all-rejection]"
GREEDY = "engine/test_exactness.py::test_greedy_equals_transformers_at_every_gamma"
SAMPLED = "engine/test_methods.py::test_sampling_gives_the_baselines_ids[fused-sampling0]"
BRANCHES = "backends/test_runners.py::test_each_node_of_a_tree_gets_the_logits_of_its_own_branch"
PACKED = (
    "backends/reference/test_shared_passes.py::"
    "test_rows_come_grow_commit_and_go_in_any_order[qwen3-sdpa]"
)
HYBRID = (
    "backends/reference/test_hybrids.py::"
    "test_after_any_calls_the_logits_are_those_of_the_text_read_whole"
)
GUESSES = "drafters/test_chain.py::test_after_any_round_the_draft_guesses_as_transformers_would"
AS_ON_HOST = "backends/cuda/test_decoding.py::test_every_draft_and_verdict_equals_the_hosts"
CUDA_BATCH = "backends/cuda/test_batches.py::test_ragged_rows_come_and_go_in_one_graph_a_pass"
BLOCK = "heads/test_logits.py::test_a_block_head_equals_transformers_backbone[z-lab-changes0]"
EAGLE = (
    "heads/test_logits.py::test_eagle_equals_transformers_layer_with_wider_inputs[specforge-eagle3]"
)
MTP = "heads/test_logits.py::test_mtp_equals_transformers_mtp_layer[None]"

CHEAP = {
    "coupled follows any draft": Mutant(
        "core.verifiers:follow",
        "tree.tokens[child] == choices[-1].token",
        "True",
        f"{GREEDY}[fused-coupled]",
    ),
    "coupled takes one noise for a whole round": Mutant(
        "core.verifiers:coupled", "len(context)", "len(text)", SAMPLED
    ),
    "coupled does not penalise drafts": Mutant(
        "core.verifiers:coupled",
        "sampler.scores(logits[node], context)",
        "sampler.scores(logits[node], text)",
        "engine/test_exactness.py::test_repetition_penalty_sees_the_drafts_before_it[fused]",
    ),
    "rejection ignores q": Mutant("core.verifiers:rejection", "q[x]", "1", FOLLOWS_P),
    "rejection resamples from p": Mutant("core.verifiers:residual", "p - q", "p", FOLLOWS_P),
    "rejection resamples with the draft's noise": Mutant(
        "core.verifiers:rejection",
        "Purpose.TARGET",
        "Purpose.DRAFT",
        "core/test_verifiers.py::test_a_correction_owes_nothing_to_the_luck_of_the_draft",
    ),
    "rejection draws one number for a whole round": Mutant(
        "core.verifiers:rejection",
        "noise.uniform(sampler.seed, Purpose.ACCEPT, len(context), np.array([x]))",
        "noise.uniform(sampler.seed, Purpose.ACCEPT, len(text), np.array([x]))",
        "core/test_verifiers.py::test_the_ratio_test_accepts_ten_ninths_of_two_drafts",
    ),
    "rejection divides by an empty residual": Mutant(
        "core.verifiers:residual",
        "excess.any()",
        "True",
        "core/test_verifiers.py::test_a_forced_rejection_with_an_empty_residual_samples_from_p",
    ),
    "the loop commits rejected drafts": Mutant(
        "core.loop:decode", "verdict.path", "range(len(verdict.tree))", f"{GREEDY}[fused-coupled]"
    ),
    "a node sees only its parent": Mutant(
        "backends.slots:Slots.locate",
        "lineage[tree.parents[node]]",
        "np.arange(len(tree)) == tree.parents[node]",
        f"{BRANCHES}[llama-fused]",
    ),
    "reference keeps the last slots and not the first": Mutant(
        "backends.reference.runner:ReferenceRunner.commit",
        "slice(slots.committed + len(path))",
        "slice(-slots.committed - len(path), None)",
        f"{GREEDY}[reference-coupled]",
    ),
    "reference moves a path's keys but not its values": Mutant(
        "backends.reference.runner:ReferenceRunner.commit",
        "(layer.keys, layer.values)",
        "(layer.keys,)",
        f"{BRANCHES}[llama-reference]",
    ),
    "reference takes a tree for a chain": Mutant(
        "backends.reference.runner:ReferenceModel.read_nodes",
        "masks",
        "None",
        f"{BRANCHES}[llama-reference]",
    ),
    "reference masks no window in a tree": Mutant(
        "backends.reference.runner:ReferenceModel.read_nodes",
        "distances >= window",
        "distances >= 2**31 - 1",
        f"{BRANCHES}[mistral-reference]",
    ),
    "packed keeps the first nodes and not the path": Mutant(
        "backends.reference.packed:PackedRunner.commit",
        "tree[list(path)]",
        "tree[: len(path)]",
        PACKED,
    ),
    "packed shows a sequence the others": Mutant(
        "backends.reference.packed:PackedRunner._pass", "HIDDEN", "0", PACKED
    ),
    "a hybrid's convolution remembers rejected drafts": Mutant(
        "backends.reference.snapshots:_RecurrentLayer.update_conv_state",
        "whole[..., end : end + reach]",
        "whole[..., -reach:]",
        f"{HYBRID}[lfm2]",
    ),
    "fused leaves a path where it lies": Mutant(
        "backends.cpu.runner:FusedRunner.commit", "source", "slot", f"{BRANCHES}[llama-fused]"
    ),
    "fused moves a path in the first place": Mutant(
        "backends.cpu.runner:FusedRunner.commit",
        "attention.move(self._cache, place, source, slot)",
        "attention.move(self._cache, 0, source, slot)",
        "engine/test_batch.py::test_each_row_of_a_ragged_batch_is_plain_decoding[fused-tree-2]",
    ),
    "fused shows a node its elder siblings": Mutant(
        "backends.cpu.runner:FusedRunner._pass",
        "distances[first : first + count, : own.shape[1]] = own",
        "distances[first : first + count, : own.shape[1]] = "
        "np.where(np.tri(*own.shape, own.shape[1] - count), own % HIDDEN, own)",
        f"{BRANCHES}[llama-fused]",
    ),
    "the draft keeps rejected guesses": Mutant(
        "drafters.draft_model:MappedDraftModel.keep",
        "path",
        "range(min(len(guessed.tree), len(verdict.path) + 1))",
        GUESSES,
    ),
    "the draft keeps the wrong branch": Mutant(
        "drafters.draft_model:MappedDraftModel.keep", "path", "range(len(path))", GUESSES
    ),
    "the draft misses the token before a bonus": Mutant(
        "drafters.draft_model:MappedDraftModel._step",
        "tree.behind(behind)",
        "tree.behind([0] * len(behind))",
        "drafters/test_chain.py::test_a_model_accepts_every_draft_of_its_own[5-llama-fused]",
    ),
    "trees and lookup draft nothing when sampling": Mutant(
        "drafters.tree:_Grower.draft", "size", "size * self._sequence.sampler.greedy", SAMPLED
    ),
    "auto drafts nothing for a model that takes no tree": Mutant(
        "methods:Method.resolve",
        "replace(method, branches=method.branches and not takes_no_tree)",
        "BASELINE if takes_no_tree else method",
        "engine/test_methods.py::test_a_model_that_takes_no_tree_gets_chains[names0]",
    ),
    "the device's coupled takes the wrong noise": Mutant(
        "backends.cuda.verifier:DeviceVerifier.queue",
        "keys[0]",
        "keys[1]",
        f"{AS_ON_HOST}[coupled]",
    ),
    "the device's coupled does not penalise drafts": Mutant(
        "backends.cuda.verifier:DeviceVerifier.queue",
        "lineage",
        "lineage[..., :1]",
        "backends/cuda/test_decoding.py::test_repetition_penalty_sees_the_drafts_before_it",
    ),
    "the device's rejection ignores q": Mutant(
        "backends.cuda.verifier:_ratio_test",
        "q.gather(1, x)[:, 0]",
        "1",
        f"{AS_ON_HOST}[rejection]",
    ),
    "the device's rejection resamples from p": Mutant(
        "backends.cuda.verifier:_ratio_test", "p - q", "p", f"{AS_ON_HOST}[rejection]"
    ),
    "the device's rejection accepts past the last draft": Mutant(
        "backends.cuda.verifier:_ratio_test", "keys[2] > 0", "True", f"{AS_ON_HOST}[rejection]"
    ),
    "the device's rejection samples an empty residual": Mutant(
        "backends.cuda.verifier:_ratio_test",
        "torch.where(excess.amax(1, keepdim=True) > 0, excess, p)",
        "excess",
        "backends/cuda/test_sampling.py::"
        "test_a_forced_rejection_with_an_empty_residual_samples_from_p",
    ),
    "the draft in a graph misses the token before a bonus": Mutant(
        "backends.cuda.drafting:_lay_out",
        "unread[:-1]",
        "[0] * (len(unread) - 1)",
        "backends/cuda/test_decoding.py::test_a_model_accepts_every_draft_of_its_own",
    ),
    "cuda leaves a path where it lies": Mutant(
        "backends.cuda.runner:CudaRunner.commit", "source", "slot", CUDA_BATCH
    ),
    "cuda's table takes a tree for a chain": Mutant(
        "backends.cuda.tables:lay_out", "branches[parent]", "branches[node - 1]", CUDA_BATCH
    ),
    "the torch fallbacks mask by position and not by branch": Mutant(
        "backends.cuda.kernels.fallbacks:_mask", "table[:, BRANCH:]", "further", CUDA_BATCH
    ),
}
if not IS_TOO_OLD:
    CHEAP["a delta net remembers rejected drafts"] = Mutant(
        "backends.reference.snapshots:_RecurrentLayer.update_recurrent_state",
        "last[end - self._ends[-1] - 1]",
        "last[-1]",
        f"{HYBRID}[qwen3_5_text]",
    )
COSTLY = {
    "a block drafts from the anchor's slot": Mutant(
        "heads.block:BlockState._begin", "spec.slots - (spec.block or 0)", "0", BLOCK
    ),
    "a block is causal": Mutant(
        "heads.block:BlockHead.fill",
        "self._view(start, *kind)",
        "self._view(start, None, 1)",
        BLOCK,
    ),
    "eagle feeds back after its norm": Mutant(
        "heads.stepwise:EagleHead.leave", "spec.normed_feedback", "True", EAGLE
    ),
    "eagle's siblings see one another": Mutant(
        "heads.stepwise:StepwiseState._guess", "node in line", "node <= max(line)", EAGLE
    ),
    "eagle keeps the anchor's row after a rewind": Mutant(
        "heads.stepwise:StepwiseState._read", "max(self.length - 1, 0)", "self.length", EAGLE
    ),
    "mtp feeds back before its norm": Mutant(
        "heads.stepwise:MtpHead.leave", "(normed, normed)", "(normed, x)", MTP
    ),
    "triton reads by position and not by branch": Mutant(
        "backends.cuda.kernels.attention:_attend",
        "listed.to(tl.int32)",
        "position",
        "backends/cuda/test_kernels.py::"
        "test_a_tree_through_a_whole_model_equals_transformers[qwen3-float32]",
    ),
    "triton rounds a pass of several rows differently": Mutant(
        "backends.cuda.kernels.matmul:linear",
        "return out",
        "return out.half().float() if rows > 1 else out",
        "backends/cuda/test_kernels.py::"
        "test_both_lanes_give_the_same_ids_in_half_precision[sampling1]",
    ),
    "fused rounds a pass of several rows differently": Mutant(
        "backends.cpu.runner:FusedRunner._pass",
        "out",
        "out * np.float32(1 + 1e-6 * (n > 1))",
        "engine/test_exactness.py::test_both_lanes_give_the_same_ids_in_bfloat16[32]",
    ),
}
MUTANTS = CHEAP | COSTLY
TESTS = sorted({mutant.test for mutant in MUTANTS.values()})


@pytest.mark.parametrize("name", MUTANTS)
def test_a_mutant_still_applies(name):
    assert compile(MUTANTS[name].source(), name, "exec")


def test_every_mutants_test_still_exists():
    assert failures("--collect-only", *TESTS) == []


@pytest.mark.parametrize("name", [*CHEAP, *map(slow, COSTLY)])
def test_a_fault_is_noticed(name, tmp_path):
    with MUTANTS[name].applied(tmp_path):
        errors = failures("-x", MUTANTS[name].test)
    # Any other exception would mean that the mutant no longer fits the code around it. The probe
    # at load may be the first to see a broken rollback.
    wrong_result = AssertionError, RuntimeWarning
    assert any(isinstance(error, wrong_result) or NO_ROLLBACK in str(error) for error in errors)


@pytest.mark.slow
def test_without_a_fault_those_tests_all_pass():
    """This comes last, so it also shows that no mutant has left anything behind."""
    assert failures(*TESTS) == []
