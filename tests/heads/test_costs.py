from benchmarks import head_costs
from benchmarks.pass_costs import TARGETS
from specdec.heads.recognise import head_spec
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


def test_the_benchmark_times_drafting_with_each_head_and_none_without():
    found = head_costs.measure(tiny("qwen3", num_hidden_layers=8).config)
    drafting = {name: seconds.draft for name, _, seconds in found}
    plain = drafting.pop("plain")
    assert list(drafting) == ["DFlash", "DSpark", "EAGLE-3"]
    assert min(drafting.values()) > plain
