"""Runs the page's races on two servers. Their addresses are fixed when the app starts."""

from ...errors import SpecdecError
from ...events import Events, Report
from ...loading.pairs import Catalogue, Pair
from ...remote.answer import unthought
from ...remote.pair import ServerPair
from ...remote.race import introduce, race
from .requests import AdviceRequest, RaceRequest

_NEEDS_MODELS = (
    "This needs the models' own probabilities or drafter, which a server does not share. Run "
    "specdec app without --server."
)
_NEEDS_CHAT = (
    "A system prompt or a follow-up needs the chat template. Turn it on under More settings."
)


class ServerEngine:
    """Of a request it reads only the prompt and the settings, so no visitor can name an address."""

    def __init__(self, servers: ServerPair) -> None:
        self._servers = servers

    def offer(self, catalogue: Catalogue, first: str, report: Report) -> tuple[Catalogue, str]:
        return catalogue, first

    def prepare(self, pair: Pair, report: Report) -> Events:
        """Reports no progress, or the page would play a recording while it waits for models."""
        return introduce(self._servers)

    def idle(self, report: Report) -> Events:
        yield from ()

    def race(self, asked: RaceRequest, report: Report) -> Events:
        if asked.exactness or asked.sweep:
            raise SpecdecError(_NEEDS_MODELS)
        if not asked.earlier:
            return race(
                self._servers, asked.prompt, asked.settings, {"prompt": asked.prompt}, report
            )
        if not asked.settings.chat:
            raise SpecdecError(_NEEDS_CHAT)
        said = {"prompt": asked.prompt, "earlier": list(asked.earlier)}
        return race(
            self._servers, list(map(unthought, asked.messages)), asked.settings, said, report
        )

    def advise(self, asked: AdviceRequest, report: Report) -> Events:
        raise SpecdecError(_NEEDS_MODELS)
