"""The library's entry point. It checks each prompt as a Request, and decodes it in a Session."""

import warnings
from collections.abc import Generator, Iterable
from typing import Any

from .engine.batch import Batch
from .engine.conversation import Conversation
from .engine.prompts import Prompt
from .engine.request import Request
from .engine.session import Session
from .errors import SpecdecError
from .events import Result, Step, warn_of_notes
from .loading.loaded_pair import LoadedPair
from .loading.naming import pinned
from .race.exactness import Exactness
from .race.live import LiveRace
from .race.race import Race
from .settings import USUAL_BATCH, Batching, LoadOptions, Settings


class Decoder:
    """A target model, and a draft model that speeds it up without changing its output."""

    def __init__(self, pair: LoadedPair) -> None:
        if not isinstance(pair, LoadedPair):
            raise SpecdecError("A Decoder is made with Decoder.load(target, draft).")
        self._pair = pair

    @classmethod
    def load(
        cls,
        target: Any,
        draft: Any = None,
        tokenizer: Any = None,
        device: str = "auto",
        dtype: str = "auto",
        runner: str = "auto",
        quantize: str | None = None,
        draft_quantize: str | None = "auto",
        check_memory: bool = True,
        revision: str | None = None,
        draft_revision: str | None = None,
    ) -> "Decoder":
        """Loads each model from a hub id, a folder or a transformers model, which it leaves alone.

        Printing the decoder shows which runner each model got, and why.
        """
        options = LoadOptions.parse(
            {
                "device": str(device),
                "dtype": str(dtype).removeprefix("torch."),
                "runner": runner,
                "quantize": quantize,
                "draft_quantize": draft_quantize,
                "check_memory": check_memory,
            }
        )
        target, draft = pinned(target, revision), pinned(draft, draft_revision, "draft_revision")
        pair = LoadedPair.load(target, draft, tokenizer, options)
        if pair.head and (doubt := pair.head.head.spec.doubt):
            warnings.warn(doubt, stacklevel=2)
        return cls(pair)

    def generate(self, prompt: Prompt, **settings: Any) -> Result:
        """Answers a string, a list of chat messages or a list of token ids."""
        request = Request(self._pair, prompt, Settings.parse(settings))
        result = Result.of(Session([request]).steps(chances=True))
        warn_of_notes([result])
        return result

    def generate_batch(
        self, prompts: Iterable[Prompt], *, batch_size: int = USUAL_BATCH, **settings: Any
    ) -> list[Result]:
        """Answers many prompts in shared passes. Prompt i gets `generate`'s Result for seed + i."""
        size = Batching.parse({"batch_size": batch_size}).batch_size
        results = Batch(self._pair, prompts, Settings.parse(settings), size).in_order()
        warn_of_notes(results)
        return results

    def stream(self, prompt: Prompt, **settings: Any) -> Generator[Step, None, None]:
        """Yields a Step for each round. Work is done only when the next Step is asked for."""
        request = Request(self._pair, prompt, Settings.parse(settings))  # Bad input fails here.

        def steps() -> Generator[Step, None, None]:
            yield from Session([request]).steps()

        return steps()

    def conversation(self, system: str | None = None, **settings: Any) -> Conversation:
        """Begins a conversation, in which each turn reads only what is new."""
        return Conversation(self._pair, system, Settings.parse(settings))

    def race(self, prompt: Prompt, **settings: Any) -> Race:
        """Answers the prompt with and without speculation, in turns and with the same seed."""
        live = LiveRace(Request(self._pair, prompt, Settings.parse(settings)))
        for _ in live.run(chances=True):
            pass
        race = live.result()
        warn_of_notes([race.speculative, race.baseline])
        return race

    def exactness(self, prompt: Prompt, **settings: Any) -> Exactness:
        """Samples one token many times through each verifier, and compares the counts with p."""
        return Exactness.of(Request(self._pair, prompt, Settings.parse(settings)))

    def __str__(self) -> str:
        return "\n".join(self._pair.describe())
