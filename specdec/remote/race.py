"""Races two servers on one prompt, and yields the race as the plain data that the page draws."""

import datetime
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import zip_longest
from typing import Any

from ..errors import SpecdecError
from ..events import Event, Events, Report, quiet
from ..race.flat_settings import recorded
from ..race.race import LANES
from ..settings import Settings
from .answer import Answer
from .background import gathered, together
from .chunks import Chunk
from .client import Client
from .pair import ServerPair, doubts, has_drafts
from .requests import OTHER, UNUSED_SETTINGS, Prompt, Served, seeded

Send = Callable[[Event], None]


def introduce(pair: ServerPair) -> Events:
    """Yields one event that says what the servers are."""

    async def work(send: Send) -> None:
        served = await together(*(Client(server).identify() for server in pair))
        send({"type": "ready", "servers": pair.described(served)})

    return gathered(work, lambda: None)


def race(
    pair: ServerPair,
    prompt: Prompt,
    settings: Settings,
    about: dict[str, Any],
    report: Report = quiet,
) -> Events:
    """`about` adds to the start event.

    A lane's chunks come as steps. Then they all come again in one event, since a server may report
    its rounds only after its text.
    """
    settings = seeded(settings)

    async def work(send: Send) -> None:
        clients = [Client(server) for server in pair]
        served = await together(*(client.identify() for client in clients))
        servers = pair.described(served)
        send(_start(pair, servers, settings) | about)
        lanes = list(zip(LANES, clients, served, strict=True))
        if pair.at_once:
            answers = await together(*(_run(*lane, prompt, settings, send) for lane in lanes))
        else:
            answers = [await _run(*lane, prompt, settings, send) for lane in lanes]
        send({"type": "end", "outcome": _outcome(servers, answers, settings)})

    return gathered(work, lambda: report("Waiting for the first token", None))


async def _run(
    lane: str, client: Client, served: Served, prompt: Prompt, settings: Settings, send: Send
) -> Answer:
    def arrived(chunk: Chunk) -> None:
        send({"type": "step", "lane": lane, "step": asdict(chunk)})

    answer = await client.ask(served, prompt, settings, arrived)
    send({"type": "lane", "lane": lane, "steps": [asdict(chunk) for chunk in answer.chunks]})
    return answer


def _start(pair: ServerPair, servers: list[dict[str, str]], settings: Settings) -> Event:
    """No address is in it, since a recording is passed around."""
    is_unknown = any(server["software"] == OTHER for server in servers)
    cache = (
        "A server of an unknown kind may keep a prompt in its cache, and begin sooner next time."
    )
    return {
        "type": "start",
        "settings": {k: v for k, v in recorded(settings).items() if k not in UNUSED_SETTINGS},
        "seed": str(settings.seed),
        "limit": settings.max_new_tokens,
        "servers": servers,
        "at_once": pair.at_once,
        "machine": f"two servers, {'at once' if pair.at_once else 'in turn'}",
        "date": datetime.date.today().isoformat(),
        "notes": [cache] * is_unknown,
    }


def _outcome(
    servers: list[dict[str, str]], answers: Sequence[Answer], settings: Settings
) -> dict[str, Any]:
    ours, theirs = answers
    by_characters = not (ours.tokens and theirs.tokens)
    whole = _ratio([answer.whole(by_characters) for answer in answers])
    if whole is None:
        raise SpecdecError("A server's answer is empty, so there is no speed to compare.")
    later = _ratio([answer.after_the_first(by_characters) for answer in answers])
    notes = list(_gaps(ours, by_characters, later is None))
    return {
        **{lane: asdict(answer.figures()) for lane, answer in zip(LANES, answers, strict=True)},
        "speedup": later or whole,
        "speedup_with_prefill": whole,
        "same_text": ours.text == theirs.text,
        "why_different": _why_different(ours.text, theirs.text, settings),
        "warnings": list(doubts(servers, [ours], [theirs])),
        "notes": notes,
    }


def _ratio(amounts: Sequence[tuple[int, float]]) -> float | None:
    (ours, our_seconds), (theirs, their_seconds) = amounts
    return (ours / our_seconds) / (theirs / their_seconds) if ours and theirs else None


def _gaps(ours: Answer, by_characters: bool, came_at_once: bool) -> Iterator[str]:
    if has_drafts(ours) and not any(chunk.rounds for chunk in ours.chunks):
        yield "This server gives only the totals of its drafts, so there are no colours or rounds."
    elif has_drafts(ours) and not any(chunk.writer for chunk in ours.chunks):
        yield "The rounds could not be matched with the chunks of text, so there are no colours."
    if by_characters:
        yield "A server did not count its tokens, so the speed-up is that of characters a second."
    if came_at_once:
        yield "An answer arrived in one piece, so both speed-ups count reading the prompt."


def _why_different(ours: str, theirs: str, settings: Settings) -> str | None:
    if ours == theirs:
        return None
    parting = next(at for at, (a, b) in enumerate(zip_longest(ours, theirs), 1) if a != b)
    where = f"They part at character {parting:,}"
    if settings.temperature:
        return f"{where}. With sampling, servers do not promise the same text for the same seed."
    return (
        f"{where}. A server rounds a pass of several tokens differently, which can turn a "
        "near-tie. Other weights or another template would do so too."
    )
