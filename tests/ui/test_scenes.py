import pytest

from specdec import SpecdecError
from specdec.pairs import Catalogue
from specdec.ui.scenes import Talk


def test_our_scenes_name_our_pairs():
    scenes = Talk.read(catalogue=Catalogue.read()).scenes
    assert [scene.method for scene in scenes.values()] == [*["chain"] * 4, "lookup", "tree"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "scenes is missing"),
        ("scenes: {a: {gamma: 3}}", "scene a: prompt is missing"),
        ("scenes: {a: {prompt: x, gama: 3}}", "scene a: .*Did you mean gamma"),
        ("scenes: {a: {prompt: x, pair: mine}}", "scene a: There is no pair called mine"),
        ("scenes: {a: {prompt: x, eos_token_id: 3}}", "no control for eos_token_id"),
        ("scenes:\n  a: {prompt: x}\n  a: {prompt: y}", "Line 3 repeats a"),
    ],
)
def test_a_bad_scene_is_named(tmp_path, content, cause):
    (tmp_path / "talk.yaml").write_text(content)
    with pytest.raises(SpecdecError, match=cause):
        Talk.read(tmp_path / "talk.yaml", Catalogue.read())
