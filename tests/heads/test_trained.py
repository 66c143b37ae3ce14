"""Heads that their makers' code has trained. `make test-heads` runs these.

Which states a head reads and which slots draft are decided outside its forward pass, so equal
logits cannot show that we have them right. Only a trained head can.
"""

import collections
import functools
import itertools
import statistics
from dataclasses import replace

import pytest
import torch

from specdec.heads.state import State
from specdec.loading import head_source
from tests.heads.training import by_specforge, by_speculators
from tests.heads.training.lesson import (
    ANCHORS,
    BLOCK,
    PROMPT_TOKENS,
    TAUGHT_TOKENS,
    TOKENS,
    lesson,
)
from tests.makers import makers
from tests.support import RUNNERS, decoder

pytestmark = pytest.mark.slow

BLOCKS = {
    "specforge-dflash": by_specforge.dflash,
    "specforge-dspark": by_specforge.dspark,
    "speculators-dflash": by_speculators.dflash,
    "speculators-dspark": by_speculators.dspark,
    "converted-dflash": by_speculators.converted_dflash,
}
STEPWISE = {
    "specforge-eagle3": by_specforge.eagle3,
    "specforge-eagle3-without-ids": by_specforge.eagle3_without_ids,
    "speculators-eagle3": by_speculators.eagle3,
}
MTP = {"mtp": by_speculators.mtp, "deep-mtp": functools.partial(by_speculators.mtp, depth=BLOCK)}
STEPWISE |= MTP
HEADS = BLOCKS | STEPWISE
LEARNED, COLLAPSED = 0.8, 0.5  # They bound the share of drafts accepted, as trained and shifted.


@pytest.fixture(scope="module")
def lessons(tmp_path_factory):
    return functools.cache(lambda hybrid: lesson(tmp_path_factory.mktemp("target"), hybrid))


@pytest.fixture(scope="module")
def trained(tmp_path_factory, lessons):
    @functools.cache
    def train(name):
        makers("speculators")
        taught = lessons(name in MTP)
        torch.manual_seed(0)
        return HEADS[name](taught, tmp_path_factory.mktemp(name) / "head")

    return train


def rounds(head, anchors=ANCHORS, **options):
    """Decodes the text, and returns each round's drafts by the position of its anchor."""
    pair = decoder(str(head.target), str(head.draft), **options)
    text, found = head.text[: anchors.start + 1], {}
    depth = len(head.guesses[anchors.start])
    for step in pair.stream(text, method="chain", gamma=depth, max_new_tokens=TOKENS):
        found[len(text) - 1] = [node for node in step.nodes if node.source != "target"]
        text = text + step.token_ids
        if len(text) - 1 not in anchors:
            break
    assert text[:TOKENS] == head.text[: len(text)]
    return found


def accepted_share(head):
    """It counts the part of the text that the head was taught."""
    drafts = rounds(head, range(PROMPT_TOKENS, TAUGHT_TOKENS - BLOCK)).values()
    return statistics.mean(node.verdict == "accepted" for nodes in drafts for node in nodes)


def hits(head, anchor):
    """Says which of the makers' guesses after an anchor are right."""
    return [guess == head.text[at] for at, guess in enumerate(head.guesses[anchor], anchor + 1)]


def in_a_row(marks):
    return list(itertools.accumulate(marks, min))


def change_spec(monkeypatch, change):
    for name in ("head_spec", "mtp_spec"):
        read = getattr(head_source, name)
        monkeypatch.setattr(head_source, name, lambda *given, read=read: change(read(*given)))


@pytest.mark.parametrize("hybrid", [False, True])
def test_the_lesson_gives_a_wrong_head_nothing_to_lean_on(lessons, hybrid):
    taught = lessons(hybrid)
    for state, following in itertools.pairwise(taught.states):
        assert torch.cosine_similarity(state, following, dim=-1).mean() < 0.5
    successors = collections.defaultdict(collections.Counter)
    for token, following in itertools.pairwise(taught.ids[0].tolist()):
        successors[token][following] += 1
    assert sum(max(counts.values()) for counts in successors.values()) < TOKENS / 2


@pytest.mark.parametrize("name", [name for name in HEADS if name not in MTP])
def test_the_guesses_that_we_record_are_those_that_the_makers_count(trained, name):
    head = trained(name)
    marks = [hits(head, anchor) for anchor in ANCHORS]
    marks = map(in_a_row, marks) if head.in_a_row else marks
    # They also count a few guesses at the two ends of the answer.
    assert statistics.mean(itertools.chain(*marks)) == pytest.approx(head.accuracy, abs=0.025)


@pytest.mark.parametrize(
    ("name", "runner"),
    [(n, runner) for n in HEADS for runner in (["reference"] if n in MTP else RUNNERS)],
)
def test_every_round_accepts_what_the_makers_measured(trained, name, runner):
    head = trained(name)
    found = rounds(head, runner=runner)
    for anchor, nodes in found.items():
        right = in_a_row(hits(head, anchor))
        assert [node.verdict == "accepted" for node in nodes] == right
        judged = sum(right) + 1  # After a wrong draft, their next one is given the true token.
        assert [node.token for node in nodes[:judged]] == head.guesses[anchor][:judged]
    rejections = sum(node.verdict == "rejected" for nodes in found.values() for node in nodes)
    assert 5 <= rejections <= len(found) - 15


def test_z_labs_own_loop_keeps_the_same_tokens_in_each_round(trained, lessons, monkeypatch):
    head, z_lab = trained("specforge-dflash"), makers("dflash.model")
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)  # It times itself on a GPU.
    theirs = z_lab.dflash_generate(
        z_lab.DFlashDraftModel.from_pretrained(head.draft, dtype=torch.float32),
        lessons(False).target,
        torch.tensor([head.text[:PROMPT_TOKENS]]),
        max_new_tokens=TOKENS,
        stop_token_ids=None,
        return_stats=True,
    )
    ours = [1 + sum(n.verdict == "accepted" for n in nodes) for nodes in rounds(head).values()]
    assert ours == theirs.acceptance_lengths[: len(ours)]


@pytest.mark.parametrize("name", HEADS)
def test_a_head_knows_the_text_that_it_was_taught(trained, name):
    assert accepted_share(trained(name)) > LEARNED


@pytest.mark.parametrize(
    ("name", "shift"), [(n, shift) for n in HEADS for shift in ([-1] if n in MTP else [-1, 1])]
)
def test_acceptance_collapses_with_the_taps_one_layer_off(trained, monkeypatch, name, shift):
    head = trained(name)
    change_spec(monkeypatch, lambda spec: replace(spec, taps=tuple(t + shift for t in spec.taps)))
    assert accepted_share(head) < COLLAPSED


@pytest.mark.parametrize("name", BLOCKS)
def test_acceptance_collapses_with_the_other_first_slot(trained, monkeypatch, name):
    head = trained(name)
    other = {BLOCK: BLOCK - 1, BLOCK - 1: BLOCK}
    change_spec(monkeypatch, lambda spec: replace(spec, block=other[spec.block]))
    assert accepted_share(head) < COLLAPSED


@pytest.mark.parametrize("name", STEPWISE)
def test_acceptance_collapses_with_each_state_paired_one_token_late(trained, monkeypatch, name):
    head, read, newest = trained(name), State.read, {}

    def late(state, tokens, features):
        joined = torch.cat([newest.get(state, features[:1]), features])
        newest[state] = joined[-1:]
        read(state, tokens, joined[:-1])

    monkeypatch.setattr(State, "read", late)
    assert accepted_share(head) < COLLAPSED
