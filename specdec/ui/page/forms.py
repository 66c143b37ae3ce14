"""Checks the page's fields other than the settings, since Gradio checks none of them."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from ...engine.prompts import MAX_CHARACTERS
from ...settings import MAX_GAMMA, Checked, Whole

MAX_NAME, MAX_DRAFTS = 1000, 16
TEXT = f"Valid Unicode of at most {MAX_CHARACTERS:,} characters."
_MODEL = f"A hub id or a folder, of at most {MAX_NAME:,} characters."


def _blank(value: Any) -> Any:
    return "" if value is None else value


def _lines(value: Any) -> Any:
    """Splits a text into its distinct lines, and drops the blank ones."""
    if not isinstance(text := _blank(value), str):
        raise ValueError("text is needed")
    return list(dict.fromkeys(filter(None, map(str.strip, text.split("\n")))))


_Name = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=MAX_NAME), BeforeValidator(_blank)
]
_Prompt = Annotated[str, StringConstraints(max_length=MAX_CHARACTERS), BeforeValidator(_blank)]


class RaceForm(Checked):
    pair: str = Field(max_length=MAX_NAME, description="Pick one under Model pair.")
    precision: str = Field(default="default", description="Pick one under Precision.")
    target: _Name = Field(default="", description=_MODEL)
    draft: _Name = Field(default="", description=_MODEL)
    prompt: _Prompt = Field(description=TEXT)
    system: _Prompt = Field(default="", description=TEXT)
    auto_gamma: bool = Field(description="It is true or false.")


class RivalForm(Checked):
    rival: str = Field(max_length=MAX_NAME, description="Pick one under Second lane.")
    rival_gamma: Whole = Field(
        ge=1, le=MAX_GAMMA, description=f"The second lane's gamma is 1 to {MAX_GAMMA}."
    )
    rival_auto: bool = Field(description="It is true or false.")


class AdviceForm(Checked):
    drafts: Annotated[tuple[_Name, ...], BeforeValidator(_lines)] = Field(
        max_length=MAX_DRAFTS, description=f"At most {MAX_DRAFTS} hub ids or folders, one a line."
    )
    prompts: Annotated[tuple[_Prompt, ...], BeforeValidator(_lines)] = Field(
        description="Valid Unicode, one prompt a line."
    )
