"""The page: controls, the stage that the browser draws, and the events between them."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import gradio as gr

from ..errors import SpecdecError
from ..pairs import Catalogue
from ..prompts import require_content
from ..settings import Settings
from .controls import Controls
from .host import Host
from .job import Job

STATIC = Path(__file__).parent / "static"


def build(catalogue: Catalogue, first: str, settings: Settings, host: Host) -> gr.Blocks:
    preload = host.preload(catalogue.get(first))
    races: dict[str | None, Job] = {}  # by visitor

    async def show_preload() -> AsyncIterator[dict[str, Any]]:
        if preload.finished and host.has_raced:  # old news
            return
        async for update in host.follow(preload):
            yield update | {"racing": False}

    async def run(request: gr.Request, *values: Any) -> AsyncIterator[dict[str, Any]]:
        await leave(request)
        try:
            pair, prompt, chosen = controls.read(values)
            require_content(prompt)
            job = host.race(pair, prompt, chosen)
        except SpecdecError as error:
            job = Job()
            job.record("failed", message=str(error))
            job.finished = True
        races[request.session_hash] = job
        try:
            async for update in host.follow(job):
                yield update | {"racing": True}
        finally:  # also when the tab is closed
            job.cancelled = True
            if races.get(request.session_hash) is job:
                del races[request.session_hash]

    async def leave(request: gr.Request) -> None:
        if job := races.get(request.session_hash):
            job.cancelled = True

    async def stop(request: gr.Request) -> None:
        preload.cancelled = True
        await leave(request)

    with gr.Blocks(title="specdec", analytics_enabled=False, fill_width=True) as page:
        with gr.Row(elem_id="app"):
            with gr.Column(elem_id="controls"):
                gr.HTML(
                    "<h1>specdec <small>speculative decoding, live</small></h1>", js_on_load=None
                )
                controls = Controls(catalogue, first, settings)
            stage = gr.HTML(
                html_template=(STATIC / "stage.html").read_text(encoding="utf-8"),
                js_on_load=(STATIC / "bridge.js").read_text(encoding="utf-8"),
                apply_default_css=False,
                elem_id="stage",
            )
        private: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden"}
        streamed: dict[str, Any] = {"outputs": stage, "concurrency_limit": None, **private}
        page.load(show_preload, **streamed)
        page.unload(leave)
        controls.stop.click(stop, concurrency_limit=None, **private)
        controls.run.click(None, outputs=controls.run, js="() => specdecBridge.pressed()")
        race = controls.run.click(run, controls.inputs, preprocess=False, **streamed)
        race.failure(None, js="() => specdecBridge.lost()")
        race.then(None, outputs=controls.run, js="() => specdecBridge.released()")
    return page.queue(api_open=False)
