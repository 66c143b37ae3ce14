"""A hybrid's turn goes back to a snapshot, and gives the ids of a run that reads everything."""

import pytest

from tests.chatting import STORY, TEMPLATE, count_reads, ids_of, letters
from tests.hybrids import hybrid
from tests.support import blurred, decoder, plain

CHAIN = {"method": "chain", "gamma": 2, "max_new_tokens": 6}
# Like Qwen3.5's, this one ends a prompt with tags that it leaves out of earlier turns.
THINKING = TEMPLATE + "{% if add_generation_prompt %}(..){% endif %}"
QWEN, LFM2 = "qwen3_5_text", "lfm2"
# As in the published models, a snapshot then takes as much as hundreds of tokens' keys and values.
LARGE_STATE = {"linear_key_head_dim": 64, "linear_value_head_dim": 64}


class Chat:
    def __init__(self, monkeypatch, kind=QWEN, template=TEMPLATE):
        self.target = hybrid(kind, **(LARGE_STATE if kind == QWEN else {}))
        self.tokenizer = letters(template)
        pair = decoder(self.target, blurred(self.target), tokenizer=self.tokenizer)
        self.chat = pair.conversation(STORY, **CHAIN)
        self._reads = count_reads(monkeypatch, pair._pair)

    def send(self, question):
        """Returns how many tokens the target read, or the draft if that read more."""
        self._reads.clear()
        result = self.chat.send(question)
        prompt = ids_of(self.tokenizer, self.chat.messages[:-1])
        assert result.token_ids == plain(self.target, prompt, 6)
        return max(self._reads.values())


@pytest.mark.parametrize("kind", [QWEN, LFM2])
def test_a_turn_reads_only_what_is_new(kind, monkeypatch):
    chat = Chat(monkeypatch, kind)
    assert chat.send("Hello") > len(STORY)
    assert chat.send("Why?") <= len("Why?") + 3 + 3  # marks, and the answer's unread end


def test_a_prompt_whose_end_is_rewritten_costs_only_its_last_tokens_and_the_answer(monkeypatch):
    chat = Chat(monkeypatch, template=THINKING)
    chat.send("Hello")
    for question in "Who spoke?", "What did it say?":
        assert chat.send(question) == 8 + 6 + 3 + len(question) + 1
    del chat.chat.messages[-2:]
    assert chat.send("When?") == 8 + 6 + 3 + len("When?") + 1


@pytest.mark.parametrize(("kind", "rereads_it_all"), [(LFM2, False), (QWEN, True)])
def test_an_edit_far_back_is_read_from_the_snapshot_before_it(kind, rereads_it_all, monkeypatch):
    chat = Chat(monkeypatch, kind)
    chat.send("Hello")
    chat.chat.messages[0]["content"] = STORY[:-10] + "nobody."
    assert (chat.send("Why?") > 40) == rereads_it_all


@pytest.mark.parametrize("passes", [1, 3])
def test_a_turn_may_be_interrupted_between_two_layers(passes, monkeypatch):
    chat = Chat(monkeypatch)
    chat.send("Hello")
    left = iter(range(passes, -1, -1))

    def interrupt(*_):
        if next(left, None) == 1:
            raise KeyboardInterrupt

    chat.target.model.layers[2].register_forward_pre_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        chat.chat.send("What else?")
    assert chat.send("Why?") < len(STORY) / 2
