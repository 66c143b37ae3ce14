"""Finds a model of the Hugging Face Hub in the cache, or downloads it if that copy is not whole.

A `repo` is a hub id, and may end in a revision, as `revisions.py` writes it.
"""

import contextlib
import errno
import time
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import constants, try_to_load_from_cache
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    RepositoryNotFoundError,
)

from ..errors import NO_ROOM, SpecdecError, first_line
from ..events import Report, quiet
from ..heads.recognise import is_head
from ..redaction import hide_secrets
from . import model_files, revisions, transfer

Fetch = Callable[[str, Report], Path]

SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]

_CONFIGS = [model_files.CONFIG, model_files.ADAPTER_CONFIG]
_UNWRITABLE = *NO_ROOM, errno.EACCES, errno.EROFS
_RETRY_SECONDS = 60  # A pair takes four downloads, which need not each wait for a silent Hub.
_silent_until: dict[str, float] = {}  # The keys are endpoints.


def config_folder(repo: str, report: Report) -> Path:
    """Prefers the cached copy, since a newer revision's config would hide its weights."""
    return cached(repo) or download(repo, _CONFIGS, report)


def small_files(repo: str, report: Report) -> Path:
    """Fetches all but the weights. The Hub is not asked about a model that is already whole."""
    folder = cached(repo)
    if folder and model_files.is_usable(folder):
        if (folder / model_files.ADAPTER_CONFIG).exists() or model_files.has_tokenizer(folder):
            return folder
        if is_head(model_files.plain_config(folder)):  # Like an adapter, it needs no tokenizer.
            return folder
    return download(repo, SMALL_FILES, report)


def tokenizer_folder(repo: str, report: Report) -> Path:
    folder = cached(repo, ["tokenizer_config.json"])
    return folder if folder and model_files.has_tokenizer(folder) else small_files(repo, report)


def download(repo: str, patterns: list[str], report: Report) -> Path:
    """Returns the folder that holds these files of a repo, beside its config."""
    try:
        folder, listing = _fetch(repo, patterns, report)
        if folder:
            return folder
        lack = f"{repo} has no config.json, so it is not a model."
        problem = model_files.why_foreign(repo, listing) or lack
    except transfer.Unlisted as error:
        if (folder := cached(repo)) and model_files.is_usable(folder):  # It has no tokenizer.
            return folder
        problem = _why_unlisted(repo, error.__cause__)
    except Exception as error:  # The errors of the network, the disk and the Hub share no base.
        problem = _why_refused(repo, error) or _why_failed(repo, error)
    raise SpecdecError(hide_secrets()(problem))  # The error may quote a header.


def file_names(repo: str) -> list[str]:
    """Returns the names of a repo's files, or none if the Hub does not say."""
    try:
        return _fetch(repo, [], quiet).listing
    except transfer.Unlisted:
        return []


def _fetch(repo: str, patterns: list[str], report: Report) -> transfer.Fetched:
    if time.monotonic() < _silent_until.get(constants.ENDPOINT, 0):
        raise transfer.Unlisted
    try:
        return transfer.fetch(repo, patterns, report)
    except transfer.Unlisted as error:
        if error.__cause__ is None:
            _silent_until[constants.ENDPOINT] = time.monotonic() + _RETRY_SECONDS
        raise


def cached(repo: str, files: list[str] = _CONFIGS) -> Path | None:
    """Returns the folder of the cached copy, if that has any of these files."""
    repo, revision = revisions.split(repo)
    with contextlib.suppress(HFValidationError):  # `download` explains this error.
        for file in files:
            if isinstance(found := try_to_load_from_cache(repo, file, revision=revision), str):
                return Path(found).parent
    return None


def cached_copies(repo: str) -> list[Path]:
    """Returns a folder for each commit in the cache, with the latest download first."""
    root = Path(constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}", "snapshots")
    return sorted(root.glob("*"), key=lambda folder: folder.stat().st_mtime, reverse=True)


def _why_refused(repo: str, error: BaseException | None) -> str | None:
    repo, revision = revisions.split(repo)
    if isinstance(error, GatedRepoError):
        return (
            f"{repo} is gated: ask for access at https://huggingface.co/{repo}, then run "
            "`hf auth login` or set HF_TOKEN."
        )
    if isinstance(error, RepositoryNotFoundError | HFValidationError):
        shown = repr(repo).replace("\\\\", "\\")  # This shows a Windows path as it was typed.
        return (
            f"{shown:.200} is neither a folder nor a model on the Hugging Face Hub. Check the "
            "spelling; for a private model, log in with `hf auth login`."
        )
    status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
    if revision and status == 404 and not isinstance(error, EntryNotFoundError):
        return (  # A mirror may not say what it is that it lacks.
            f"{repo} has no revision {revision}. Give one of the branches, tags or commits that "
            f"https://huggingface.co/{repo} lists under Files."
        )
    if status in (401, 403):
        return (
            f"The Hub refuses to serve {repo}. Check the spelling, and that your account and "
            "your network may read it; `hf auth login` logs you in."
        )
    return None


def _why_unlisted(repo: str, cause: BaseException | None) -> str:
    if refusal := _why_refused(repo, cause):
        return refusal
    if isinstance(cause, ValueError):  # Something answered, but not as the Hub does.
        return _why_failed(repo, cause)
    lack = f"{repo} is {'only partly' if cached(repo) else 'not'} downloaded"
    if constants.HF_HUB_OFFLINE:
        return f"{lack}, and HF_HUB_OFFLINE is set. Check its name, or unset that to download it."
    why = f"no answer in {constants.HF_HUB_ETAG_TIMEOUT} s" if cause is None else first_line(cause)
    return (
        f"{lack}, and the Hub is out of reach ({why.rstrip('.')}). Check its name and the network."
    )


def _why_failed(repo: str, error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in _UNWRITABLE:
        return (
            f"Could not save {repo} in {constants.HF_HUB_CACHE}: {error.strerror}. "
            "Make room there, or set HF_HUB_CACHE to another folder."
        )
    return (
        f"Could not download {repo} ({first_line(error).rstrip('.')}). "
        "Check the network and the free disk space, and try again."
    )
