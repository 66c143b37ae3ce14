"""A conversation: its messages, and the caches that spare each turn from reading them again."""

import threading
from collections.abc import Generator, Mapping

from ..errors import SpecdecError
from ..events import Result, Step, warn_of_notes
from ..loading.loaded_pair import LoadedPair
from ..methods import Method
from ..settings import Settings
from .caches import Caches
from .prompts import Message, opens_turn, require_content
from .request import Request
from .session import Session


def require_chat(pair: LoadedPair, settings: Settings) -> None:
    """Refuses a pair or settings that cannot tell one message from the next."""
    if not getattr(pair.tokenizer, "chat_template", None):
        raise SpecdecError(
            f"{pair.plan.name} has no chat template, so it takes no system prompt and holds no "
            "conversation. Pick an instruct or chat model."
        )
    if not settings.chat:
        raise SpecdecError("A conversation or a system prompt needs the chat template. Turn it on.")


def method_for(pair: LoadedPair, settings: Settings) -> Method:
    """Returns the method that every turn will run, and refuses settings that no turn could."""
    return Request(pair, [0], settings).method


class Conversation:
    """`messages` is a plain list that may be edited. Only a turn that reaches its end adds to it.

    A turn that begins ends any stream of an earlier one.
    """

    def __init__(self, pair: LoadedPair, system: str | None, settings: Settings) -> None:
        if not isinstance(system, str | None):
            raise SpecdecError(f"system is a string or None, not {type(system).__name__}.")
        require_chat(pair, settings)
        method_for(pair, settings)
        self.messages: list[Message] = []
        if system is not None:
            self.messages.append({"role": "system", "content": system})
        self._pair, self._settings = pair, settings
        self._caches = Caches()
        self._turn: Request | None = None  # Only the latest turn may use the caches.
        self._lock = threading.RLock()

    def send(self, text: str | None = None) -> Result:
        """Answers the user's next message, or without one, `messages` as they stand.

        Calls from several threads take turns.
        """
        with self._lock:
            result = Result.of(self._begin(text, chances=True))
        warn_of_notes([result])
        return result

    def stream(self, text: str | None = None) -> Generator[Step, None, None]:
        """Yields a Step for each round. `messages` has the turn by the time of the last Step."""
        return self._begin(text, chances=False)

    def _begin(self, text: str | None, chances: bool) -> Generator[Step, None, None]:
        if not isinstance(text, str | None):
            raise SpecdecError(f"A message is a string, not {type(text).__name__}.")
        asked = [] if text is None else [{"role": "user", "content": require_content(text)}]
        with self._lock:
            messages = self.messages
            if not isinstance(messages, list) or not all(isinstance(m, Mapping) for m in messages):
                raise SpecdecError("messages must stay a list of dicts, each with a role.")
            prompt = require_content([*messages, *asked])
            request = self._turn = Request(self._pair, prompt, self._settings)
        is_new = opens_turn(prompt, self._pair.tokenizer, chat=True)
        return self._answer(request, asked, None if is_new else prompt[-1], chances)

    def _answer(
        self, request: Request, asked: list[Message], begun: Message | None, chances: bool
    ) -> Generator[Step, None, None]:
        """`begun` is the last message, if it is the assistant's and the answer goes on with it."""
        steps, answer, is_over = None, "", False
        while not is_over:
            with self._lock:
                if self._turn is not request:
                    raise SpecdecError("A later turn has begun, so this one has been dropped.")
                try:
                    steps = steps or Session([request], caches=self._caches).steps(chances=chances)
                    step = next(steps)
                except Exception:  # A device that failed, or ran short, is better off without them.
                    self._caches.clear()
                    raise
                answer, is_over = answer + step.text, bool(step.finish_reason)
                if is_over:
                    if begun:
                        self.messages[-1:] = [begun | {"content": begun["content"] + answer}]
                    else:
                        self.messages += [*asked, {"role": "assistant", "content": answer}]
                    steps.close()
            yield step
