"""Turns a prompt, in any of its forms, into token ids."""

import math
import numbers
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..errors import SpecdecError, first_line
from ..template_kwargs import for_template, notes_on_unread

Prompt = str | Sequence[Mapping[str, Any]] | Sequence[int]
Message = dict[str, Any]

MAX_CHARACTERS = 4_000_000
_PIECE = 50_000  # characters
_SAYINGS = {"content", "tool_calls"}  # A message has one of these keys, or both.
_TEXT_PARTS = ("text", "input_text", "output_text")


def opens_turn(prompt: Prompt, tokenizer: Any, chat: bool) -> bool:
    """Whether the answer is a new message, and not the rest of the prompt's own text."""
    messages = messages_of(prompt, tokenizer, chat)
    return bool(messages) and not _is_unfinished(messages)


def messages_of(prompt: Prompt, tokenizer: Any, chat: bool) -> list[Message]:
    """Returns the messages that go through the chat template, if any do."""
    plain = require_content(prompt)
    if not isinstance(plain, str):
        return [] if isinstance(plain[0], int) else plain
    return [{"role": "user", "content": plain}] if chat and tokenizer.chat_template else []


def encode(
    prompt: Prompt,
    tokenizer: Any,
    chat: bool,
    vocab_size: int,
    context: float = math.inf,
    template_kwargs: Mapping[str, Any] | None = None,
) -> list[int]:
    """Returns the ids. A text far longer than `context` is refused before it is all tokenized."""
    ids = plain = require_content(prompt)
    if not isinstance(plain[0], int):
        ids = _tokenize(plain, tokenizer, chat, context, template_kwargs or {})
    require_known(ids, vocab_size, "The prompt")
    return ids


def unread(
    prompt: Prompt, tokenizer: Any, chat: bool, template_kwargs: Mapping[str, Any]
) -> list[str]:
    """Returns a note on each key that was asked for, but that no template of this prompt reads."""
    template = ""
    if template_kwargs and messages_of(prompt, tokenizer, chat):
        template = tokenizer.get_chat_template(tools=template_kwargs.get("tools"))
    return notes_on_unread(template_kwargs, template)


def require_known(ids: Iterable[int], vocab_size: int, holder: str) -> None:
    if strays := [token for token in ids if not 0 <= token < vocab_size]:
        raise SpecdecError(
            f"{holder} has token {strays[0]}, but the model's ids are 0 to {vocab_size - 1}."
        )


def require_content(prompt: Any) -> Any:
    """Returns a string, ids or messages of plain text, and refuses what no model could answer."""
    if isinstance(prompt, Mapping) and "input_ids" in prompt:  # A tokenizer returns this form.
        if 0 in _listed(prompt.get("attention_mask", [])):
            raise SpecdecError("The prompt is padded. Tokenize it without padding.")
        prompt = prompt["input_ids"]
    prompt = _listed(prompt)
    if not isinstance(prompt, str | list | tuple):
        raise SpecdecError(
            "A prompt is a string, a list of chat messages or a list of token ids, "
            f"not {type(prompt).__name__}."
        )
    if isinstance(prompt, str):
        is_blank = not prompt.strip()
    elif prompt and all(isinstance(item, numbers.Integral) for item in prompt):
        return [int(item) for item in prompt]
    else:
        prompt = [_message(item) for item in prompt]
        is_blank = not any(message["content"].strip() for message in prompt)
    if is_blank:
        raise SpecdecError("The prompt is empty. Type something for the model to answer.")
    return prompt


def _listed(ids: Any) -> Any:
    """Turns a tensor or an array, which may be a batch of one, into a list."""
    if not getattr(ids, "ndim", 0):
        return ids
    return (ids[0] if ids.ndim == 2 and len(ids) == 1 else ids).tolist()


def _message(item: Any) -> Message:
    if not isinstance(item, Mapping) or "role" not in item or not _SAYINGS & item.keys():
        raise SpecdecError(
            'A list must hold only token ids, or only messages such as {"role": "user", '
            '"content": "Hello"}.'
        )
    content = item.get("content")
    parts = [] if content is None else content if isinstance(content, list | tuple) else [content]
    return {**item, "content": "".join(map(_text_of, parts))}


def _text_of(part: Any) -> str:
    kind = part.get("type", "text") if isinstance(part, Mapping) else "text"
    if kind not in _TEXT_PARTS:
        raise SpecdecError(
            f"A message has a part of type {kind!r:.40}, but only text is read. Leave it out."
        )
    text = part.get("text") if isinstance(part, Mapping) else part
    if not isinstance(text, str):
        raise SpecdecError(
            'The content of a message is a string, or a list of parts such as {"type": "text", '
            f'"text": "Hello"}}, not {reprlib.repr(part)}.'
        )
    return text


def _is_unfinished(messages: list[Message]) -> bool:
    return messages[-1]["role"] == "assistant" and not messages[-1].get("tool_calls")


def _tokenize(
    plain: Any, tokenizer: Any, chat: bool, context: float, template_kwargs: Mapping[str, Any]
) -> list[int]:
    if tokenizer is None:
        raise SpecdecError("This model has no tokenizer. Give token ids, or load it with one.")
    messages = messages_of(plain, tokenizer, chat)
    text = _apply_template(messages, tokenizer, template_kwargs) if messages else plain
    if len(text) > MAX_CHARACTERS:
        raise SpecdecError(f"The prompt has more than {MAX_CHARACTERS:,} characters. Shorten it.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise SpecdecError("The prompt is not valid Unicode. Save or type it as UTF-8.") from None
    _refuse_if_far_too_long(text, tokenizer, context)
    # A template writes its own special tokens.
    ids = tokenizer.encode(text, add_special_tokens=not messages, verbose=False)
    if not ids:
        raise SpecdecError("The tokenizer knows no part of the prompt. Try other words.")
    return ids


def _refuse_if_far_too_long(text: str, tokenizer: Any, context: float) -> None:
    """Counts by pieces, since tokenizing millions of characters takes seconds and a gigabyte."""
    tokens = 0
    for end in range(_PIECE, len(text), _PIECE):
        piece = text[end - _PIECE : end]
        tokens += len(tokenizer.encode(piece, add_special_tokens=False, verbose=False))
        if tokens > 2 * context:  # The margin allows for tokens that the cuts have added.
            raise SpecdecError(
                f"The prompt has about {round(tokens * len(text) / end, -3):,.0f} tokens, but this "
                f"model reads {context:,}, with its answer. Shorten it or pick another pair."
            )


def _apply_template(
    messages: list[Message], tokenizer: Any, template_kwargs: Mapping[str, Any]
) -> str:
    if not tokenizer.chat_template:
        raise SpecdecError("This model has no chat template. Give the prompt as a string.")
    unfinished = _is_unfinished(messages)
    try:
        return tokenizer.apply_chat_template(
            messages,
            tokenize=False,
            add_generation_prompt=not unfinished,
            continue_final_message=unfinished,
            **for_template(template_kwargs),
        )
    except Exception as error:  # A template may raise any exception.
        given = "the messages or chat_template_kwargs" if template_kwargs else "the messages"
        raise SpecdecError(f"The chat template refused {given}: {first_line(error)}") from error
