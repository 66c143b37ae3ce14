from types import SimpleNamespace

from benchmarks import head_costs
from benchmarks.pass_costs import TARGETS
from specdec.heads.recognise import head_spec
from specdec.heads.state import State
from tests.support import tiny


def test_the_benchmarks_heads_have_the_published_sizes():
    target = TARGETS["Qwen3-4B"]
    configs = head_costs.head_configs(target).items()
    sizes = {name: head_spec(name, c, target, "4B").parameters / 1e6 for name, c in configs}
    assert {name: round(size) for name, size in sizes.items()} == {
        "DFlash": 537,
        "DSpark": 615,
        "EAGLE-3": 218,
    }


def test_the_benchmark_times_drafting_with_each_head_and_none_without(monkeypatch):
    clock, begin = SimpleNamespace(now=0), State.begin

    def costing(state, anchor, depth):
        clock.now += depth
        return begin(state, anchor, depth)

    monkeypatch.setattr(State, "begin", costing)
    monkeypatch.setattr("specdec.core.stopwatch.perf_counter", lambda: clock.now)
    found = head_costs.measure(tiny("qwen3", num_hidden_layers=8).config)
    drafting = {name: seconds.draft for name, _, seconds in found}
    assert drafting == {"plain": 0, "DFlash": 7, "DSpark": 7, "EAGLE-3": 7}
