import gradio as gr
import pytest

from specdec import SpecdecError
from specdec.loading.pairs import Catalogue, Pair
from specdec.settings import Settings
from specdec.ui.page.controls import Controls
from specdec.ui.page.pair_control import OWN

ROUNDED = Pair(target="a", draft="b", device="cpu", quantize="4bit")
CATALOGUE = Catalogue({"rounded": ROUNDED, "alone": Pair(target="c", device="cpu")}, None)


@pytest.fixture(scope="module")
def controls():
    with gr.Blocks(analytics_enabled=False):
        return Controls(CATALOGUE, "rounded", Settings(), None)


def sent(controls, **values):
    return tuple(values.get(field.elem_id, field.value) for field in controls.inputs)


@pytest.mark.parametrize(("typed", "draft"), [("\tmy drafts/y\n", "my drafts/y"), (" ", None)])
def test_own_models_are_trimmed_and_take_the_options_that_all_pairs_share(controls, typed, draft):
    pair, *_ = controls.read(sent(controls, pair=OWN, target=" org/x\xa0", draft=typed))
    assert pair == Pair(target="org/x", draft=draft, device="cpu")


@pytest.mark.parametrize(
    ("precision", "dtype", "quantize"),
    [("default", "auto", "4bit"), ("bfloat16", "bfloat16", None), ("8bit", "auto", "8bit")],
)
def test_a_chosen_precision_replaces_the_pairs_own(controls, precision, dtype, quantize):
    pair, *_ = controls.read(sent(controls, precision=precision))
    assert (pair.target, pair.dtype, pair.quantize) == ("a", dtype, quantize)


def test_own_models_need_a_target_and_count_only_when_chosen(controls):
    with pytest.raises(SpecdecError, match="The target is empty"):
        controls.read(sent(controls, pair=OWN, target=" ", draft="y"))
    assert controls.read(sent(controls, target="x", draft="y"))[0] == ROUNDED


@pytest.mark.parametrize(
    ("draft", "method", "gamma", "loads"),
    [("b", "tree", 3, "b"), ("lookup", "lookup", 7, "b"), ("other", "auto", "auto", "other")],
)
def test_applied_advice_races_what_was_advised(controls, draft, method, gamma, loads):
    best = {"draft": draft, "method": method, "gamma": gamma}
    changes, since = controls.applying(sent(controls), best), sent(controls, pair="alone")
    values = (old if new is None else new for old, new in zip(since, changes, strict=True))
    pair, _, settings = controls.read(tuple(values))
    assert pair == ROUNDED.changed({"draft": loads})
    assert (settings.method, settings.gamma) == (method, gamma)


def test_applied_lookup_drops_a_draft_that_could_not_be_loaded(controls):
    before = sent(controls, pair=OWN, target="a", draft="misspelt")
    best = {"draft": "lookup", "method": "lookup", "gamma": 3, "pair_failed": True}
    changes = controls.applying(before, best)
    after = (old if new is None else new for old, new in zip(before, changes, strict=True))
    assert controls.read(tuple(after))[0] == Pair(target="a", device="cpu")


def test_applied_advice_takes_the_place_of_the_servers_own_drafter():
    def chain(tokens, gamma, tokenizer):
        return tokens[-gamma:]

    with gr.Blocks(analytics_enabled=False):
        controls = Controls(CATALOGUE, "rounded", Settings(method=chain), None)
    before = sent(controls)
    assert controls.read(before)[2].method is chain
    changes = controls.applying(before, {"draft": "b", "method": "chain", "gamma": 3})
    after = (old if new is None else new for old, new in zip(before, changes, strict=True))
    assert controls.read(tuple(after))[2].method == "chain"


def test_advice_against_speculation_has_nothing_to_apply(controls):
    best = {"draft": None, "method": "baseline", "gamma": "auto"}
    assert controls.applying(sent(controls), best) is None


def test_the_thinking_switch_keeps_the_servers_other_values_for_the_template():
    kwargs = {"enable_thinking": True, "tools": [{"name": "weather"}]}
    with gr.Blocks(analytics_enabled=False):
        controls = Controls(CATALOGUE, "rounded", Settings(chat_template_kwargs=kwargs), None)
    assert controls.read(sent(controls))[2].chat_template_kwargs == kwargs
    off = controls.read(sent(controls, thinking=False, min_p=0.2))[2]
    assert (off.chat_template_kwargs, off.min_p) == ({"tools": kwargs["tools"]}, 0.2)
