"""Checks `chat_template_kwargs`, the values that a chat template gets beside the messages."""

import difflib
import inspect
import json
import re
from collections.abc import Mapping
from typing import Any

from .errors import Unfit, first_line
from .files.strict_json import parse_json

THINKING = "enable_thinking"
_USUAL = {THINKING: False}  # Qwen3 would spend a whole race thinking aloud.
LISTS = "tools", "documents"
_NO_THINKING = "Thinking changes nothing here: no chat template with that switch is in use."
_ALIKE = 0.8  # A template has many words, so only one that is very like a key is suggested.
_SPELT = {"true": True, "false": False}  # A YAML file's values are text.
# `apply_chat_template` takes these names for itself, so they would never reach the template.
RESERVED = frozenset(
    {
        "add_generation_prompt",
        "chat_template",
        "continue_final_message",
        "conversation",
        "conversations",
        "max_length",
        "messages",
        "padding",
        "return_assistant_tokens_mask",
        "return_dict",
        "return_tensors",
        "sanitize_control_tokens",
        "self",
        "tokenize",
        "tokenizer_kwargs",
        "truncation",
    }
)


def checked(given: Any) -> dict[str, Any]:
    """Takes a mapping or its JSON text, and returns a copy that is plain JSON data."""
    values = _parsed(given) if isinstance(given, str) else {} if given is None else given
    if not isinstance(values, Mapping) or not all(isinstance(key, str) for key in values):
        raise ValueError("names with values are needed")
    if taken := RESERVED.intersection(values):
        raise Unfit(f"cannot hold {min(taken)}, which apply_chat_template takes. Leave it out.")
    values = {key: _value(key, value) for key, value in values.items()}
    try:
        text = json.dumps(values, allow_nan=False, ensure_ascii=False)
        text.encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise Unfit(f"holds a value that is not JSON data: {first_line(error)}.") from None
    return _parsed(text)


def for_template(values: Mapping[str, Any]) -> dict[str, Any]:
    return _USUAL | dict(values)


def notes_on_unread(values: Mapping[str, Any], template: str) -> list[str]:
    """Names each key that the template never mentions, unless its value is the usual one."""
    words = set(re.findall(r"\w+", template))
    unusual = (key for key, value in values.items() if value != _USUAL.get(key))
    return [_note(key, words) for key in unusual if key not in words]


def _note(key: str, words: set[str]) -> str:
    if key == THINKING:
        return _NO_THINKING
    near = difflib.get_close_matches(key, words - RESERVED, 1, _ALIKE)
    hint = f" Did you mean {near[0]}?" if near else ""
    return f"No chat template in use reads {key:.60}.{hint}"


def _parsed(text: str) -> Any:
    try:
        return parse_json(text)
    except json.JSONDecodeError as error:
        raise Unfit(
            f"is not JSON at character {error.pos + 1}. Write it as "
            f'{{"{THINKING}": true}}, with the double quotes kept from the shell.'
        ) from None
    except ValueError as error:
        raise Unfit(f"{error}.") from None


def _value(key: str, value: Any) -> Any:
    if key == THINKING:  # A template would take the text "false" for true.
        value = _SPELT.get(value.lower(), value) if isinstance(value, str) else value
        if not isinstance(value, bool):
            raise Unfit(f"needs true or false for {THINKING}, not {value!r:.40}.")
    if key in LISTS and value is not None:
        if key == "tools" and isinstance(value, list | tuple):
            value = [_schema(tool) if inspect.isroutine(tool) else tool for tool in value]
        if not isinstance(value, list | tuple) or not all(isinstance(v, dict) for v in value):
            raise Unfit(f"needs a list of JSON objects for {key}, not {value!r:.40}.")
    return value


def _schema(function: Any) -> dict[str, Any]:
    """Describes a function as `apply_chat_template` would, so that a recording can hold it."""
    from transformers.utils import get_json_schema

    try:
        return get_json_schema(function)
    except Exception as error:  # Its errors for hints and for docstrings share no base.
        raise Unfit(f"has a tool that cannot be described: {first_line(error)}") from None
