"""Starts the job queue, loads the first pair and serves the page."""

import os
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import PurePath

from ...drafters.custom import DrafterFile
from ...events import Report, quiet
from ...loading.pairs import Catalogue, Pair
from ...redaction import Redact, hide_paths
from ...remote.pair import ServerPair
from ...settings import Settings
from ..access import Access
from ..jobs.job_queue import JobQueue
from ..jobs.limits import Limits
from ..jobs.requests import Engine
from ..jobs.server_engine import ServerEngine
from ..page.layout import build
from ..page.pair_control import DefaultPair, FirstPair
from ..page.scenes import Scene
from ..page.server_controls import CATALOGUE, SERVERS, ServerControls
from .launch import launch

# A Chooser picks this machine's default pair. It returns the name, the pair as it should run here
# and perhaps a note. It must not raise, since races wait for its answer.
Chooser = Callable[[Report], tuple[str, Pair, str | None]]


def serve(
    engine: Engine,
    catalogue: Catalogue,
    first: str | Chooser,
    settings: Settings,
    access: Access,
    redact: Redact,
    scenes: dict[str, Scene],
) -> None:
    """Serves until Ctrl-C. Only a public page waits for the engine, to learn the pairs on offer."""
    limits = Limits() if access.public else None
    if limits:
        limits.check_settings(settings)
        first = first if isinstance(first, str) else _choose(first, catalogue, quiet).name
        catalogue, first, redact = _without_paths(catalogue, first, settings, redact)
        catalogue, first = engine.offer(catalogue, first, quiet)
    jobs = JobQueue(engine, redact, limits)
    try:
        opening = _preload(jobs, catalogue, first)
        page = build(catalogue, opening, settings, jobs, scenes, access.login is not None)
        launch(page, access).block_thread()
    finally:
        jobs.close()


def serve_servers(
    servers: ServerPair,
    settings: Settings,
    access: Access,
    redact: Redact,
    scenes: dict[str, Scene],
) -> None:
    """Serves the page for a race between two servers. Visitors are not told where those are."""
    for server in servers:
        print(f"* {server.name} is at {server.origin}", flush=True)
    if access.public:
        limits = Limits()
        limits.check_settings(settings)
        jobs = JobQueue(ServerEngine(servers), lambda text: hide_paths(redact(text)), limits)
    else:
        jobs = JobQueue(ServerEngine(servers.with_addresses()), redact)
    try:
        opening = _preload(jobs, CATALOGUE, SERVERS)
        has_login = access.login is not None
        page = build(CATALOGUE, opening, settings, jobs, scenes, has_login, ServerControls)
        launch(page, access).block_thread()
    finally:
        jobs.close()


def _preload(jobs: JobQueue, catalogue: Catalogue, first: str | Chooser) -> FirstPair:
    if isinstance(first, str):
        jobs.preload(catalogue.get(first))
        return first
    choice: Future[DefaultPair] = Future()

    def announce(report: Report) -> Pair:
        choice.set_result(_choose(first, catalogue, report))
        return catalogue.get(choice.result().name)

    jobs.preload(announce)
    return choice


def _choose(chooser: Chooser, catalogue: Catalogue, report: Report) -> DefaultPair:
    """Chooses the pair and stores it in the catalogue, since it may now have another device."""
    name, pair, note = chooser(report)
    catalogue.pairs[name] = pair
    if note:
        print(f"* {note}", flush=True)
    return DefaultPair(name, note)


def _without_paths(
    catalogue: Catalogue, first: str, settings: Settings, redact: Redact
) -> tuple[Catalogue, str, Redact]:
    """Shortens each folder to its last name, in messages and in the name of a --target pair."""
    pairs = catalogue.pairs.values()
    names = [name for pair in pairs for name in (pair.target, pair.draft, pair.tokenizer)]
    if isinstance(settings.method, DrafterFile):  # Its errors may quote the files beside it.
        names.append(str(settings.method.path.parent))
    folders = {name for name in names if name and _is_path(name)}
    shown = {name: PurePath(name).name if name in folders else name for name in catalogue.pairs}
    renamed = Catalogue({shown[name]: pair for name, pair in catalogue.pairs.items()}, None)
    return renamed, shown[first], lambda text: hide_paths(redact(text), folders)


def _is_path(name: str) -> bool:
    path = os.path.expanduser(name)
    return bool(PurePath(name).name) and (os.path.isabs(path) or os.path.isdir(path))
