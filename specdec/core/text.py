"""Tokens to text as they come, in whole characters, ending before a stop string."""

from collections.abc import Sequence

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

_CONTEXT_TOKENS = 4  # enough to hold the start of a split character


class TextStream:
    """Without a tokenizer, every piece of text is empty."""

    def __init__(self, tokenizer: Tokenizer | None, stops: Sequence[str] = ()) -> None:
        self.stopped = False
        self._tokenizer = tokenizer
        self._stops = stops
        self._stream = DecodeStream(skip_special_tokens=True)
        self._tokens: list[int] = []
        self._settled = 0  # how many of them have been turned into text
        self._held = ""  # may be the start of a stop string

    def push(self, token: int, last: bool) -> str:
        """The text that this token releases. The last token releases all that was held."""
        if self._tokenizer is None:
            return ""
        self._tokens.append(token)
        text = self._held + self._decode(self._tokenizer, token, last)

        found = [(text.find(s) + len(s), text.find(s)) for s in self._stops if s in text]
        if found:
            self.stopped = True
            return text[: min(found)[1]]
        safe = len(text) if last else self._start_of_possible_stop(text)
        self._held = text[safe:]
        return text[:safe]

    def preview(self, branch: Sequence[int]) -> str:
        """The text that the last of these tokens would add, were they all pushed."""
        if self._tokenizer is None:
            return ""
        tokens = [*self._tokens[-_CONTEXT_TOKENS:], *branch]
        before, after = (
            self._tokenizer.decode(ids, skip_special_tokens=False).rstrip("\ufffd")
            for ids in (tokens[:-1], tokens)
        )
        return after[len(before) :].replace("\ufffd", "")

    def _decode(self, tokenizer: Tokenizer, token: int, last: bool) -> str:
        try:
            piece = self._stream.step(tokenizer, token)
        except Exception:  # untyped: with Llama 2's byte tokens, one stray byte ends a stream
            self._stream = DecodeStream([token], skip_special_tokens=True)
            piece, last = None, True
        if piece is None and last:
            piece = tokenizer.decode(self._tokens[self._settled :])
        if piece is not None:
            self._settled = len(self._tokens)
        return piece or ""

    def _start_of_possible_stop(self, text: str) -> int:
        for start in range(len(text)):
            if any(stop.startswith(text[start:]) for stop in self._stops):
                return start
        return len(text)
