"""A prompt in any of its forms, as token ids."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from .errors import SpecdecError, first_line

Prompt = str | Sequence[Mapping[str, Any]] | Sequence[int]

MAX_CHARACTERS = 4_000_000
_PIECE = 50_000  # characters


def require_content(prompt: Prompt) -> None:
    """What can be checked without a model, and so before waiting for one."""
    if not isinstance(prompt, str | list | tuple):
        raise SpecdecError(
            "A prompt is a string, a list of chat messages or a list of token ids, "
            f"not {type(prompt).__name__}."
        )
    if not prompt.strip() if isinstance(prompt, str) else all(map(_is_blank_message, prompt)):
        raise SpecdecError("The prompt is empty. Type something for the model to answer.")


def encode(
    prompt: Prompt, tokenizer: Any, chat: bool, vocab_size: int, context: float = math.inf
) -> list[int]:
    """A text that is far past `context` tokens is refused before all of it has been cut."""
    require_content(prompt)
    items: Sequence[Any] = prompt
    if not isinstance(prompt, str) and all(isinstance(i, numbers.Integral) for i in items):
        ids = [int(item) for item in items]
    else:
        ids = _tokenize(prompt, tokenizer, chat, context)
    if strays := [token for token in ids if not 0 <= token < vocab_size]:
        raise SpecdecError(
            f"The prompt has token {strays[0]}, but the model's ids are 0 to {vocab_size - 1}."
        )
    return ids


def _tokenize(prompt: Any, tokenizer: Any, chat: bool, context: float) -> list[int]:
    if not isinstance(prompt, str) and not all(map(_is_message, prompt)):
        raise SpecdecError(
            'A list must hold only token ids, or only messages such as {"role": "user", '
            '"content": "Hello"}.'
        )
    if tokenizer is None:
        raise SpecdecError("This model has no tokenizer. Give token ids, or load it with one.")
    templated = not isinstance(prompt, str) or (chat and bool(tokenizer.chat_template))
    text = _apply_template(prompt, tokenizer) if templated else prompt
    if len(text) > MAX_CHARACTERS:
        raise SpecdecError(f"The prompt has more than {MAX_CHARACTERS:,} characters. Shorten it.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise SpecdecError("The prompt is not valid Unicode. Save or type it as UTF-8.") from None
    _refuse_if_far_too_long(text, tokenizer, context)
    # A template writes its own special tokens.
    ids = tokenizer.encode(text, add_special_tokens=not templated, verbose=False)
    if not ids:
        raise SpecdecError("The tokenizer knows no part of the prompt. Try other words.")
    return ids


def _refuse_if_far_too_long(text: str, tokenizer: Any, context: float) -> None:
    """Millions of characters would take many seconds, and a gigabyte."""
    tokens = 0
    for end in range(_PIECE, len(text), _PIECE):
        piece = text[end - _PIECE : end]
        tokens += len(tokenizer.encode(piece, add_special_tokens=False, verbose=False))
        if tokens > 2 * context:  # a cut between pieces adds a token or two
            raise SpecdecError(
                f"The prompt has about {round(tokens * len(text) / end, -3):,.0f} tokens, but this "
                f"model reads {context:,}, with its answer. Shorten it or pick another pair."
            )


def _is_blank_message(item: Any) -> bool:
    return _is_message(item) and not item["content"].strip()


def _is_message(item: Any) -> bool:
    return isinstance(item, Mapping) and "role" in item and isinstance(item.get("content"), str)


def _apply_template(prompt: Any, tokenizer: Any) -> str:
    if not tokenizer.chat_template:
        raise SpecdecError("This model has no chat template. Give the prompt as a string.")
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
    try:
        # Qwen3 would spend the whole race thinking aloud.
        return tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
    except Exception as error:  # a template raises what it likes
        raise SpecdecError(
            f"The chat template refused the messages: {first_line(error)}"
        ) from error
