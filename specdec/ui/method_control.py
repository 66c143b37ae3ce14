"""The Method control, and how it and the controls that it depends on keep each other true."""

import json
from typing import Any

import gradio as gr

from ..pairs import Catalogue, Pair
from ..settings import Settings

_LABELS = {"chain": "chain", "tree": "tree", "lookup": "lookup", "auto": "auto: fastest"}


def method_control(settings: Settings, pair: Pair) -> gr.Radio:
    first = _first_method(settings, pair)
    labels = {first: first} | _LABELS if first not in _LABELS else _LABELS
    choices = [(label, name) for name, label in labels.items()]
    return gr.Radio(choices, value=first, label="Method", elem_id="method")


def _first_method(settings: Settings, pair: Pair) -> str:
    """A chain is the one to learn from. Auto with a fixed gamma is one too, so it is shown so."""
    asked = settings.method if "method" in settings.model_fields_set else "chain"
    if asked == "auto" and settings.gamma != "auto":
        asked = "chain"
    return "lookup" if asked in ("chain", "tree") and not pair.draft else asked


def link_method(fields: dict[str, Any], catalogue: Catalogue) -> None:
    """In the browser: method auto always has gamma auto, and a pair with no draft has lookup."""
    method, pair, gamma, auto = (fields[name] for name in ("method", "pair", "gamma", "auto_gamma"))
    draftless = json.dumps([name for name, entry in catalogue.pairs.items() if not entry.draft])
    simplest = f"({draftless}.includes(pair) ? 'lookup' : 'chain')"
    fixed = f"(method === 'auto' ? {simplest} : method)"

    method.input(None, [method, auto], auto, js="(method, auto) => auto || method === 'auto'")
    gamma.input(None, [method, pair], [method, auto], js=f"(method, pair) => [{fixed}, false]")
    unticked = f"(method, pair, auto) => auto ? method : {fixed}"
    auto.input(None, [method, pair, auto], method, js=unticked)
    stranded = f"['chain', 'tree'].includes(method) && {draftless}.includes(pair)"
    pair.change(
        None, [method, pair], method, js=f"(method, pair) => {stranded} ? 'lookup' : method"
    )
