"""Checks the page's fields other than the settings, since Gradio checks none of them."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from ...engine.prompts import MAX_CHARACTERS
from ...settings import MAX_GAMMA, Checked, Whole

MAX_NAME = 1000
TEXT = f"Valid Unicode of at most {MAX_CHARACTERS:,} characters."
_MODEL = f"A hub id or a folder, of at most {MAX_NAME:,} characters."


def blank(value: Any) -> Any:
    return "" if value is None else value


Name = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=MAX_NAME), BeforeValidator(blank)
]
PromptText = Annotated[str, StringConstraints(max_length=MAX_CHARACTERS), BeforeValidator(blank)]


class RaceForm(Checked):
    pair: str = Field(max_length=MAX_NAME, description="Pick one under Model pair.")
    precision: str = Field(default="default", description="Pick one under Precision.")
    target: Name = Field(default="", description=_MODEL)
    draft: Name = Field(default="", description=_MODEL)
    prompt: PromptText = Field(description=TEXT)
    system: PromptText = Field(default="", description=TEXT)
    auto_gamma: bool = Field(description="It is true or false.")


class RivalForm(Checked):
    rival: str = Field(max_length=MAX_NAME, description="Pick one under Second lane.")
    rival_gamma: Whole = Field(
        ge=1, le=MAX_GAMMA, description=f"The second lane's gamma is 1 to {MAX_GAMMA}."
    )
    rival_auto: bool = Field(description="It is true or false.")
