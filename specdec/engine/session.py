"""Sets up the caches, the drafter and the verifier, and runs the loop on them."""

import functools
from collections.abc import Generator, Iterable, Sequence
from contextlib import AbstractContextManager
from time import perf_counter

from ..backends.memory import shortage_refused
from ..core.interfaces import Drafter, Runner
from ..core.loop import decode
from ..core.sequence import TokenSequence
from ..drafters.context import DraftContext
from ..drafters.draft_model import DraftModel
from ..drafters.planner.planner import DraftBudget
from ..errors import SpecdecError
from ..events import Report, Step, quiet
from ..loading.draft import Draft
from ..methods import Method, find
from .caches import Caches
from .chances import add_chances
from .inspection import Explain, Inspector, add_decisions
from .request import Request

_ADVICE = "Shorten the prompt, lower max_new_tokens, set quantize to 4bit or pick a smaller pair."
_BATCH_ADVICE = "Lower batch_size or max_new_tokens, shorten the prompts or pick a smaller pair."


class Session:
    """Decodes requests with one method. One text, a batch and a race's lane are each a Session.

    The requests differ only in their prompts and seeds. Up to `places` of them share each pass, and
    one that ends gives its place to the next. Warming up happens here, before any clock starts.
    """

    _target: Runner

    def __init__(
        self,
        requests: Sequence[Request],
        method: Method | None = None,  # By default it is the requests' own.
        report: Report = quiet,
        places: int = 1,
        beside: "Session | None" = None,  # This is a race's other lane, whose cache is copied.
        caches: Caches | None = None,  # What an earlier Session left in these is not read again.
    ) -> None:
        first = requests[0]
        self._first, self._pair, self._places = first, first.pair, places
        self._method = first.resolve(method) if method else first.method
        self._waiting = enumerate(requests)
        self._sequences: dict[int, TokenSequence] = {}  # by place
        self._indices: dict[int, int] = {}  # of the requests, by place
        self._is_batch = len(requests) > 1
        self._report = quiet if self._is_batch else report
        self._caches = caches or Caches()
        self._drafter: Drafter | None = None
        self._prompt_seconds: float = beside._prompt_seconds if beside else 0.0
        try:
            with self._refusing_shortage("reading the prompt into a cache"):
                self._open(requests, report, beside)
        except SpecdecError:
            # Whoever holds the refusal holds both Sessions, so they must let go of their caches.
            for session in filter(None, (self, beside)):
                session._caches.clear()
                vars(session).clear()
            raise

    def rounds(
        self, explain: Explain | None = None, chances: bool = False
    ) -> Generator[dict[int, Step], None, None]:
        """Yields each round's Steps, by the index of their requests.

        `explain` is shown p and q after each round, and may add to the Step. The library
        asks for `chances`, which fill a Result's table.
        """
        if self._first.settings.inspect and not explain:
            explain = functools.partial(add_decisions, self._first)
        inspector = Inspector(self._verify, self._target, self._caches.draft, self._sequences)
        verify = inspector.verify if explain or chances else self._verify
        head = self._caches.head
        with self._refusing_shortage("generating"):
            for steps in decode(self._target, self._drafter, verify, self._sequences):
                shown = {p: head.described(p, step) for p, step in steps.items()} if head else steps
                shown = inspector.explained(shown, explain) if explain else shown
                shown = add_chances(shown, inspector) if chances else shown
                inspector.forget()
                yield {self._indices[place]: step for place, step in shown.items()}
                self._fill([place for place, step in steps.items() if step.finish_reason])

    def steps(
        self, explain: Explain | None = None, chances: bool = False
    ) -> Generator[Step, None, None]:
        """Yields the Steps of a Session that has one request."""
        return (steps[0] for steps in self.rounds(explain, chances))

    def _open(self, requests: Sequence[Request], report: Report, beside: "Session | None") -> None:
        first, pair, method, places = self._first, self._pair, self._method, self._places
        # Timing the machine takes seconds, so it is done only for a method that plans by it.
        costs = pair.costs(report, places) if method.timed else None
        tokens = max(request.tokens for request in requests)
        copied = beside._caches if beside else None
        self._target = self._caches.open(pair, places, tokens, method.model, copied)
        self._caches.rewind(0, first.prompt[:-1])  # Warming up needs the room behind the text.
        drafts = 0
        if method.drafter:
            context = DraftContext(
                budget=DraftBudget.of(method, costs, places),
                model=self._caches.draft,
                target=self._target,
                sampler=first.sampler,
                noise=first.verifier.draft_noise,
                limit=max(request.limit for request in requests),
                vocab_size=pair.target.vocab_size,
                tokenizer=pair.tokenizer,
            )
            build = find(method.drafter)  # This is the code that the method's entry names.
            self._drafter, drafts = build(context), context.budget.nodes
        self._verify = self._target.prepare_verifier(first.verifier, first.sampler, drafts)
        self._fill(range(places))

    def _fill(self, places: Iterable[int]) -> None:
        """Gives these places to waiting requests, and charges each for reading its prompt."""
        for place, (index, request) in zip(places, self._waiting, strict=False):
            started = perf_counter()
            # The last token is the first root, which the first round reads.
            for_target, for_draft = self._caches.rewind(place, request.prompt[:-1])
            if self._drafter:
                self._drafter.admit(place, request.prompt)
            seconds = perf_counter() - started
            if self._caches.target:  # Otherwise the lane beside this one has read it.
                # A head reads each piece straight after the target, whose states are large.
                head, most = self._caches.head, self._pair.target.prefill_chunk
                readers = (self._target, head) if head else (self._target,)
                self._prompt_seconds = self._read(most, readers, place, for_target)
            seconds += self._prompt_seconds + self._read_for_drafter(place, request, for_draft)
            self._sequences[place], self._indices[place] = request.sequence(seconds), index
            # A batch reads each prompt whole, so that it is rounded as in a run of its own.
            self._caches.follow(place, [] if self._is_batch else self._sequences[place].tokens)

    def _read_for_drafter(self, place: int, request: Request, tokens: Sequence[int]) -> float:
        model, draft = self._caches.draft, self._pair.draft
        # In a batch, auto may never use the draft model. It then catches up only if it is needed.
        is_needed = self._places == 1 or not self._method.optional
        if not (model and is_needed and isinstance(draft, Draft)):
            return 0.0
        fits = len(request.prompt) <= draft.model.context
        return self._read(draft.model.prefill_chunk, [model], place, tokens) if fits else 0.0

    def _read(
        self, most: int, readers: Sequence[Runner | DraftModel], place: int, tokens: Sequence[int]
    ) -> float:
        """Reads the tokens in even passes of up to `most`, and returns the seconds taken."""
        chunks, seconds = -(-len(tokens) // most), 0.0
        for chunk in range(chunks):
            self._report("Reading the prompt", chunk / chunks)
            first, end = (len(tokens) * edge // chunks for edge in (chunk, chunk + 1))
            started = perf_counter()
            for reader in readers:
                reader.prefill({place: tokens[first:end]})
            seconds += perf_counter() - started
        return seconds

    def _refusing_shortage(self, activity: str) -> AbstractContextManager[None]:
        if self._is_batch:
            return shortage_refused("decoding a batch", _BATCH_ADVICE)
        return shortage_refused(activity, _ADVICE)
