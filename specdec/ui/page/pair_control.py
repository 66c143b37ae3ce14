"""Builds the Model pair control. Unless public, it also offers any two models and a precision."""

import asyncio
import json
from concurrent.futures import Future
from typing import Any, NamedTuple

import gradio as gr

from ...errors import SpecdecError
from ...loading.pairs import Catalogue, Pair
from ...settings import LoadOptions
from .forms import RaceForm

OWN, UNCHOSEN = "(your own)", "(this machine's)"
# Each choice of Precision has its label, and what it changes in a pair.
_PRECISIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "default": ("default", {}),
    **{d: (d, {"dtype": d, "quantize": None}) for d in ("float32", "bfloat16", "float16")},
    **{f"{bits}bit": (f"{bits} bits", {"quantize": f"{bits}bit"}) for bits in (8, 4)},
}


class DefaultPair(NamedTuple):
    name: str
    note: str | None


# The page opens on this pair. If none was named, the page is up before the default is chosen.
FirstPair = str | Future[DefaultPair]


def pair_fields(catalogue: Catalogue, first: FirstPair, public: bool) -> dict[str, Any]:
    choices = [(pair.label or name, name) for name, pair in catalogue.pairs.items()]
    choices += [] if public else [("Your own models…", OWN)]
    unchosen = [] if isinstance(first, str) else [("Choosing for this machine…", UNCHOSEN)]
    with gr.Column(elem_id="pair-row"):
        pair = gr.Dropdown(
            unchosen + choices,
            value=first if isinstance(first, str) else UNCHOSEN,
            label="Model pair",
            filterable=False,
            elem_id="pair",
        )
        if public:
            return {"pair": pair}
        precision = gr.Dropdown(
            [(label, value) for value, (label, _) in _PRECISIONS.items()],
            value="default",
            label="Precision",
            filterable=False,
            elem_id="precision",
        )
    hints = {"target": "big model: hub id or folder", "draft": "small model, head, mtp or empty"}
    with gr.Column(visible=False, elem_id="own") as own:
        names = {
            name: gr.Textbox("", label=name.title(), placeholder=hint, max_lines=1, elem_id=name)
            for name, hint in hints.items()
        }
    pair.change(None, pair, own, js="specdecControls.showOwnModels")
    return {"pair": pair, "precision": precision, **names}


def draftless(catalogue: Catalogue) -> list[str]:
    return [name for name, pair in catalogue.pairs.items() if not pair.draft]


def show_choice(
    page: gr.Blocks,
    pair: gr.Dropdown,
    catalogue: Catalogue,
    first: Future[DefaultPair],
    **options: Any,
) -> None:
    """Selects the default pair once it has been chosen, unless the user has picked another."""

    async def when_made() -> str:
        # Without the shield, a tab that closes would cancel the choice for everyone.
        name, note = await asyncio.shield(asyncio.wrap_future(first))
        return json.dumps([name, note, pair.choices[1:], draftless(catalogue)])

    told = gr.Textbox(elem_id="choice")
    made = page.load(when_made, outputs=told, **options)
    made.then(None, [pair, told], pair, js="specdecControls.showDefaultPair")


def chosen_pair(form: RaceForm, catalogue: Catalogue, first: FirstPair, public: bool) -> Pair:
    """Returns the form's pair, waiting for the default if need be. Public mode refuses OWN."""
    if form.precision not in _PRECISIONS:
        raise SpecdecError(f"The precision is one of {', '.join(_PRECISIONS)}.")
    _, changes = _PRECISIONS[form.precision]
    return _named_pair(form, catalogue, first, public).changed(changes)


def precision_of(pair: Pair) -> str:
    """Returns the choice of Precision that would load other models as this pair is loaded."""
    return pair.quantize or ("default" if pair.dtype == "auto" else pair.dtype)


def _named_pair(form: RaceForm, catalogue: Catalogue, first: FirstPair, public: bool) -> Pair:
    if form.pair == UNCHOSEN and not isinstance(first, str):
        return catalogue.get(first.result().name)
    if form.pair != OWN or public:
        return catalogue.get(form.pair)
    if not form.target:
        raise SpecdecError("The target is empty. Type a hub id or a folder under Model pair.")
    typed = {"target": form.target, "draft": form.draft or None}
    return Pair.parse(_shared_options(catalogue) | typed)


def _shared_options(catalogue: Catalogue) -> dict[str, Any]:
    """Returns the load options that all pairs share, which include those given as flags."""
    first, *others = catalogue.pairs.values()
    options = {name: getattr(first, name) for name in LoadOptions.model_fields}
    return {k: v for k, v in options.items() if all(getattr(pair, k) == v for pair in others)}
