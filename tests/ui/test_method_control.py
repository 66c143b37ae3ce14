import gradio as gr
import pytest

from specdec.pairs import Catalogue, Pair
from specdec.settings import Settings
from specdec.ui.controls import Controls

CATALOGUE = Catalogue({"both": Pair(target="a", draft="b"), "alone": Pair(target="a")}, None)


@pytest.mark.parametrize(
    ("pair", "flags", "first"),
    [
        ("both", {}, ("chain", "auto")),
        ("both", {"method": "auto"}, ("auto", "auto")),
        ("both", {"method": "auto", "gamma": 3}, ("chain", 3)),
        ("both", {"method": "tree", "gamma": 3}, ("tree", 3)),
        ("both", {"method": "baseline"}, ("baseline", "auto")),
        ("alone", {}, ("lookup", "auto")),
        ("alone", {"method": "auto"}, ("auto", "auto")),
        ("alone", {"method": "auto", "gamma": 3}, ("lookup", 3)),
    ],
)
def test_the_page_opens_on_the_method_that_will_run(pair, flags, first):
    with gr.Blocks(analytics_enabled=False):
        controls = Controls(CATALOGUE, pair, Settings.parse(flags), None)
    *_, settings = controls.read(tuple(field.value for field in controls.inputs))
    assert (settings.method, settings.gamma) == first
