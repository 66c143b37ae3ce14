"""Qwen3.5 with its own head, from a checkpoint that is laid out as the published ones are."""

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from specdec.heads.recognise import mtp_spec
from tests.chatting import STORY, ids_of, letters
from tests.drafters.test_head_model import PROMPT, WARM, check_drafts
from tests.engine.test_hybrid_conversations import LARGE_STATE, THINKING
from tests.hybrids import hybrid, publish
from tests.support import costed, decoder, plain, slow
from tests.tiny_heads import add_mtp, built

pytestmark = pytest.mark.usefixtures("steady_costs")


def with_head(folder, tokenizer=None, **changes):
    """Returns the decoder, the target as transformers runs it, and a second copy of the head."""
    file = add_mtp(publish(hybrid("qwen3_5", **changes), folder)) / "model.safetensors"
    stored = {name: t.bfloat16() for name, t in load_file(file).items()}
    save_file(stored, file, {"format": "pt"})
    target = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    spec = mtp_spec(transformers.AutoConfig.from_pretrained(folder), "the target")
    head = built(spec, stored, target)
    return costed(decoder(folder, "mtp", tokenizer=tokenizer)), target, head


@pytest.mark.parametrize("tied", [False, slow(True)])
def test_the_text_is_the_targets_and_no_rejection_reaches_the_head(tied, tmp_path):
    pair, target, head = with_head(tmp_path, vocab_size=8, tie_word_embeddings=tied)
    greedy = pair.generate(PROMPT, gamma=3, max_new_tokens=12)
    assert greedy.token_ids == plain(target, PROMPT, 12)
    result = pair.generate(PROMPT, method="chain", gamma=3, max_new_tokens=16, **WARM)
    assert 0 < result.stats.alpha < 1
    check_drafts(result, head, target, PROMPT, temperature=WARM["temperature"])
    race = pair.race(PROMPT, max_new_tokens=16, **WARM)
    assert race.speculative.stats.drafted
    assert race.speculative.token_ids == race.baseline.token_ids == result.token_ids


def test_in_a_conversation_the_head_goes_back_as_far_as_the_target(tmp_path):
    tokenizer = letters(THINKING)
    pair, target, head = with_head(tmp_path, tokenizer=tokenizer, **LARGE_STATE)
    chat = pair.conversation(STORY, method="chain", gamma=2, max_new_tokens=4)
    chat.send("Hello")
    result, prompt = chat.send("Why?"), ids_of(tokenizer, chat.messages[:-1])
    assert result.token_ids == plain(target, prompt, 4)
    check_drafts(result, head, target, prompt)
