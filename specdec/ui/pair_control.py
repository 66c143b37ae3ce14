"""The Model pair control: the pairs of the file and, on the user's own machine, any two models."""

import json
from typing import Any

import gradio as gr

from ..errors import SpecdecError
from ..pairs import Catalogue, Pair
from ..settings import LoadOptions
from .form import Form

OWN = "(your own)"


def pair_fields(catalogue: Catalogue, first: str, public: bool) -> dict[str, Any]:
    choices = [(pair.label or name, name) for name, pair in catalogue.pairs.items()]
    choices += [] if public else [("Your own models…", OWN)]
    pair = gr.Dropdown(choices, value=first, label="Model pair", filterable=False, elem_id="pair")
    if public:
        return {"pair": pair}
    hints = {"target": "hub id or folder", "draft": "the same, or empty"}
    with gr.Column(visible=False, elem_id="own") as own:
        names = {
            name: gr.Textbox("", label=name.title(), placeholder=hint, max_lines=1, elem_id=name)
            for name, hint in hints.items()
        }
    reveal = f"(pair) => ({{__type__: 'update', visible: pair === {json.dumps(OWN)}}})"
    pair.change(None, pair, own, js=reveal)
    return {"pair": pair, **names}


def chosen_pair(form: Form, catalogue: Catalogue, public: bool) -> Pair:
    """In public mode, OWN is a name like any."""
    if form.pair != OWN or public:
        return catalogue.get(form.pair)
    if not form.target:
        raise SpecdecError("The target is empty. Type a hub id or a folder under Model pair.")
    typed = {"target": form.target, "draft": form.draft or None}
    return Pair.parse(_shared_options(catalogue) | typed)


def _shared_options(catalogue: Catalogue) -> dict[str, Any]:
    """The load options on which all pairs agree, as they do on the command line's."""
    first, *others = catalogue.pairs.values()
    options = {name: getattr(first, name) for name in LoadOptions.model_fields}
    return {k: v for k, v in options.items() if all(getattr(pair, k) == v for pair in others)}
