"""Serves the page. Every script, style and font comes from this server."""

from importlib.resources import files

import gradio as gr
from starlette.responses import FileResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from ..errors import SpecdecError
from ..pairs import Catalogue
from ..settings import Settings
from .host import Host
from .page import STATIC, build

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


def serve(catalogue: Catalogue, first: str, settings: Settings, address: str, port: int) -> None:
    """Until Ctrl-C."""
    host = Host()
    try:
        launch(build(catalogue, first, settings, host), address, port).block_thread()
    finally:
        host.close()


def launch(page: gr.Blocks, address: str, port: int) -> gr.Blocks:
    plotly = str(files("plotly") / "package_data" / "plotly.min.js")
    routes = [
        Route("/specdec/plotly.min.js", lambda _request: FileResponse(plotly)),
        Mount("/specdec", StaticFiles(directory=STATIC)),
    ]
    try:
        page.launch(
            server_name=address,
            server_port=port,
            prevent_thread_lock=True,
            theme=_THEME,
            css_paths=STATIC / "controls.css",
            head='<link rel="stylesheet" href="specdec/stage.css">',
            favicon_path=STATIC / "icon.svg",
            footer_links=[],
            run_history=False,
            ssr_mode=False,
            app_kwargs={"routes": routes},
        )
    except OSError:
        raise SpecdecError(
            f"Cannot serve on {address}:{port}. If the port is in use, pick another with --port."
        ) from None
    return page
