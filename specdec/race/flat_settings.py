"""Spells the settings for a race's start event. A race between servers needs this without torch."""

import json
from typing import Any

from ..settings import Settings


def recorded(settings: Settings) -> dict[str, Any]:
    """A recording's settings are flat, so the template's values are JSON text, as in the flag."""
    flat = settings.model_dump(mode="json", exclude={"seed", "inspect"})
    if kwargs := flat.pop("chat_template_kwargs"):
        flat["chat_template_kwargs"] = json.dumps(kwargs, ensure_ascii=False)
    return flat
