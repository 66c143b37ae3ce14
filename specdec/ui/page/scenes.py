"""Reads the presets file, whose scenes each hold a prompt, settings and perhaps a pair."""

from pathlib import Path

from pydantic import Field

from ...engine.prompts import require_content
from ...files.shipped import shipped
from ...files.yaml_entries import Entries
from ...loading.pairs import Catalogue
from ...settings import Settings
from ...template_kwargs import THINKING


class Scene(Settings):
    prompt: str = Field(min_length=1, description="What the model answers.")
    pair: str | None = Field(default=None, description="A name from the pairs file.")
    label: str | None = Field(default=None, description="The scene's name on the page.")
    about: str = Field(default="", description="A line on what it shows.")


def read_scenes(path: Path | None = None, catalogue: Catalogue | None = None) -> dict[str, Scene]:
    """Returns the scenes by name. If a catalogue is given, each scene's pair must be in it."""
    file = Entries(path or shipped("configs/presets.yaml"), "scenes")
    scenes = file.parse(Scene)
    for name, scene in scenes.items():
        with file.blaming("scenes", name, "prompt"):
            require_content(scene.prompt)
        for key in sorted({"eos_token_id", "inspect"} & scene.model_fields_set):
            advice = f"The page has no control for {key}. Leave it out."
            raise file.refusal(advice, "scenes", name, key)
        for key in sorted(scene.chat_template_kwargs.keys() - {THINKING}):
            advice = f"The page has a control for {THINKING}, but none for {key}. Leave it out."
            raise file.refusal(advice, "scenes", name, "chat_template_kwargs", key)
        if scene.method == "baseline":
            advice = "The baseline has a lane of its own. Pick another method."
            raise file.refusal(advice, "scenes", name, "method")
        if catalogue and scene.pair:
            with file.blaming("scenes", name, "pair"):
                catalogue.get(scene.pair)
    return scenes
