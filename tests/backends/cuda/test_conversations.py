"""Turns that carry on in a workspace whose graphs were captured for an earlier one."""

import pytest

from specdec.core.tree import Tree
from tests.chatting import STORY, chatty, count_reads, ids_of
from tests.support import plain


@pytest.mark.parametrize("method", ["chain", "tree"])
def test_turns_survive_warming_up_and_a_larger_workspace(old_card, method, monkeypatch):
    pair, target = chatty(changes={"max_position_embeddings": 1024}, device=old_card)
    on_host = chatty(changes={"max_position_embeddings": 1024}, runner="reference")[0]
    settings = {"method": method, "gamma": 3, "max_new_tokens": 10}
    chat, reads = pair.conversation(**settings), count_reads(monkeypatch, pair._pair)
    sizes = []
    for question in ["Hello", "Why?", STORY * 6, "And then?"]:
        reads.clear()
        result = chat.send(question)
        prompt = ids_of(pair._pair.tokenizer, chat.messages[:-1])
        assert result.token_ids == plain(target, prompt, 10)
        assert len(question) <= min(reads.values()) <= max(reads.values()) <= len(question) + 5
        sizes.append(chat._caches.target.workspaces[0].slots)
    assert sizes[0] == sizes[1] < sizes[2]

    # The draft's cache shows in no text, so it is compared with that of a model that read it all.
    logits = []
    for each in (chat._caches.draft, on_host._pair.draft.open(1, len(prompt))):
        if unread := each.admit(0, prompt[:-1], len(prompt) - 1):
            each.prefill({0: unread})
        logits.append(each.runner.extend({0: Tree.chain(prompt[-1:])})[0][0])
    assert logits[0] == pytest.approx(logits[1], abs=1e-3)
