"""Declares the parts of the servers' replies that are read. All other keys are passed over."""

from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BaseModel, Field

Count = Annotated[int, Field(ge=0, le=2**31)]


def _at(*paths: str) -> Any:
    """Declares a field that is found at the first of these dotted paths that a reply has."""
    steps = ([int(key) if key.isdigit() else key for key in path.split(".")] for path in paths)
    aliases = (AliasPath(str(first), *rest) for first, *rest in steps)
    return Field(default=None, validation_alias=AliasChoices(*aliases))


class Model(BaseModel):
    id: str
    owned_by: str | None = None


class Models(BaseModel):
    data: list[Model] = Field(fail_fast=True)


class Complaint(BaseModel):
    words: str | None = _at("error.message", "error", "message", "detail.0.msg", "detail")


_VLLM, _SGLANG = "metrics.speculative_decoding", "sglext.spec_tokens_details"


class Message(BaseModel):
    """Is one event of a stream. Its counts are running totals."""

    choices: list[dict[str, Any]] | None = Field(default=None, fail_fast=True)
    error: Any = None
    text: str | None = _at("choices.0.delta.content", "choices.0.text")
    reasoning: str | None = _at("choices.0.delta.reasoning")
    reasoning_content: str | None = _at("choices.0.delta.reasoning_content")
    finish_reason: str | None = _at("choices.0.finish_reason")
    tokens: Count | None = _at("timings.predicted_n", "usage.completion_tokens")
    cached: Count | None = _at("timings.cache_n", "usage.prompt_tokens_details.cached_tokens")
    # llama.cpp has timings in every message, and the two counts once it has drafted.
    timings: dict[str, Any] | None = None
    # vLLM and SGLang give their counts once, after the text.
    drafted: Count | None = _at(
        "timings.draft_n", f"{_VLLM}.num_draft_tokens", f"{_SGLANG}.spec_num_proposed_drafts"
    )
    accepted: Count | None = _at(
        "timings.draft_n_accepted",
        f"{_VLLM}.num_accepted_draft_tokens",
        f"{_SGLANG}.spec_num_correct_drafts",
    )
    drafted_by_round: list[Count] | None = _at(f"{_VLLM}.per_step_drafted")
    accepted_by_round: list[Count] | None = _at(f"{_VLLM}.per_step_accepted")
