"""Tiny chat models, and a count of the tokens that they read."""

import collections
import itertools

import tokenizers
import transformers

from tests.conftest import TEXT
from tests.support import blurred, costed, decoder, tiny

TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
# Like Qwen3's, this one leaves out the start of every answer but the one that is being written.
FORGETFUL = TEMPLATE.replace(
    "message.content", "message.content[4:] if message.role == 'assistant' else message.content"
)
MARKS = ["<|system|>", "<|user|>", "<|assistant|>", "<|end|>"]
STORY = "Once upon a time there was a parrot, and it said many things to many people. "


def letters(template=TEMPLATE):
    """Each character is one token, so an answer's text gives back the ids that were generated."""
    vocabulary = {chr(32 + index): index for index in range(95)} | {"\n": 95}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    backend.decoder = tokenizers.decoders.Fuse()
    backend.add_tokens(MARKS)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=template)


def syllables():
    """A random model's answers hardly ever tokenize as they were generated."""
    built = tokenizers.ByteLevelBPETokenizer()
    built.train_from_iterator([TEXT, STORY] * 2, 330, special_tokens=MARKS, show_progress=False)
    backend = tokenizers.Tokenizer.from_str(built.to_str())
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=TEMPLATE)


def chatty(name="llama", tokenizer=None, changes=(), **options):
    """Returns a decoder and its target, as transformers runs it."""
    tokenizer = tokenizer or letters()
    target = tiny(name, vocab_size=len(tokenizer), **dict(changes))
    return costed(decoder(target, blurred(target), tokenizer=tokenizer, **options)), target


def ids_of(tokenizer, messages):
    text = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    return tokenizer.encode(text, add_special_tokens=False)


def count_reads(monkeypatch, pair):
    """Counts the tokens that go to `prefill`, under "target" and "draft"."""
    reads = collections.Counter()
    models = {"target": pair.target} | ({"draft": pair.draft.model} if pair.draft else {})

    def counting(prefill):
        def counted(runner, prompts):
            (role,) = (role for role, model in models.items() if model is runner._model)
            reads[role] += sum(map(len, prompts.values()))
            prefill(runner, prompts)

        return counted

    for kind in {type(model.runner(1, 1)) for model in models.values()}:
        monkeypatch.setattr(kind, "prefill", counting(kind.prefill))
    return reads


def saved_pair(folder):
    """Saves a chat model and its draft, and returns their folders."""
    target = tiny(max_position_embeddings=2048)
    for name, model in (("target", target), ("draft", blurred(target))):
        model.save_pretrained(folder / name)
        letters().save_pretrained(folder / name)
    return str(folder / "target"), str(folder / "draft")


def said(*contents, system=None):
    """Returns the messages of a conversation in which the user speaks first."""
    turns = zip(itertools.cycle(["user", "assistant"]), contents)
    opening = [("system", system)] if system else []
    return [{"role": role, "content": content} for role, content in (*opening, *turns)]
