"""Has `llama-server` answer a request, and turns its own timings into a Run."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, Field, ValidationError

from ....backends import devices
from ....backends.plan import ModelPlan
from ....engine.request import Request
from ....errors import SpecdecError
from ....events import FinishReason, Seconds, Step
from ..figures import Run
from .options import Flags
from .server import Server, serving

_SPARE_CONTEXT = 128  # Drafts lie past the end of the text.
_ENDS: dict[str, FinishReason] = {"eos": "eos", "word": "stop"}


class _Timings(BaseModel):
    prompt_n: int
    prompt_ms: float = Field(gt=0)  # They end with the choice of the first token.
    predicted_ms: float  # They cover the tokens after the first.
    draft_n: int = 0
    draft_n_accepted: int = 0


class _Answer(BaseModel):
    tokens: list[int] = Field(min_length=1)
    stop_type: str
    timings: _Timings


@dataclass(frozen=True)
class LlamaPeer:
    program: str
    way: str  # It is "plain", "drafted" or "n-gram".
    target: Path
    draft: Path | None
    flags: Flags

    def describe(self, plan: ModelPlan) -> dict[str, Any]:
        files = {"file": self.target.name, "draft": self.draft and self.draft.name}
        return files | {"flags": shlex.join(self.flags), "threads": _threads(plan)}

    def run(self, request: Request) -> Run:
        """Each answer has a server of its own, so none is alive while another lane is timed."""
        with serving(self._command(request)) as server:
            # A server that cannot set up its drafter only logs that, and decodes plainly.
            if self.way != "plain" and not server.ask("/slots")[0]["speculative"]:
                raise SpecdecError(f"llama-server is not speculating. {server.complaint()}")
            warm_up = {"prompt": request.prompt[-2:], "n_predict": 2}
            _complete(server, _body(request) | warm_up)
            answer = _complete(server, _body(request))
        if (read := answer.timings.prompt_n) != len(request.prompt):
            raise SpecdecError(f"llama-server read {read} of {len(request.prompt)} prompt tokens.")
        return self._as_run(answer, request)

    def _command(self, request: Request) -> list[str]:
        plan = request.pair.plan
        command = [self.program, "--model", self.target]
        command += ["--model-draft", self.draft] if self.draft else []
        # The prompt and the draft model take this number of threads too.
        command += ["--threads", _threads(plan), "--parallel", 1, "--cache-ram", 0]
        command += ["--ctx-size", request.tokens + _SPARE_CONTEXT]
        command += ["--device", "none", "--fit", "off"] if plan.device == "cpu" else []
        return [*map(str, command), *self.flags]

    def _as_run(self, answer: _Answer, request: Request) -> Run:
        """The Run has a Step for the first token, and one for all the others."""
        timings, ids, seed = answer.timings, answer.tokens, request.sampler.seed
        first, rest = timings.prompt_ms / 1e3, timings.predicted_ms / 1e3
        end = _ENDS.get(answer.stop_type, "length")
        steps = [
            Step("", ids[:1], (), Seconds(0, 0, first, 0), first, seed),
            Step("", ids[1:], (), Seconds(0, 0, rest, 0), first + rest, seed, end),
        ]
        greedy, drafts = (
            not request.settings.temperature,
            (timings.draft_n, timings.draft_n_accepted),
        )
        return Run(steps, len(request.prompt), self.way, greedy, drafts=drafts)


def _threads(plan: ModelPlan) -> int:
    if plan.device == "cpu" and plan.fused:
        return int(devices.backend_of("cpu").facts()["kernels"]["threads"])
    return torch.get_num_threads()


def _body(request: Request) -> dict[str, Any]:
    """The answer is not streamed, since sending and reading each token would take a core."""
    settings = request.settings
    sampling = settings.model_dump(include={"temperature", "top_k", "top_p", "min_p"})
    return {
        "prompt": list(request.prompt),
        "n_predict": request.limit,
        "stop": list(request.stops),
        "ignore_eos": not request.eos,
        "cache_prompt": False,
        "return_tokens": True,
        "seed": request.sampler.seed % (2**32 - 1),  # The largest seed would mean a random one.
        "samplers": ["penalties", "temperature", "top_k", "top_p", "min_p"],
        "repeat_penalty": settings.repetition_penalty,
        "repeat_last_n": request.tokens,
        "min_p": 0,
        **sampling,
        # This spares a greedy choice the softmax over the whole vocabulary.
        **({} if settings.temperature else {"top_k": 1}),
    }


def _complete(server: Server, body: dict[str, Any]) -> _Answer:
    try:
        return _Answer.model_validate(server.ask("/completion", body))
    except ValidationError:
        raise SpecdecError("llama-server's answer lacks its tokens or its timings.") from None
