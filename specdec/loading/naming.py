"""Turns a model's name, as people type or paste it, into a folder's path or a hub id."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..errors import SpecdecError
from . import model_files, revisions

MTP = "mtp"  # As a draft, this names the head among the target's own weights.

_QUOTES = "\"'`\u201c\u201d\u2018\u2019"  # Windows' "Copy as path" adds the first of these.
_UNSEEN = "\ufeff\u200b\u202a\u202c"  # Windows' Properties dialog adds some of these.
_ON_HUB = re.compile(r"(?:(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co|hf:/)/([^?#]*)", re.I)
_VIEWS = ("tree", "blob", "resolve", "raw", "commit")  # A revision follows, and then a path.
_NO_MODELS = ("datasets", "spaces", "collections", "papers", "blog", "docs")


def as_folder(name: str) -> Path | None:
    path = os.path.expanduser(name)
    return Path(path) if os.path.isdir(path) else None


def is_mtp(draft: Any) -> bool:
    """Capitals mean the same, unless a folder is spelt so."""
    name = draft.strip() if isinstance(draft, str) else ""
    return name == MTP or (name.lower() == MTP and not as_folder(name))


def tidy(given: str) -> str:
    """Refuses a name that is no folder and no hub id. An existing folder's name stays as it is."""
    if as_folder(given):
        return given
    name = re.sub(f"[{_UNSEEN}]", "", given).strip()
    if len(name) > 1 and name[0] in _QUOTES and name[-1] in _QUOTES:
        name = name[1:-1].strip()
    if as_folder(name):
        return name
    if address := _ON_HUB.match(name):
        return _with_checked_revision(_repo_of(name, address[1]))
    is_file = os.path.isfile(os.path.expanduser(name))
    # A hub id may end like a file, so only an unmistakable name is judged without one.
    if is_file or name.count("/") > 1 or "\\" in name or name.lower().endswith(".gguf"):
        _refuse_if_foreign(name)
    if is_file and name.endswith(".py"):
        raise SpecdecError(f"{name} is not a model. To race a drafter in it, use --drafter.")
    if is_file:
        raise SpecdecError(f"{name} is a file. Give the folder that holds the model's config.json.")
    if "://" in name:
        raise SpecdecError(
            f"{name:.200} is not an address on huggingface.co. Give a hub id, or download the "
            "model and give its folder."
        )
    return _with_checked_revision(name.rstrip("/") or name)


def pinned(model: Any, revision: object, key: str = "revision") -> Any:
    """Returns the name of a model at a revision, which replaces any that the name had."""
    if revision is None:
        return model
    if model is None:
        raise SpecdecError(
            f"{key} is given, but there is no such model. Name one, or leave it out."
        )
    if is_mtp(model):
        raise SpecdecError(f"mtp is part of the target, and has its revision. Leave {key} out.")
    is_name = isinstance(model, str | os.PathLike)
    if not is_name or as_folder(name := tidy(str(model))):
        what = f"{model!s:.200} is a folder" if is_name else "This one is already loaded"
        raise SpecdecError(f"{key} is only for a model on the Hub. {what}, so leave {key} out.")
    repo, _ = revisions.split(name)
    if revisions.split(name := revisions.joined(repo, revision))[0] != repo:
        raise SpecdecError(f"{repo:.200} is not a hub id, so it has no {key}. Check the spelling.")
    return name


def parts(name: str) -> tuple[str, str | None]:
    """Returns a tidy name without its revision, and that revision."""
    return (name, None) if as_folder(name) else revisions.split(name)


def _with_checked_revision(name: str) -> str:
    return pinned(*revisions.split(name))


def _repo_of(address: str, path: str) -> str:
    steps = [unquote(step) for step in path.split("/") if step]
    steps = steps[1:] if steps[:1] == ["models"] else steps
    if not steps or steps[0] in _NO_MODELS:
        raise SpecdecError(f"{address:.200} is not a model's page. Give one, or a hub id.")
    _refuse_if_foreign(address, unquote(path))
    length = 1 if len(steps) > 2 and steps[1] in _VIEWS else 2  # The oldest models have no owner.
    repo, rest = "/".join(steps[:length]).removesuffix(".git"), steps[length:]
    if "gguf:" in repo.lower():  # Ollama and llama.cpp name one of a repo's files in this way.
        raise SpecdecError(model_files.unread_format(f"{address:.200}", "GGUF"))
    if len(rest) > 1 and rest[0] in _VIEWS:
        view, revision, *inside = rest
        if inside[: None if view == "tree" else -1]:
            raise SpecdecError(
                f"{address:.200} is a subfolder, and only the top of a model is fetched. Get it "
                f"with `hf download {repo:.200}`, and give its folder."
            )
        if revision != "main":
            return revisions.joined(repo, revision)
    return repo


def _refuse_if_foreign(name: str, path: str | None = None) -> None:
    if problem := model_files.why_foreign(f"{name:.200}", [path or name]):
        raise SpecdecError(problem)
