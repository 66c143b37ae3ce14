"""Builds the page from the controls, the stage that the browser draws, and their events."""

import dataclasses
import functools
from collections.abc import AsyncIterator, Callable
from typing import Any

import gradio as gr

from ...errors import SpecdecError
from ...loading.pairs import Catalogue
from ...settings import Settings
from .. import assets
from ..jobs.allowance import Visitor
from ..jobs.job import Job
from ..jobs.job_queue import JobQueue, Update
from ..standalone import file_format
from .advice_form import AdviceForm
from .controls import Controls
from .follow_up import FollowUpForm
from .pair_control import FirstPair, show_choice
from .scenes import Scene

# Gradio holds this many events at once, running or waiting. Each tab that watches a load is one.
MAX_EVENTS = 256


def build(
    catalogue: Catalogue,
    first: FirstPair,
    settings: Settings,
    jobs: JobQueue,
    scenes: dict[str, Scene],
    has_login: bool = False,
    kind_of_controls: type[Controls] = Controls,
) -> gr.Blocks:
    async def show_preload() -> AsyncIterator[Update]:
        async for update in jobs.follow_preload():
            yield update | {"racing": False}

    def start_afresh(visitor: Visitor, values: tuple[Any, ...], **kind: Any) -> Job:
        return jobs.race(visitor, *controls.read(values), earlier=controls.system(values), **kind)

    def start_race(visitor: Visitor, *values: Any) -> Job:
        return start_afresh(visitor, values, rival=controls.rival(values))

    def start_test(visitor: Visitor, *values: Any) -> Job:
        return start_afresh(visitor, values, exactness=True)

    def start_sweep(visitor: Visitor, *values: Any) -> Job:
        return start_afresh(visitor, values, sweep=True)

    def start_follow_up(visitor: Visitor, earlier: Any, message: Any, *values: Any) -> Job:
        (pair, _, asked), rival = controls.read(values), controls.rival(values)
        form = FollowUpForm.parse({"earlier": earlier, "message": message})
        said = tuple(each.model_dump() for each in form.earlier)
        return jobs.race(visitor, pair, form.message, asked, rival=rival, earlier=said)

    def start_advice(visitor: Visitor, *sent: Any) -> Job:
        form = AdviceForm.parse(dict(zip(AdviceForm.model_fields, sent, strict=False)))
        values = sent[len(question) :]
        pair, _, asked = controls.read(values)
        applying = functools.partial(controls.applying, values)
        has_system = bool(controls.system(values))
        asking = functools.partial(
            form.request, settings=asked, catalogue=catalogue, has_system=has_system
        )
        return jobs.advise(visitor, pair, asking, applying)

    def runner(start: Callable[..., Job]) -> Callable[..., AsyncIterator[Update]]:
        async def run(request: gr.Request, *values: Any) -> AsyncIterator[Update]:
            try:
                job = start(_visitor(request), *values)
            except SpecdecError as error:
                job = jobs.refusal(error)
            try:
                async for update in jobs.follow(job):
                    yield update | {"racing": True}
            finally:
                # This also runs when the tab is closed. Gradio's `unload` event would cost each
                # tab one of the six connections that a browser allows.
                job.cancelled = True
                _forget(page, _visitor(request).tab)

        return run

    async def stop(request: gr.Request) -> None:
        jobs.stop(_visitor(request))

    async def leave(request: gr.Request) -> None:
        jobs.leave(_visitor(request))

    with gr.Blocks(title="specdec", analytics_enabled=False, fill_width=True) as page:
        with gr.Row(elem_id="app"):
            with gr.Column(elem_id="controls"):
                gr.HTML(
                    "<h1>specdec <small>speculative decoding, live</small></h1>", js_on_load=None
                )
                if has_login:
                    gr.HTML(assets.text("login/logout.html"), js_on_load=None)
                controls = kind_of_controls(catalogue, first, settings, jobs.limits)
            stage = gr.HTML(
                html_template=assets.markup(),
                js_on_load=assets.text("gradio/controls.js") + assets.text("gradio/bridge.js"),
                apply_default_css=False,
                elem_id="stage",
                given=_given(catalogue, scenes, controls) | controls.given,
            )
        private: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden"}
        streamed: dict[str, Any] = {"concurrency_limit": None, **private}
        # These are hidden. The stage clicks them on behalf of its own buttons and keys.
        with gr.Row(elem_id="backstage"):
            names = "sample", "ask-sweep", "advise", "scene", "leave"
            sample, sweep, advise, scene, give_way = (gr.Button(elem_id=name) for name in names)
            question = [gr.Textbox(elem_id=f"asked-{name}") for name in AdviceForm.model_fields]
            follow = gr.Button(elem_id="ask-follow-up")
            turn = [gr.Textbox(elem_id=name) for name in ("asked-earlier", "asked-message")]
            samples, points, advice = map(_relay, ("test", "sweep", "advice"))
            if not isinstance(first, str):
                show_choice(page, controls.pair, catalogue, first, **streamed)
        page.load(show_preload, outputs=stage, **streamed)
        controls.stop.click(stop, concurrency_limit=None, **private)
        give_way.click(leave, concurrency_limit=None, **private)
        controls.run.click(None, js="specdecBridge.pressed")
        # The mode is "multiple" because Gradio may never see the end of a disconnected job.
        streamed |= {"preprocess": False, "trigger_mode": "multiple"}
        fields, ask = controls.inputs, "specdecBridge.withQuestion"
        asked = {
            "race": controls.run.click(runner(start_race), fields, stage, **streamed),
            "test": sample.click(runner(start_test), fields, samples, **streamed),
            "sweep": sweep.click(runner(start_sweep), fields, points, **streamed),
            "advice": advise.click(
                runner(start_advice), [*question, *fields], advice, js=ask, **streamed
            ),
        }
        tell = "specdecBridge.withFollowUp"
        later = follow.click(runner(start_follow_up), [*turn, *fields], stage, js=tell, **streamed)
        for kind, event in [*asked.items(), ("race", later)]:
            event.success(None, js=f"specdecBridge.{kind}.ended")
            event.failure(None, js=f"specdecBridge.{kind}.refused")
        setting = scene.click(None, fields, fields, js="specdecBridge.setControls")
        setting.then(None, fields, controls.gammas, js="specdecBridge.controlsAreSet")
        changes = [field.change for field in fields]
        gr.on(changes, None, fields, controls.gammas, js="specdecBridge.changed")
    return page.queue(api_open=False, max_size=MAX_EVENTS)


def _relay(kind: str) -> gr.HTML:
    """Makes an output that shows nothing, and hands its values to the bridge."""
    return gr.HTML(html_template="", js_on_load=assets.text("gradio/relay.js"), kind=kind)


def _given(catalogue: Catalogue, scenes: dict[str, Scene], controls: Controls) -> dict[str, Any]:
    """Returns the data for the page's scripts. Unlike the static files, it is behind the login."""
    shown = [
        {
            "name": name,
            "label": scene.label or name,
            "about": scene.about,
            "lacksPair": scene.pair is not None and scene.pair not in catalogue.pairs,
            "values": controls.showing(scene),
        }
        for name, scene in scenes.items()
    ]
    return {"scenes": shown, "recordings": assets.RECORDINGS, "format": file_format()}


def _forget(page: gr.Blocks, visitor: str) -> None:
    """Drops Gradio's copy of a tab's page and last race, which would long outlive the tab."""
    page.state_holder.session_data.pop(visitor, None)
    page.state_holder.time_last_used.pop(visitor, None)


def _visitor(request: gr.Request) -> Visitor:
    """A tab is known by the random key that it drew for itself. The server tells it to nobody."""
    return dataclasses.replace(request.state.visitor, tab=str(request.session_hash))
