"""Hidden states through the graphs, on the fallbacks."""

import pytest

from specdec.backends.cuda.graphs import Graphs
from specdec.backends.cuda.kernels import fallbacks
from specdec.backends.cuda.runner import CudaModel
from specdec.backends.reference.runner import ReferenceModel
from specdec.core.sampling import Sampler
from specdec.core.tree import Tree
from specdec.core.verifiers import COUPLED
from tests.support import logits_of, tiny
from tests.tapping import TAPS, TEXT, check_features, check_tables, states_of

ORACLE = tiny("qwen3", num_hidden_layers=3)


@pytest.fixture
def model(device):
    module = tiny("qwen3", num_hidden_layers=3).to(device)
    return CudaModel(ReferenceModel(module), fallbacks, Graphs)


@pytest.mark.parametrize("places", [1, 2])
def test_features_are_the_hidden_states_of_transformers(model, places):
    check_features(model, ORACLE, places, error=1e-3)


def test_tables_are_the_models_own(model):
    check_tables(model.tables, ORACLE, error=1e-3)


def test_a_batch_that_takes_several_passes_keeps_the_states_of_each(model, monkeypatch):
    monkeypatch.setattr("specdec.backends.cuda.shared.WIDEST", 8)
    runner = model.runner(2, 40)
    runner.tap(TAPS)
    runner.extend({1: Tree.chain(TEXT[:5]), 0: Tree.chain(TEXT)})
    runner.commit({0: range(len(TEXT))})
    assert runner.features(0).states.cpu() == pytest.approx(states_of(ORACLE, TEXT), abs=1e-2)


@pytest.mark.parametrize("places", [1, 2])
def test_a_workspace_that_changes_hands_verifies_its_own_pass(model, places, graph_runs):
    sampler, spaces = Sampler(0, temperature=0), []
    for token, taps in enumerate([(), TAPS, (), TAPS]):
        runner = model.runner(places, 40)
        spaces.append(runner.shared or runner.workspaces[0])
        assert not spaces[-1].taps
        runner.tap(taps)
        verify, tree = runner.prepare_verifier(COUPLED, sampler, 0), Tree.chain([token])
        graph_runs.clear()
        verdict = verify(tree, runner.extend({0: tree})[0], [token], sampler)
        assert verdict.choices[0].token == logits_of(ORACLE, [token])[0].argmax()
        assert not any(is_new for _, is_new in graph_runs)
        del runner
    assert all(space is spaces[0] for space in spaces)
