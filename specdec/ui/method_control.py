"""The Method control, and how it and the controls that it depends on keep each other true."""

import json
from collections.abc import Callable
from typing import Any

import gradio as gr

from ..pairs import Catalogue, Pair
from ..settings import Settings
from .pair_control import OWN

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
    draft = fields.get("draft")  # not in public mode
    state = [method, auto, pair, *filter(None, [draft])]
    draftless = json.dumps([name for name, entry in catalogue.pairs.items() if not entry.draft])
    lacks_draft = f"(pair === {json.dumps(OWN)} ? !draft?.trim() : {draftless}.includes(pair))"
    simplest = f"({lacks_draft} ? 'lookup' : 'chain')"
    fixed = f"(method === 'auto' ? {simplest} : method)"
    possible = f"(['chain', 'tree'].includes(method) && {lacks_draft} ? 'lookup' : method)"

    def link(event: Callable[..., Any], outputs: Any, value: str) -> None:
        event(None, state, outputs, js=f"(method, auto, pair, draft) => {value}")

    link(method.input, auto, "auto || method === 'auto'")
    link(gamma.input, [method, auto], f"[{fixed}, false]")
    link(auto.input, method, f"auto ? method : {fixed}")
    link(pair.change, method, possible)
    if draft:
        # Who types a draft means it to be used. Gradio's `input` event would miss a paste.
        unused = "method === 'lookup' && document.activeElement.closest('#draft')"
        link(draft.change, method, f"{unused} ? {simplest} : {possible}")
