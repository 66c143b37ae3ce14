"""A model's revision travels in its name, as in "org/model@v2", which hf:// paths use too.

So plans, kept timings and the benchmark's peers tell two revisions apart as they do two models.
"""

import re
from urllib.parse import unquote

from ..errors import SpecdecError

_PINNED = re.compile(r"(\w[\w.-]*(?:/[\w.-]+)?)@(.*)", re.DOTALL)
# Git allows none of these in a name. The cache also makes a path of it.
_UNFIT = re.compile(r"^$|^[/.]|[/.]$|\.\.|//|[\s~^:?*\[\\]")
_LONGEST = 200


def split(name: str) -> tuple[str, str | None]:
    """Returns a hub id, and its revision if it has one. The name must not be a folder's."""
    found = _PINNED.fullmatch(name)
    return (found[1], unquote(found[2])) if found else (name, None)


def joined(repo: str, revision: object) -> str:
    """Slashes are escaped, so that the name's last part still names the model."""
    text = revision if isinstance(revision, str) else ""
    if _UNFIT.search(text) or not text.isprintable() or len(text) > _LONGEST:
        raise SpecdecError(
            f"{revision!r:.60} is not a revision. Give the name of a branch or a tag, or a "
            "commit's hash, as text."
        )
    return f"{repo}@{text.replace('%', '%25').replace('/', '%2F')}"
