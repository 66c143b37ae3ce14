"""Declares the flags with which `specdec app` and `specdec bench` race two servers."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import SpecdecError
from ..remote.requests import UNUSED_SETTINGS, seeded
from ..remote.server import BASELINE_KEY, KEY, USUAL_PATIENCE
from .flags import Flags

if TYPE_CHECKING:
    from ..remote.pair import ServerPair

_LONGEST_WAIT = 86_400


def option(text: str, *names: str, **more: Any) -> Any:
    return typer.Option(
        *names, help=text, rich_help_panel="Two servers, in place of models", **more
    )


ServerUrl = Annotated[
    str | None, option(f"The server that speculates. Its key is read from {KEY}.", metavar="URL")
]
BaselineUrl = Annotated[
    str | None,
    option(f"The server that does not. If its key differs, set {BASELINE_KEY}.", metavar="URL"),
]
ServerModel = Annotated[
    str | None, option("The model to ask for. Left out: the first that each lists.", metavar="NAME")
]
ServerTimeout = Annotated[
    float | None,
    option(f"The most seconds to wait for a token.  [default: {USUAL_PATIENCE:g}]", metavar="X"),
]
Concurrency = Annotated[
    list[str] | None, option("The numbers of requests at once, such as 1,4,16.", metavar="N,...")
]
AtOnce = Annotated[
    bool, option("The servers share no device, so they need not take turns.", "--at-once")
]


def chosen(
    flags: Flags,
    urls: tuple[str | None, str | None],
    model: str | None,
    timeout: float | None,
    at_once: bool,
) -> "ServerPair | None":
    """Returns the servers if any are named, and refuses the flags that would have no effect."""
    ours, theirs = urls
    if ours is None and theirs is None:
        refuse_unneeded(server_model=model, server_timeout=timeout, at_once=at_once)
        return None
    if ours is None or theirs is None:
        raise SpecdecError(
            "Give both --server, which speculates, and --baseline-server, which does not."
        )
    settings = dict.fromkeys(flags.settings.model_fields_set & {*UNUSED_SETTINGS}, True)
    if callable(flags.settings.method):
        settings = {"drafter": True}
    refuse_local(pair=flags.name, config=flags.config, **dict.fromkeys(flags.changes, True))
    refuse_local(**settings)
    seeded(flags.settings)
    patience = USUAL_PATIENCE if timeout is None else timeout
    if not 0 < patience <= _LONGEST_WAIT:
        raise SpecdecError(
            f"--server-timeout is more than 0 and at most {_LONGEST_WAIT:,} seconds."
        )
    from ..remote.pair import ServerPair

    return ServerPair.parse((ours, theirs), model, patience, at_once)


def refuse_local(**values: Any) -> None:
    if flag := _first_given(values):
        raise SpecdecError(
            f"{flag} has no effect with --server: it is for models that specdec runs itself. "
            "Leave it out."
        )


def refuse_unneeded(**values: Any) -> None:
    if flag := _first_given(values):
        raise SpecdecError(f"{flag} needs --server and --baseline-server.")


def _first_given(values: dict[str, Any]) -> str | None:
    given = (
        name for name in sorted(values) if values[name] is not None and values[name] is not False
    )
    return next((f"--{name.replace('_', '-')}" for name in given), None)
