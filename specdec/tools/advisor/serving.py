"""Writes the advice as settings for transformers and vLLM. Every name in them is quoted."""

import json
import math
import os
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from ...backends.plan import OURS
from ...drafters.lookup import LONGEST_KEY
from ...engine.request import ends
from ...loading.loaded_pair import LoadedPair
from ...loading.naming import parts, tidy
from ...loading.pairs import Pair
from ...settings import Settings
from ...template_kwargs import LISTS, for_template
from .answers import Question
from .findings import Findings
from .rating import LOOKUP, Rating

VLLM_VERSION = "0.36.0"  # Every flag and key below was checked against this release's source.
_VLLM_MAX_TEMPERATURE = 2
_LENGTH_STEP = 1024  # vLLM's longest text is rounded up to a multiple of this many tokens.

_NO_GAIN = "# No fixed gamma paid on this machine. This came closest, so measure before use."
_OTHER_VOCABULARY = (
    "# A better draft was passed over: vLLM needs one with the same vocabulary, of the same size."
)
_NO_HEADS = "# A better draft was passed over: it is a head, which this script cannot load."
_SAME_SIZE = (
    "# The tokenizers differ, but transformers takes vocabularies of one size to be the same:",
    "# expect it to accept few drafts.",
)


class Setup:
    """Describes what was measured, apart from the drafter."""

    def __init__(
        self, models: Pair, settings: Settings, loaded: LoadedPair, questions: Sequence[Question]
    ) -> None:
        plan = loaded.plan
        self.models, self.dtype = models, plan.dtype
        # The plan may have taken 8 bits unasked, for lack of memory.
        self.quantize = next((k for k in OURS if OURS[k] == plan.quantization), models.quantize)
        self.own_precision = f"the {plan.precision} of specdec" if plan.has_our_rounding else None
        self.templated = settings.chat and bool(getattr(loaded.tokenizer, "chat_template", None))
        self.template_kwargs = for_template(settings.chat_template_kwargs)
        self.eos, stops = ends(loaded, settings)
        self.settings = settings.model_copy(update={"stop": stops})
        longest = max(len(question.prompt) + question.limit for question in questions)
        self.length = min(loaded.target.context, _LENGTH_STEP * math.ceil(longest / _LENGTH_STEP))


def texts(setup: Setup, findings: Findings) -> dict[str, str]:
    """Gives each engine the best fixed gamma that it can run. Both can run lookup."""
    ranked, ratings = findings.ranked(fixed=True), findings.ratings
    servable = (r for r in ranked if ratings[r.draft].same_size and not ratings[r.draft].translated)
    headless = (r for r in ranked if not ratings[r.draft].head)
    engines = {
        "transformers": (for_transformers, next(headless), _NO_HEADS),
        "vllm": (for_vllm, next(servable), _OTHER_VOCABULARY),
    }
    found = {}
    for engine, (write, best, why) in engines.items():
        remarks = [_NO_GAIN] * (not best.pays) + [why] * (best != ranked[0])
        found[engine] = "\n".join([*remarks, write(setup, ratings[best.draft], int(best.gamma))])
    return found


def for_transformers(setup: Setup, rating: Rating, gamma: int) -> str:
    """Returns a Python script that runs as it is."""
    models, draft = setup.models, _pretrained(rating.draft)
    loading = "device_map='auto'" + ("" if models.dtype == "auto" else f", dtype={models.dtype!r}")
    lines = list(_target_lines(setup, loading))
    if rating.draft == LOOKUP:
        arguments = [f"prompt_lookup_num_tokens={gamma}", f"max_matching_ngram_size={LONGEST_KEY}"]
    else:
        lines += [
            f"draft = AutoModelForCausalLM.from_pretrained({draft}, {loading})",
            *_call(
                "draft.generation_config = GenerationConfig",
                num_assistant_tokens=gamma,
                num_assistant_tokens_schedule="constant",
                assistant_confidence_threshold=0.0,
            ),
            *(_SAME_SIZE if rating.translated and rating.same_size else ()),
        ]
        arguments = ["assistant_model=draft"]
    if not rating.same_size:  # transformers tells different tokenizers by their sizes.
        own = f"assistant_tokenizer=AutoTokenizer.from_pretrained({draft})"
        arguments += ["tokenizer=tokenizer", own]
    if setup.templated:
        lines += [
            "messages = [{'role': 'user', 'content': 'Your prompt'}]",
            *_call(
                "inputs = tokenizer.apply_chat_template",
                "messages",
                "add_generation_prompt=True",
                "return_tensors='pt'",
                f"**{setup.template_kwargs!r}",
            ),
        ]
    else:
        lines.append("inputs = tokenizer('Your prompt', return_tensors='pt')")
    lines += [
        *_call("output = model.generate", "**inputs.to(model.device)", *arguments),
        "text = tokenizer.decode(output[0, inputs.input_ids.shape[1] :], skip_special_tokens=True)",
        # transformers' stop_strings fail beside a draft model, and are missed within a round.
        *(f"text = text.partition({stop!r})[0]" for stop in setup.settings.stop),
        "print(text)",
    ]
    return "\n".join(lines)


def _target_lines(setup: Setup, loading: str) -> Iterator[str]:
    models, settings, target = setup.models, setup.settings, _pretrained(setup.models.target)
    yield "from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig"
    if setup.quantize:
        yield "from transformers import BitsAndBytesConfig\n"
        if setup.own_precision:
            yield f"# The target was measured in {setup.own_precision}, which transformers lacks."
            yield "# bitsandbytes also saves memory, but rounds otherwise and is slow on a CPU."
        nf4 = {"bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": setup.dtype}
        bits = {f"load_in_{setup.quantize}": True} | (nf4 if setup.quantize == "4bit" else {})
        yield from _call("quantized = BitsAndBytesConfig", **bits)
        loading += ", quantization_config=quantized"
    yield f"\ntokenizer = AutoTokenizer.from_pretrained({_pretrained(_tokenizer(models))})"
    yield f"model = AutoModelForCausalLM.from_pretrained({target}, {loading})"
    yield "# A new config: that of the checkpoint may sample or penalise in other ways."
    yield from _call(
        "model.generation_config = GenerationConfig",
        do_sample=not _is_greedy(settings),
        **_sampling(settings),
        max_new_tokens=settings.max_new_tokens,
        eos_token_id=list(setup.eos) or None,
    )


def _call(start: str, *arguments: str, **values: Any) -> list[str]:
    named = (f"{name}={value!r}" for name, value in values.items())
    return [f"{start}(", *(f"    {argument}," for argument in (*arguments, *named)), ")"]


def for_vllm(setup: Setup, rating: Rating, gamma: int) -> str:
    """Returns a command for a POSIX shell. A draft model must have the target's vocabulary."""
    models, settings = setup.models, setup.settings
    config: dict[str, Any] = {"method": "draft_model", "model": _path(rating.draft)}
    if revision := _revision(rating.draft):
        config["revision"] = revision
    if rating.head:  # vLLM's names for the kinds of head are ours, and it finds MTP in the target.
        config = {"method": "mtp"} if rating.head == "mtp" else config | {"method": rating.head}
    if rating.draft == LOOKUP:
        config = {"method": "ngram", "prompt_lookup_min": 1, "prompt_lookup_max": LONGEST_KEY}
    elif not _is_greedy(settings):  # vLLM drafts greedily by default, but the rated draft sampled.
        config["draft_sample_method"] = "probabilistic"
    kwargs = {key: value for key, value in setup.template_kwargs.items() if key not in LISTS}
    flags = {
        "--revision": _revision(models.target),
        "--tokenizer": models.tokenizer and _path(models.tokenizer),
        # Left out, the tokenizer would be sought at the target's revision.
        "--tokenizer-revision": models.tokenizer
        and (_revision(_tokenizer(models)) or (_revision(models.target) and "main")),
        "--dtype": None if models.dtype == "auto" else models.dtype,
        # The default is the model's whole context, whose cache may not fit.
        "--max-model-len": setup.length,
        "--generation-config": "vllm",  # This turns off the checkpoint's sampling defaults.
        # Here max_new_tokens would be a limit that no request can raise.
        "--override-generation-config": json.dumps({"temperature": 0.0} | _sampling(settings)),
        "--default-chat-template-kwargs": setup.templated and kwargs and json.dumps(kwargs),
        "--speculative-config": json.dumps(config | {"num_speculative_tokens": gamma}),
    }
    lines = [shlex.join(["vllm", "serve", _path(models.target)])]
    lines += [shlex.join([flag, str(value)]) for flag, value in flags.items() if value]
    return "\n".join([*(f"# {remark}" for remark in _remarks(setup)), " \\\n  ".join(lines)])


def _remarks(setup: Setup) -> Iterator[str]:
    """Yields what no flag can say. None quotes the user's text, as zsh runs a pasted comment."""
    settings = setup.settings
    yield f"For vLLM {VLLM_VERSION}. Raise --max-model-len for longer texts than were measured."
    route = "/v1/chat/completions" if setup.templated else "/v1/completions"
    stops = " and your stop strings" if settings.stop else ""
    yield f"Ask at {route}, with max_tokens {settings.max_new_tokens}{stops}."
    if settings.eos_token_id is not None:
        yield f"Also send ignore_eos true and stop_token_ids {list(settings.eos_token_id)}."
    if not _is_greedy(settings) and settings.temperature > _VLLM_MAX_TEMPERATURE:
        yield f"vLLM refuses a temperature above {_VLLM_MAX_TEMPERATURE}, so lower it."
    if "min_p" in _sampling(settings) and settings.top_p < 1:
        yield "vLLM applies min_p before top_p, and so may keep fewer tokens than were measured."
    for key in LISTS:
        if setup.templated and setup.template_kwargs.get(key):
            yield f"Send your {key} with each request."
    if precision := setup.own_precision or setup.quantize:
        yield f"The target was measured in {precision}. This serves it as it is stored."


def _is_greedy(settings: Settings) -> bool:
    """A top_p of 0 keeps the likeliest token alone, and vLLM refuses it."""
    return settings.temperature == 0 or settings.top_p == 0


def _sampling(settings: Settings) -> dict[str, Any]:
    """Gives every sampling setting, since defaults differ: transformers' top_k is 50."""
    names = [] if _is_greedy(settings) else ["temperature", "top_k", "top_p"]
    names += ["min_p"] if names and settings.min_p else []
    return {name: getattr(settings, name) for name in [*names, "repetition_penalty"]}


def _tokenizer(models: Pair) -> str:
    is_targets = not models.tokenizer or tidy(models.tokenizer) == parts(tidy(models.target))[0]
    return models.target if is_targets else str(models.tokenizer)


def _pretrained(name: str) -> str:
    """Returns the arguments by which `from_pretrained` finds a model."""
    revision = _revision(name)
    return repr(_path(name)) + (f", revision={revision!r}" if revision else "")


def _revision(name: str) -> str | None:
    return parts(tidy(name))[1]


def _path(name: str) -> str:
    """Makes a folder absolute, since a quoted ~ is not expanded and a leading - starts a flag."""
    path = os.path.expanduser(name := parts(tidy(name))[0])
    return os.path.abspath(path) if os.path.isdir(path) else name
