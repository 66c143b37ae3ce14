"""One prompt and its settings, checked, and the lanes that decode it."""

import secrets
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import replace
from time import perf_counter

from .core.interfaces import Drafter, Runner
from .core.loop import decode
from .core.progress import Progress
from .core.sampling import Sampler
from .core.text import TextStream
from .core.verifiers import VERIFIERS, Verify
from .drafters.assembly import assemble
from .drafters.graph import GraphDrafter
from .drafters.planner import Scope
from .drafters.reader import MOST_READ, Reader
from .errors import SpecdecError
from .events import Report, Step, quiet
from .inspection import Explain, Explainer, Witness
from .loaded_pair import LoadedPair
from .methods import BASELINE, Method
from .prompts import Prompt, encode
from .runners.cuda.runner import CudaModel, CudaRunner
from .runners.cuda.verifier import DeviceVerifier
from .runners.memory import shortage_refused
from .runners.model import Model
from .settings import Settings

Lane = Generator[Step, None, None]

_TO_FIT = "Shorten the prompt, lower max_new_tokens, set quantize to 4bit or pick a smaller pair."


class Request:
    def __init__(self, pair: LoadedPair, prompt: Prompt, settings: Settings) -> None:
        self.pair = pair
        self.settings = settings
        self.prompt = encode(prompt, pair.tokenizer, settings.chat, pair.target.vocab_size)
        self.limit = min(settings.max_new_tokens, pair.target.context - len(self.prompt))
        if self.limit < 1:
            raise SpecdecError(
                f"The prompt has {len(self.prompt):,} tokens, but this model reads "
                f"{pair.target.context:,}, with its answer. Shorten it or pick another pair."
            )
        if settings.stop and pair.tokenizer is None:
            raise SpecdecError("stop needs a tokenizer. Load the model with one.")
        self.eos = pair.eos if settings.eos_token_id is None else settings.eos_token_id
        self.verifier = VERIFIERS[settings.verifier]
        self.sampler = Sampler(
            secrets.randbelow(2**31) if settings.seed is None else settings.seed,
            settings.temperature,
            settings.top_k,
            settings.top_p,
            settings.repetition_penalty,
        )
        self.method = self.resolve(Method(settings.method, settings.gamma))

    def resolve(self, method: Method) -> Method:
        """What would really run. Refuses what this pair or this verifier cannot."""
        fixes_text = self.verifier.fixes_text(self.sampler)
        return method.resolve(bool(self.pair.draft), fixes_text, self.pair.takes_no_tree)

    def prepare(self, method: Method, report: Report = quiet) -> Scope | int:
        """The planner's scope, or a chain's fixed length: 0 for none. It may time the machine."""
        if method == BASELINE:
            return 0
        if method.name == "chain" and method.gamma != "auto":
            return method.gamma
        costs = self.pair.costs(report) if method.timed else None
        return Scope.of(method, costs, takes_trees=not self.pair.takes_no_tree)

    @shortage_refused("reading the prompt into a cache", _TO_FIT)
    def lanes(
        self, methods: Sequence[Method], report: Report = quiet, explain: Explain | None = None
    ) -> list[Lane]:
        """A stream for each method. The target reads the prompt once; each is charged for it.

        `explain` sees p and q of each round of the first lane, and may add to its Step.
        """
        methods = [self.resolve(method) for method in methods]
        scopes = [self.prepare(method, report) for method in methods]
        first = self._runner(self.pair.target)
        seconds = self._read_prompt(self.pair.target, first.prefill, report)
        targets = [first, *(first.fork() for _ in methods[1:])]
        lanes = []
        for target, method, scope in zip(targets, methods, scopes, strict=True):
            reader = self._reader(method)
            drafter, own_seconds = self._drafter(scope, reader, report) if scope else (None, 0.0)
            verify = self._verify(target, scope if isinstance(scope, int) else scope.nodes)
            if explain and target is first:
                witness = Witness(verify, reader)
                lane = self._lane(target, drafter, witness, seconds + own_seconds)
                lanes.append(witness.explained(lane, explain))
            else:
                lanes.append(self._lane(target, drafter, verify, seconds + own_seconds))
        return lanes

    def explainer(self) -> Explain:
        return Explainer(self.verifier, self.sampler, self.pair.tokenizer)

    def _lane(
        self, target: Runner, drafter: Drafter | None, verify: Verify, prefill_seconds: float
    ) -> Lane:
        pair, settings = self.pair, self.settings
        backend = None if pair.tokenizer is None else pair.tokenizer.backend_tokenizer
        row = Progress(
            self.prompt, self.limit, self.eos, self.sampler, TextStream(backend, settings.stop)
        )
        note = f"The text ends here: the target reads only {pair.target.context:,} tokens."
        with shortage_refused("generating", _TO_FIT):
            for steps in decode(target, drafter, verify, [row], prefill_seconds):
                if row.finish_reason == "length" and self.limit < settings.max_new_tokens:
                    steps[0] = replace(steps[0], notes=(*steps[0].notes, note))
                yield steps[0]

    def _verify(self, target: Runner, drafts: int) -> Verify:
        """The verifier, where the target's logits are."""
        if not isinstance(target, CudaRunner):
            return self.verifier.verify
        verify = DeviceVerifier(self.verifier)
        verify.rehearse(target, self.sampler, drafts)
        return verify

    def _reader(self, method: Method) -> Reader | None:
        draft = self.pair.draft
        if draft is None or method.name in ("baseline", "lookup"):
            return None
        return Reader(self._runner(draft.model), draft.model.context, draft.vocabulary)

    def _drafter(
        self, scope: Scope | int, reader: Reader | None, report: Report
    ) -> tuple[Drafter, float]:
        """A drafter that has read the prompt, and the seconds that took."""
        pair, started = self.pair, perf_counter()
        on_gpu = isinstance(pair.target, CudaModel)
        stays = bool(on_gpu and pair.draft and pair.draft.info.device == pair.info.device)
        drafter = assemble(scope, reader, self.prompt, self.verifier.draft_noise, stays)
        seconds = perf_counter() - started
        if isinstance(drafter, GraphDrafter):
            drafter.rehearse(self.sampler, self.limit - 1)
        if reader and pair.draft and len(self.prompt) <= pair.draft.model.context:
            seconds += self._read_prompt(pair.draft.model, reader.prefill, report)
        return drafter, seconds

    def _runner(self, model: Model) -> Runner:
        """Side branches take slots, but no further positions."""
        return model.runner(1, min(len(self.prompt) + self.limit, model.context) + MOST_READ)

    def _read_prompt(
        self, model: Model, prefill: Callable[[Mapping[int, Sequence[int]]], None], report: Report
    ) -> float:
        """Read all but the last token, the first round's root. Returns the seconds it took."""
        tokens, seconds = self.prompt[:-1], 0.0
        chunks = -(-len(tokens) // model.prefill_chunk)
        for chunk in range(chunks):
            report("Reading the prompt", chunk / chunks)
            first, end = (len(tokens) * edge // chunks for edge in (chunk, chunk + 1))
            started = perf_counter()
            prefill({0: tokens[first:end]})
            seconds += perf_counter() - started
        return seconds
