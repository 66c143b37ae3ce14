"""Serves the page. Every script, style and font comes from this server."""

import math
import os
from pathlib import Path, PurePath

import gradio as gr
from starlette.middleware import Middleware
from starlette.responses import FileResponse
from starlette.routing import Route

from ..errors import SpecdecError, first_line
from ..pairs import Catalogue
from ..prompts import MAX_CHARACTERS
from ..redaction import Redact, hide_paths
from ..runners.devices import best_device
from ..settings import Settings
from . import assets
from .engine import Engine, LocalEngine
from .exposure import Exposure, on_a_space, on_zero_gpu
from .guard import Guard
from .host import Host
from .limits import Limits
from .offer import offer
from .page import MAX_EVENTS, build
from .scenes import Talk

_PUBLIC_BODY_BYTES = 256_000
_PRIVATE_BODY_BYTES = 8 * MAX_CHARACTERS
_CPU_SPACE_PARAMETERS = 3e9  # on two cores, one race of a larger pair would hold up everyone

_THEME = gr.themes.Base(
    primary_hue="emerald",
    neutral_hue="slate",
    font=[gr.themes.LocalFont("IBM Plex Sans", weights=(400, 700)), "system-ui", "sans-serif"],
    font_mono=["ui-monospace", "monospace"],
).set(
    button_primary_background_fill="*primary_700",
    button_primary_background_fill_hover="*primary_800",
    button_primary_background_fill_dark="*primary_700",
)


def serve(
    catalogue: Catalogue,
    first: str,
    settings: Settings,
    exposure: Exposure,
    redact: Redact,
    talk: Talk,
) -> None:
    """Until Ctrl-C."""
    limits = Limits() if exposure.public else None
    if limits:
        limits.check_settings(settings)
        catalogue, first, redact = _without_paths(catalogue, first, redact)
    engine, catalogue, first = _engine(catalogue, first, exposure.public)
    host = Host(engine, redact, limits)
    try:
        host.preload(catalogue.get(first))
        launch(build(catalogue, first, settings, host, talk), exposure).block_thread()
    finally:
        host.close()


def launch(page: gr.Blocks, exposure: Exposure) -> gr.Blocks:
    served = assets.plotly(), *assets.STATIC.iterdir(), *map(assets.recording, assets.RECORDINGS)
    # Not a mounted folder, which Starlette fails to find when a proxy has cut its prefix off.
    routes = [_file_route(file) for file in served]
    guard = Middleware(Guard, _PUBLIC_BODY_BYTES if exposure.public else _PRIVATE_BODY_BYTES)
    login = exposure.login
    try:
        page.launch(
            server_name=exposure.address,
            server_port=exposure.port,
            auth=login.admits if login else None,
            auth_message="Type any user name." if login and not login.name else None,
            prevent_thread_lock=True,
            quiet=True,
            max_threads=MAX_EVENTS,
            state_session_capacity=MAX_EVENTS,  # each keeps its last race, long after its tab
            theme=_THEME,
            css_paths=assets.STATIC / "controls.css",
            head="".join(f'<link rel="stylesheet" href="specdec/{n}">' for n in assets.STYLES),
            favicon_path=assets.STATIC / "icon.svg",
            footer_links=[],
            app_kwargs={"routes": routes, "middleware": [guard]},
            # Left unsaid, each of these is taken from the environment, and opens another way in.
            share=exposure.share,
            ssr_mode=False,
            num_workers=0,
            mcp_server=False,
            run_history=False,
            enable_monitoring=False,
            pwa=False,
        )
    except OSError as error:
        where = f"{exposure.address}:{exposure.port}"
        raise SpecdecError(f"Cannot serve on {where}: {first_line(error)}") from None
    mode = "Public mode is on." if exposure.public else "For a public link, add --share."
    print(f"* Running on {page.local_url}\n* {mode}", flush=True)
    return page


def _file_route(file: Path) -> Route:
    return Route(f"/specdec/{file.name}", lambda _request: FileResponse(file))


def _engine(catalogue: Catalogue, first: str, public: bool) -> tuple[Engine, Catalogue, str]:
    """Where races run, the pairs that can run there, and the first of them."""
    if on_zero_gpu():
        from .zero_gpu import MAX_PARAMETERS, ZeroGpuEngine

        engine = ZeroGpuEngine()
        return engine, *offer(catalogue, first, engine.place, MAX_PARAMETERS)
    if public:
        is_slow = on_a_space() and best_device() == "cpu"
        most = _CPU_SPACE_PARAMETERS if is_slow else math.inf
        catalogue, first = offer(catalogue, first, max_parameters=most)
    return LocalEngine(), catalogue, first


def _without_paths(
    catalogue: Catalogue, first: str, redact: Redact
) -> tuple[Catalogue, str, Redact]:
    """The same, but showing a folder by its last name. A pair from --target is named after one."""
    models = [(pair.target, pair.draft, pair.tokenizer) for pair in catalogue.pairs.values()]
    folders = {name for names in models for name in names if name and _is_path(name)}
    shown = {name: PurePath(name).name if name in folders else name for name in catalogue.pairs}
    renamed = Catalogue({shown[name]: pair for name, pair in catalogue.pairs.items()}, None)
    return renamed, shown[first], lambda text: hide_paths(redact(text), folders)


def _is_path(name: str) -> bool:
    path = os.path.expanduser(name)
    return bool(PurePath(name).name) and (os.path.isabs(path) or os.path.isdir(path))
