"""Checks what the browser sends for a follow-up, since the server keeps no conversation."""

from typing import Annotated

from pydantic import Field, Json

from ...engine.prompts import MAX_CHARACTERS
from ...race.recording import MAX_MESSAGES, Said, Several
from ...settings import Checked
from .forms import TEXT


class FollowUpForm(Checked):
    # They come as JSON text, since the server lets only plain values through.
    earlier: Json[Annotated[Several[Said], Field(min_length=1, max_length=MAX_MESSAGES)]] = Field(
        description=f"A conversation has 1 to {MAX_MESSAGES:,} messages, each with a role and a "
        "text. Press Run to start another.",
    )
    message: str = Field(max_length=MAX_CHARACTERS, description=TEXT)
