"""Downloads from the Hugging Face Hub, with progress and with errors that say what to do."""

import contextlib
import errno
import io
import queue
import threading
import time
from pathlib import Path
from typing import Any

from huggingface_hub import constants, snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import (
    GatedRepoError,
    HFValidationError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
)
from tqdm import tqdm

from ..errors import DOWNLOAD_THREAD, NO_ROOM, SpecdecError, first_line
from ..events import Report
from ..redaction import hide_secrets

SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")  # the first kind that a model has

_UNWRITABLE = *NO_ROOM, errno.EACCES, errno.EROFS
_RETRY_SECONDS = 60  # a pair takes four downloads, and need not wait for a silent Hub in each
_silent_until: dict[str, float] = {}  # by endpoint


def small_files(repo: str, report: Report) -> Path:
    return download(repo, SMALL_FILES, report)


def config_folder(repo: str, report: Report) -> Path:
    """The copy at hand, if any: a newer revision's config would hide its weights when offline."""
    with contextlib.suppress(HFValidationError):  # `download` explains it
        if isinstance(cached := try_to_load_from_cache(repo, "config.json"), str):
            return Path(cached).parent
    return download(repo, ["config.json"], report)


def download(repo: str, patterns: list[str], report: Report) -> Path:
    """The folder that holds these files of a repo. Without a network, what was fetched before."""
    files: dict[str, Any] = {"allow_patterns": patterns, "ignore_patterns": "*/*"}
    try:
        if time.monotonic() > _silent_until.get(constants.ENDPOINT, 0):
            if folder := _fetch(repo, files, report):
                return folder
            _silent_until[constants.ENDPOINT] = time.monotonic() + _RETRY_SECONDS
        return Path(snapshot_download(repo, local_files_only=True, **files))
    except Exception as error:  # the network's, the disk's or the hub's: they share no base
        # It may quote a header.
        raise SpecdecError(hide_secrets()(_explain(repo, error))) from None


def _fetch(repo: str, files: dict[str, Any], report: Report) -> Path | None:
    """None if the Hub does not answer.

    In a thread that can be abandoned: huggingface_hub sets no timeout for a repo's listing, and
    after Ctrl-C it waits for the files in hand, which may be gigabytes.
    """
    news: queue.SimpleQueue[Path | Exception | tuple[float, float]] = queue.SimpleQueue()
    abandoned = threading.Event()

    class Progress(tqdm):
        monitor_interval = 0  # or each of these classes would start a thread that never ends

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            # The hub also counts files, and the same bytes a second time as they cross the network.
            self.counts_written_bytes = (
                kwargs.get("unit") == "B" and kwargs["desc"] != "Downloading bytes"
            )
            super().__init__(*args, **{**kwargs, "file": io.StringIO(), "disable": False})
            self.update(0)  # the listing has come

        def update(self, n: float | None = 1) -> None:
            if abandoned.is_set():
                raise InterruptedError
            super().update(n)
            news.put((self.n, self.total) if self.counts_written_bytes else (0, 0))

    def fetch() -> None:
        try:
            news.put(Path(snapshot_download(repo, tqdm_class=Progress, **files)))
        except Exception as error:
            news.put(error)

    threading.Thread(target=fetch, name=DOWNLOAD_THREAD, daemon=True).start()
    try:
        latest = news.get(timeout=constants.HF_HUB_ETAG_TIMEOUT)
        while isinstance(latest, tuple):
            done, total = latest
            if total:
                report(f"Downloading {repo} ({total / 1e6:,.0f} MB)", done / total)
            latest = news.get()
    except queue.Empty:
        return None
    finally:
        abandoned.set()
    if isinstance(latest, Exception):
        raise latest
    return latest


def _explain(repo: str, error: Exception) -> str:
    if isinstance(error, GatedRepoError):
        return (
            f"{repo} is gated: ask for access at https://huggingface.co/{repo}, then run "
            "`hf auth login` or set HF_TOKEN."
        )
    if isinstance(error, RepositoryNotFoundError | HFValidationError):
        return (
            f"{repo!r:.200} is neither a folder nor a model on the Hugging Face Hub. Check the "
            "spelling; for a private model, log in with `hf auth login`."
        )
    if isinstance(error, LocalEntryNotFoundError):
        lack = "only partly" if try_to_load_from_cache(repo, "config.json") else "not"
        return f"{repo} is {lack} downloaded, and {_why_unreached(error.__cause__)}"
    if isinstance(error, OSError) and error.errno in _UNWRITABLE:
        return (
            f"Could not save {repo} in {constants.HF_HUB_CACHE}: {error.strerror}. "
            "Make room there, or set HF_HUB_CACHE to another folder."
        )
    return (
        f"Could not download {repo} ({first_line(error).rstrip('.')}). "
        "Check the network and the free disk space, and try again."
    )


def _why_unreached(cause: BaseException | None) -> str:
    if constants.HF_HUB_OFFLINE:
        return "HF_HUB_OFFLINE is set. Check its name, or unset that to download it."
    why = f"no answer in {constants.HF_HUB_ETAG_TIMEOUT} s" if cause is None else first_line(cause)
    return f"the Hub is out of reach ({why.rstrip('.')}). Check its name and the network."
