"""Checks the Advisor tab's fields, and turns its typed prompts and its file into tasks."""

import base64
import binascii
import re
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from ...errors import SpecdecError
from ...files.reading import remarks_kept
from ...loading.pairs import Catalogue, Pair
from ...settings import Checked, Settings
from ...tools.prompt_files import Task, read_prompts
from ..jobs.requests import AdviceRequest
from .forms import Name, PromptText, blank

MAX_DRAFTS = 16
MAX_MEGABYTES = 16  # In base64, such a file leaves room in a request for the typed prompts.
_RULE = re.compile(r"^[ \t]*---[ \t]*$", re.MULTILINE)
_NO_SYSTEM = (
    "The system prompt under More settings is not measured, and Apply clears it. "
    "To measure one, give a file of conversations."
)


def _text(value: Any) -> str:
    if not isinstance(text := blank(value), str):
        raise ValueError("text is needed")
    return text


def _distinct(parts: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))


def _lines(value: Any) -> list[str]:
    return _distinct(_text(value).split("\n"))


def _prompts(value: Any) -> list[str]:
    """Splits a text at its lines of ---, or at every line if it has none."""
    parts = _RULE.split(_text(value))
    return _distinct(parts) if len(parts) > 1 else _lines(value)


class AdviceForm(Checked):
    drafts: Annotated[tuple[Name, ...], BeforeValidator(_lines)] = Field(
        max_length=MAX_DRAFTS, description=f"At most {MAX_DRAFTS} hub ids or folders, one a line."
    )
    prompts: Annotated[tuple[PromptText, ...], BeforeValidator(_prompts)] = Field(
        description="Valid Unicode, with one prompt a line, or a line of --- after each."
    )
    file_name: Name = Field(description="It is the name of a file of prompts.")
    file: Annotated[str, BeforeValidator(_text)] = Field(
        max_length=4 * (MAX_MEGABYTES * 2**20 // 3 + 1),
        description=f"The page takes a file of prompts of at most {MAX_MEGABYTES} MB.",
    )

    def request(
        self, pair: Pair, settings: Settings, catalogue: Catalogue, has_system: bool = False
    ) -> AdviceRequest:
        """Reading a large file takes seconds, so this is left to the thread that runs the jobs."""
        with remarks_kept() as remarks:
            tasks = [Task("your prompts", text) for text in self.prompts] + self._from_file()
        tasks = tasks or read_prompts()
        remarks += [_NO_SYSTEM] * has_system
        return AdviceRequest(pair, settings, self.drafts, tuple(tasks), catalogue, tuple(remarks))

    def _from_file(self) -> list[Task]:
        """The name only tells the format. Nothing on the server's disk is read or written."""
        if not (self.file or self.file_name):
            return []
        try:
            content = base64.b64decode(self.file.encode(), validate=True)
        except (binascii.Error, UnicodeEncodeError):
            raise SpecdecError("The file of prompts did not arrive whole. Pick it again.") from None
        return read_prompts(Path(PureWindowsPath(self.file_name).name or "The file"), content)
