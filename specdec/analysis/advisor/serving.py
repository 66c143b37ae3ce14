"""The advice as settings for transformers and vLLM. A name only ever appears as a quoted value."""

import json
import os
import shlex
from typing import Any

from ...drafters.lookup import LONGEST_KEY
from ...pairs import Pair
from ...settings import Settings
from .rating import LOOKUP, Rating

_SAME_SIZE = (
    "# The tokenizers differ, but transformers takes vocabularies of one size to be the same:",
    "# expect it to accept few drafts.",
)
_OTHER_VOCABULARY = (
    "# vLLM refuses a draft with another vocabulary, or only another size of it, without",
    "# use_heterogeneous_vocab. Not every version has that setting.",
)


def for_transformers(
    models: Pair, rating: Rating, gamma: int, settings: Settings, templated: bool
) -> str:
    """A script that runs as it is."""
    target, draft = _path(models.target), _path(rating.draft)
    lines = [
        "from transformers import AutoModelForCausalLM, AutoTokenizer",
        "",
        f"tokenizer = AutoTokenizer.from_pretrained({_path(models.tokenizer or target)!r})",
        f"model = AutoModelForCausalLM.from_pretrained({target!r}, device_map='auto')",
    ]
    arguments = [f"{name}={value!r}" for name, value in _sampling(settings).items()]
    if rating.draft == LOOKUP:
        arguments += [f"prompt_lookup_num_tokens={gamma}", f"max_matching_ngram_size={LONGEST_KEY}"]
    else:
        lines += [
            f"draft = AutoModelForCausalLM.from_pretrained({draft!r}, device_map='auto')",
            f"draft.generation_config.num_assistant_tokens = {gamma}",
            "draft.generation_config.num_assistant_tokens_schedule = 'constant'",
            "draft.generation_config.assistant_confidence_threshold = 0.0",
            *(_SAME_SIZE if rating.translated and rating.same_size else ()),
        ]
        arguments.append("assistant_model=draft")
    if not rating.same_size:  # its test for different tokenizers
        own = f"assistant_tokenizer=AutoTokenizer.from_pretrained({draft!r})"
        arguments += ["tokenizer=tokenizer", own]
    if templated:
        lines += [
            "messages = [{'role': 'user', 'content': 'Your prompt'}]",
            "inputs = tokenizer.apply_chat_template(",
            "    messages, add_generation_prompt=True, enable_thinking=False, return_tensors='pt'",
            ")",
        ]
    else:
        lines.append("inputs = tokenizer('Your prompt', return_tensors='pt')")
    lines += ["output = model.generate(", "    **inputs.to(model.device),"]
    lines += [*(f"    {argument}," for argument in arguments), ")"]
    return "\n".join([*lines, "print(tokenizer.decode(output[0], skip_special_tokens=True))"])


def for_vllm(models: Pair, rating: Rating, gamma: int) -> str:
    """A command for a POSIX shell."""
    config: dict[str, Any] = {"method": "draft_model", "model": _path(rating.draft)}
    if rating.draft == LOOKUP:
        config = {"method": "ngram", "prompt_lookup_min": 1, "prompt_lookup_max": LONGEST_KEY}
    config["num_speculative_tokens"] = gamma
    differs = rating.translated or not rating.same_size
    if differs:
        config["use_heterogeneous_vocab"] = True
    words = ["vllm", "serve", _path(models.target)]
    if models.tokenizer:
        words += ["--tokenizer", _path(models.tokenizer)]
    command = shlex.join([*words, "--speculative-config", json.dumps(config)])
    return "\n".join([*(_OTHER_VOCABULARY if differs else ()), command])


def _sampling(settings: Settings) -> dict[str, Any]:
    """All are spelt out, or the checkpoint's own defaults would apply."""
    names = ["max_new_tokens", "repetition_penalty"]
    if settings.temperature:
        names += ["temperature", "top_k", "top_p"]
    return {"do_sample": settings.temperature > 0} | {n: getattr(settings, n) for n in names}


def _path(name: str) -> str:
    """A folder in full: quoting keeps ~ from the shell, and a leading - would be a flag."""
    path = os.path.expanduser(name)
    return os.path.abspath(path) if os.path.isdir(path) else name
