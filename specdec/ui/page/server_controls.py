"""Builds the controls for a race between two servers, which were started with their own methods."""

from typing import Any

import gradio as gr

from ...loading.pairs import Catalogue, Pair
from .controls import Controls

# The queue and the controls deal in pairs. This one stands for the servers, and is never loaded.
SERVERS = "servers"
CATALOGUE = Catalogue({SERVERS: Pair(target=SERVERS)}, None)

_ABOUT = (
    "<p>Two servers race here. Their models, method and gamma were set when they were started. "
    "The exactness test, the advisor and the inspector need local models.</p>"
)
_UNUSED = (
    *("pair", "target", "draft", "runner", "precision", "verifier"),
    *("method", "gamma", "auto_gamma", "rival", "rival_gamma", "rival_auto"),
)


class ServerControls(Controls):
    """Keeps the fields that cannot apply, since the scripts read them. A style hides them."""

    def __init__(self, *arguments: Any) -> None:
        gr.HTML(_ABOUT, js_on_load=None, elem_id="about-servers")
        super().__init__(*arguments)
        self._fixed = {name: f.value for name, f in self._fields.items() if name in _UNUSED}

    @property
    def given(self) -> dict[str, Any]:
        return super().given | {"advises": False, "racesServers": True}

    def read(self, raw: tuple[Any, ...]) -> Any:
        """A hidden field keeps its first value, whatever a scene or an earlier visit put there."""
        values = zip(self._fields, raw, strict=True)
        return super().read(tuple(self._fixed.get(name, value) for name, value in values))
