"""Gathers a stream's messages into an answer, and works out its figures."""

import time
from dataclasses import replace
from typing import Any

from .chunks import Chunk, Figures, Finish, Round
from .replies import Message
from .server import Server
from .writers import RunningCounts, explain_afterwards

# Servers send a model's thinking apart from its answer. These mark it, as a local model does.
THINKING, THOUGHT = "<think>\n", "</think>\n\n"

_ENDINGS = "stop", "length", "tool_calls", "eos", "eos_token", "stop_sequence"
# A reply is endless once it has this much for each token that was asked for, and for 16 more.
_CHUNKS, _CHARACTERS, _TOKENS, _SPARE = 4, 256, 2, 16


def unthought(message: dict[str, Any]) -> dict[str, Any]:
    """Takes the marked thinking out of an earlier answer, since a server expects only the rest."""
    if message["role"] != "assistant" or not message["content"].startswith(THINKING):
        return message
    return message | {"content": message["content"].partition(THOUGHT)[2]}


class Answer:
    """The last chunk gets its finish reason only in `close`, since counts may follow the text."""

    def __init__(self, server: Server, limit: int) -> None:
        self.begun = time.perf_counter()
        self.chunks: list[Chunk] = []
        self.ending: str | None = None
        self.tokens: int | None = None
        self.drafts: Round | None = None  # These are the totals of all rounds.
        self.cached = 0  # The server says that it had read this many of the prompt's tokens before.
        self.limit = limit
        self._server = server
        self._running = RunningCounts()
        self._rounds: list[Round] = []
        self._characters = 0
        self._is_thinking = False

    @property
    def text(self) -> str:
        return "".join(chunk.text for chunk in self.chunks)

    def add(self, message: Message, arrival: float) -> Chunk | None:
        """Returns the message's chunk, if it has text or tokens."""
        gained = (message.tokens or 0) > (self.tokens or 0)
        if message.tokens is not None:
            self.tokens = max(message.tokens, self.tokens or 0)
        self._note(message)
        text = self._text(message)
        if not text and (not gained or (self.ending and not message.choices)):
            return None
        self._characters += len(text)
        self._require_an_end()
        chunk = Chunk(text, arrival - self.begun, None if message.tokens is None else self.tokens)
        # A last message may be the only one with timings, and then it sums up many rounds.
        is_running = not self.chunks or self.chunks[0].tokens is not None
        if message.timings and is_running and not (self.ending and not self.chunks):
            chunk = self._running.explain(chunk, self.drafts or Round(0, 0))
        self.chunks.append(chunk)
        return chunk

    def close(self) -> None:
        if self.ending is None:
            raise self._server.refusal("broke off in the middle of its answer. See its log.")
        self._require_an_end()
        chunks = self.chunks or [Chunk("", time.perf_counter() - self.begun, None)]
        reason: Finish = "length" if self.ending == "length" else "stop"
        chunks[-1] = replace(chunks[-1], tokens=self.tokens, finish_reason=reason)
        self.chunks = explain_afterwards(chunks, self._rounds) if self._rounds else chunks

    def whole(self, by_characters: bool = False) -> tuple[int, float]:
        """Returns the answer's length, and the seconds that it took with the prompt."""
        return self._characters if by_characters else self.tokens or 0, self.chunks[-1].clock

    def after_the_first(self, by_characters: bool = False) -> tuple[int, float]:
        """Returns the length of what came after the first arrival, and the seconds that it took."""
        (length, end), start = self.whole(by_characters), self.chunks[0].clock
        first = [chunk for chunk in self.chunks if chunk.clock == start]
        early = sum(len(c.text) for c in first) if by_characters else first[-1].tokens or len(first)
        return (length - early, end - start) if length > early and end > start else (0, 0.0)

    def tokens_by(self, clock: float) -> float:
        """Without running counts, the tokens are shared out over the characters."""
        arrived = [chunk for chunk in self.chunks if chunk.clock <= clock]
        if arrived and arrived[-1].tokens is not None:
            return arrived[-1].tokens
        return (self.tokens or 0) * sum(len(c.text) for c in arrived) / max(1, self._characters)

    def figures(self) -> Figures:
        tokens, seconds = self.after_the_first()
        return Figures(
            tokens=self.tokens,
            drafted=self.drafts.drafted if self.drafts else None,
            accepted=self.drafts.accepted if self.drafts else None,
            first_token_seconds=self.chunks[0].clock,
            seconds=self.chunks[-1].clock,
            tokens_per_second=tokens / seconds if tokens else None,
        )

    def _note(self, message: Message) -> None:
        if message.finish_reason and message.finish_reason not in _ENDINGS:
            raise self._server.refusal("gave up its answer.", message.finish_reason)
        self.ending = message.finish_reason or self.ending
        self.cached = message.cached or self.cached
        drafted, accepted = message.drafted, message.accepted
        if drafted is not None and accepted is not None and accepted <= drafted:
            self.drafts = Round(drafted, accepted)
        made, kept = message.drafted_by_round or [], message.accepted_by_round or []
        if 0 < len(made) == len(kept) <= self.limit + _SPARE:
            rounds = list(map(Round, made, kept))
            self._rounds = rounds if all(r.accepted <= r.drafted for r in rounds) else []

    def _text(self, message: Message) -> str:
        text = ""
        if thought := message.reasoning or message.reasoning_content:
            text, self._is_thinking = THINKING * (not self._is_thinking) + thought, True
        if message.text:
            text, self._is_thinking = text + THOUGHT * self._is_thinking + message.text, False
        return self._server.hide(text)

    def _require_an_end(self) -> None:
        sizes = len(self.chunks) / _CHUNKS, self._characters / _CHARACTERS
        if max(*sizes, (self.tokens or 0) / _TOKENS) > self.limit + _SPARE:
            raise self._server.refusal(
                f"went on far beyond the {self.limit:,} tokens that were asked for, so its answer "
                "was cut off."
            )
