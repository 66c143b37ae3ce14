"""Each shipped scene shows what its label and its line say. No test here depends on a timing."""

import pytest
from huggingface_hub import try_to_load_from_cache

from specdec import Decoder
from specdec.loading.pairs import Catalogue
from specdec.ui.page.scenes import read_scenes
from tests.support import SMOL, costed

SCENES = read_scenes()
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def default():
    """The pair that a machine without a GPU starts with."""
    pair = Catalogue.read().get("smollm2")
    if not isinstance(try_to_load_from_cache(pair.target, "model.safetensors"), str):
        pytest.skip("Download the default pair with: specdec doctor --pair smollm2")
    return Decoder.load(pair.target, pair.draft, device="cpu")


@pytest.fixture(scope="module")
def small():
    """The default pair's draft model, as its own target."""
    return Decoder.load(SMOL, SMOL, device="cpu")


def play(decoder, name, **changes):
    settings = SCENES[name].model_dump(exclude_unset=True, exclude={"label", "about"})
    return decoder.generate(**settings | changes)


def kept(result):
    return [node for step in result.steps for node in step.nodes if node.verdict == "accepted"]


def second_choices_kept(result):
    """Counts the kept drafts that have a likelier sibling, which comes before them."""
    return sum(
        node.verdict == "accepted" and any(n.parent == node.parent for n in step.nodes[:index])
        for step in result.steps
        for index, node in enumerate(step.nodes)
    )


def test_the_scenes_keep_the_names_in_their_links_and_only_one_depends_on_the_seed():
    acceptance = "high-acceptance", "low-acceptance"
    assert [*SCENES] == [*acceptance, "gamma-too-large", "high-temperature", "lookup", "tree"]
    assert [name for name, scene in SCENES.items() if scene.temperature] == ["high-temperature"]
    assert "auto" not in [scene.gamma for scene in SCENES.values()]  # Timings would steer it.


@slow
def test_lookup_makes_the_edit_and_copies_most_of_it(default):
    note = SCENES["lookup"].prompt.partition("\n\n")[2]
    result = play(default, "lookup")
    assert result.text.strip() == note.replace("Monday", "Friday") != note
    assert {node.source for node in kept(result)} == {"lookup"}
    assert len(kept(result)) > 2 / 3 * len(result.token_ids) > 20


@slow
def test_most_guesses_at_code_are_kept_and_far_fewer_at_spanish(default):
    code, spanish = play(default, "high-acceptance"), play(default, "low-acceptance")
    assert "def " in code.text
    assert code.stats.acceptance_rate > 0.75
    assert code.stats.target_passes < code.stats.new_tokens / 3
    assert "Mi hermana vive" in spanish.text
    assert spanish.stats.alpha < code.stats.alpha - 0.25


@slow
def test_most_of_sixteen_guesses_are_wasted(default):
    result = play(default, "gamma-too-large")
    assert len(result.steps[0].nodes) == 16 + 1
    assert result.stats.acceptance_rate < 0.25


@pytest.mark.parametrize(
    ("pair", "length"), [("small", 6), pytest.param("default", 24, marks=slow)]
)
def test_each_seed_gives_another_story_and_both_lanes_write_it(request, pair, length):
    decoder, stories = request.getfixturevalue(pair), set()
    for seed in (1, 2, 3):
        short = {"seed": seed, "max_new_tokens": length}
        result = play(decoder, "high-temperature", **short)
        baseline = play(decoder, "high-temperature", method="baseline", **short)
        assert result.token_ids == baseline.token_ids
        assert result.stats.target_passes < 0.8 * length
        stories.add(result.text)
    assert len(stories) == 3


@slow
def test_a_tree_keeps_second_choices_and_saves_passes_with_three_cheap_drafts_or_ten(default):
    chain = play(default, "tree", method="chain")
    in_4_bits = 34.0, 36.0, 41.0, 43.0, 51.0, 56.0, 73.0  # With AVX2, these rows cost the most.
    for passes in in_4_bits, (1.0,) * 11:
        tree = play(costed(default, passes), "tree")
        assert tree.text == chain.text
        assert second_choices_kept(tree) >= 3
        assert tree.stats.target_passes < chain.stats.target_passes
