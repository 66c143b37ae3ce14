"""Holds the two servers of a race, and says what their reports lack."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from ..errors import SpecdecError
from ..race.race import LANES
from .answer import Answer
from .requests import LLAMA_CPP, OTHER, SGLANG, VLLM, Served
from .server import USUAL_PATIENCE, Server, keys

_NO_DRAFTS = {
    LLAMA_CPP: "It needs --spec-type, and an ngram type drafts only where the text repeats.",
    VLLM: "vLLM reports them from 0.32 on, with --per-request-spec-decode-metrics detailed.",
    SGLANG: "It drafts only if it was started with --speculative-algorithm.",
    OTHER: "The OpenAI protocol has no place for them.",
}
_TOO_SHORT = "It wrote too little to need any."
_UNDRAFTED = 2  # Reading the prompt gives one token, and a pass without drafts gives the last.
_THIS_MACHINE = "127.0.0.1", "::1", "0.0.0.0"
_USUAL_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class ServerPair:
    speculative: Server
    baseline: Server
    # No address tells whether two servers share a device, so they take turns unless this is set.
    at_once: bool = False

    @classmethod
    def parse(
        cls,
        urls: tuple[str, str],
        model: str | None = None,
        patience: float = USUAL_PATIENCE,
        at_once: bool = False,
    ) -> "ServerPair":
        """Takes the keys from the environment."""
        first, second = (
            replace(Server.parse(f"The {lane} server", url, key), model=model, patience=patience)
            for lane, url, key in zip(LANES, urls, keys(), strict=True)
        )
        if _place(first) == _place(second):
            raise SpecdecError(
                "Both addresses name the same server. Start one with speculation and one without."
            )
        return cls(first, second, at_once)

    def __iter__(self) -> Iterator[Server]:
        return iter((self.speculative, self.baseline))

    @property
    def secrets(self) -> tuple[str, ...]:
        return *self.speculative.secrets, *self.baseline.secrets

    def with_addresses(self) -> "ServerPair":
        """Has messages say where each server is, for a reader who may know that."""
        first, second = (replace(each, name=f"{each.name} at {each.origin}") for each in self)
        return replace(self, speculative=first, baseline=second)

    def without_addresses(self, message: str) -> str:
        """Undoes that for a message that goes into a result, which is passed around."""
        for server in self:
            message = message.replace(server.name, server.name.removesuffix(f" at {server.origin}"))
        return message

    def described(self, served: Sequence[Served]) -> list[dict[str, str]]:
        return [
            {"software": each.software, "model": server.hide(each.short_name)}
            for server, each in zip(self, served, strict=True)
        ]


def _place(server: Server) -> tuple[object, ...]:
    """Returns the same for the usual spellings of one address."""
    parts = urlsplit(server.url(""))
    host = "localhost" if parts.hostname in _THIS_MACHINE else parts.hostname
    return host, parts.port or _USUAL_PORTS[parts.scheme], parts.path, parts.query


def doubts(
    servers: Sequence[dict[str, str]], ours: Sequence[Answer], theirs: Sequence[Answer]
) -> Iterator[str]:
    """Yields whatever suggests that the answers do not compare speculation with its absence."""
    first, second = servers
    if not any(map(has_drafts, ours)):
        is_short = all(each.tokens is not None and each.tokens <= _UNDRAFTED for each in ours)
        why = _TOO_SHORT if is_short else _NO_DRAFTS[first["software"]]
        yield f"The speculative server reported no drafts. {why}"
    if any(map(has_drafts, theirs)):
        yield "The baseline server drafted too. Are the two addresses the right way round?"
    if first["model"] != second["model"]:
        yield f"The servers name different models: {first['model']} and {second['model']}."
    for lane, answers in zip(LANES, (ours, theirs), strict=True):
        if any(answer.cached for answer in answers):
            yield f"The {lane} server took part of a prompt from its cache, and so began sooner."


def has_drafts(answer: Answer) -> bool:
    return bool(answer.drafts and answer.drafts.drafted)
