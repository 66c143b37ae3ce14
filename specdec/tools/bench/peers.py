"""Turns a run of transformers' `generate` into Steps, so that it is counted as our methods are."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import inf
from time import perf_counter
from typing import Any

import torch
from transformers import GenerationConfig

from ...backends.reference.runner import ReferenceModel
from ...core.sampling import Choice
from ...core.tree import Tree
from ...core.verifiers import Verdict
from ...engine.request import Request
from ...events import Step


@dataclass(frozen=True)
class Peer:
    kind: str  # It is "plain", "assisted" or "lookup".
    target: ReferenceModel
    assistant: ReferenceModel | None = None
    options: dict[str, Any] = field(default_factory=dict)  # They go into a GenerationConfig.

    @property
    def weight_bytes(self) -> int:
        return sum(model.memory_bytes for model in (self.target, self.assistant) if model)

    def run(self, request: Request, most_seconds: float = inf) -> list[Step]:
        """The first Step includes reading the prompt. If time runs out, the text is unfinished."""
        module, device = self.target.module, self.target.device
        module.generation_config = GenerationConfig()  # This drops the checkpoint's own defaults.
        if self.assistant:
            # Draft settings are read from here, and what a schedule learns is written back here.
            self.assistant.module.generation_config = GenerationConfig(**self.options)
        ids = torch.tensor([request.prompt], device=device)
        arguments = {
            "attention_mask": torch.ones_like(ids),
            "generation_config": _config(request, {} if self.assistant else self.options),
            "assistant_model": self.assistant and self.assistant.module,
        }
        recorder = _Recorder(request, self.kind, most_seconds)
        with (
            seeded(request.sampler.seed, device),
            module.register_forward_pre_hook(recorder.see_pass, with_kwargs=True),
            torch.inference_mode(),
            contextlib.suppress(_Enough),
        ):
            recorder.start()
            module.generate(ids, streamer=recorder, **arguments)
        return recorder.steps


@contextlib.contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """transformers draws from the global generators, so they are put back afterwards."""
    if device.type == "cpu":
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    else:
        every = range(torch.get_device_module(device).device_count())
        with torch.random.fork_rng(every, device_type=device.type):
            torch.manual_seed(seed)
            yield


def _config(request: Request, options: dict[str, Any]) -> Any:
    settings, eos = request.settings, list(request.eos)
    sampling = settings.model_dump(include={"temperature", "top_k", "top_p"})
    sampling["min_p"] = settings.min_p or None  # With 0, transformers would add a step for nothing.
    return GenerationConfig(
        max_new_tokens=request.limit,
        eos_token_id=eos or None,
        pad_token_id=eos[0] if eos else None,
        repetition_penalty=settings.repetition_penalty,
        do_sample=settings.temperature > 0,
        use_cache=True,
        **(sampling if settings.temperature > 0 else {}),
        **options,
    )


class _Enough(Exception):
    """The streamer raises this to leave `generate` early."""


class _Recorder:
    """transformers gives this streamer the prompt, and then each round's tokens."""

    def __init__(self, request: Request, kind: str, most_seconds: float) -> None:
        self.steps: list[Step] = []
        self._sequence = request.sequence(prefill_seconds=0.0)
        self._source = {"assisted": "model", "lookup": "lookup"}.get(kind)
        self._most_seconds = most_seconds
        self._has_prompt = False
        self._checked: Any = None  # It holds the ids of the target's last pass.
        self._since = 0.0

    def start(self) -> None:
        self._since = perf_counter()

    def see_pass(self, _module: Any, _arguments: Any, keywords: dict[str, Any]) -> None:
        self._checked = keywords["input_ids"]

    def put(self, tokens: torch.Tensor) -> None:
        seconds = perf_counter() - self._since  # The tokens are on the CPU, so the GPU is done.
        if not self._has_prompt:
            self._has_prompt = True
            return
        # Our rules end the text, since transformers misses a stop string in the middle of a round.
        chain, ids = self._chain(), tokens.flatten().tolist()
        self._sequence.advance(Verdict(chain, chain.path_of(ids), [Choice(i, None) for i in ids]))
        self.steps.append(step := self._sequence.step(draft=0.0, target=seconds, verify=0.0))
        if step.finish_reason or step.clock > self._most_seconds:
            raise _Enough
        self.start()  # The time of this method itself is not counted.

    def end(self) -> None:
        """This is only reached if transformers ends the text by a rule of its own."""
        self.steps[-1] = replace(self.steps[-1], finish_reason="length")

    def _chain(self) -> Tree:
        """Returns the drafts that the target was shown in its last pass."""
        chain, known = self._sequence.root, 1 if self.steps else len(self._sequence.tokens)
        if self._source:
            for token in self._checked[0, known:].tolist():
                chain = chain.grow(len(chain) - 1, token, self._source)
        return chain
