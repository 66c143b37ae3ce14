"""Copies a repo's files into the Hugging Face cache, as transformers does: one by one, by name.

`snapshot_download` would need a listing of the whole tree, which mirrors of the Hub may not serve.
"""

import contextlib
import fnmatch
import io
import queue
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import HfApi, constants, hf_hub_download
from tqdm import tqdm

from ..errors import DOWNLOAD_THREAD
from ..events import Report
from . import revisions
from .model_files import TOKENIZER_FILES

_WAKE_SECONDS = 0.2  # On Windows, Ctrl-C does not end a wait.


class Unlisted(Exception):
    """The Hub did not say what a repo holds. Without a cause, it did not answer at all."""


class Fetched(NamedTuple):
    folder: Path | None  # It is None if no file was wanted.
    listing: list[str]  # These are all the files that the repo has.


def fetch(repo: str, patterns: list[str], report: Report) -> Fetched:
    """Gets the files that match, from the top of the repo's revision, or else of main.

    The work is done in a thread that can be abandoned, since huggingface_hub may wait for ever
    for a listing, and after Ctrl-C it waits for the file in hand, which may be gigabytes.
    """
    news: queue.SimpleQueue[Fetched | Exception | tuple[float, float]] = queue.SimpleQueue()
    listed, abandoned = threading.Event(), threading.Event()

    def tell(done: float, total: float) -> None:
        if abandoned.is_set():
            raise InterruptedError
        listed.set()
        news.put((done, total))

    def work() -> None:
        try:
            news.put(_copy(repo, patterns, tell))
        except Exception as error:
            news.put(error)

    threading.Thread(target=work, name=DOWNLOAD_THREAD, daemon=True).start()
    deadline = time.monotonic() + constants.HF_HUB_ETAG_TIMEOUT
    try:
        while listed.is_set() or time.monotonic() < deadline:
            with contextlib.suppress(queue.Empty):
                latest = news.get(timeout=_WAKE_SECONDS)
                if isinstance(latest, Exception):
                    raise latest
                if isinstance(latest, Fetched):
                    return latest
                done, total = latest
                if total:
                    report(f"Downloading {repo} ({total / 1e6:,.0f} MB)", done / total)
        raise Unlisted
    finally:
        abandoned.set()


def _copy(repo: str, patterns: list[str], tell: Callable[[float, float], None]) -> Fetched:
    repo, revision = revisions.split(repo)
    try:
        about = HfApi().model_info(repo, revision=revision, files_metadata=True)
    except Exception as error:
        raise Unlisted from error
    sizes = {
        file.rfilename: file.size or 0
        for file in about.siblings or ()
        if "/" not in file.rfilename
        and any(fnmatch.fnmatchcase(file.rfilename, pattern) for pattern in patterns)
    }
    done, folder = 0, None

    class Progress(tqdm):
        monitor_interval = 0  # Otherwise each such class starts a thread that never ends.

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            # The hub counts the same bytes a second time as they cross the network.
            self.counts_written_bytes = kwargs["desc"] != "Downloading bytes"
            super().__init__(*args, **{**kwargs, "file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            if self.counts_written_bytes:
                sizes[name] = max(sizes[name], self.total or 0, self.n)  # A mirror may list none.
                tell(done + self.n, sum(sizes.values()))
            else:
                tell(0, 0)

    # The files that mark a tokenizer or a model as whole come last, in case this is cut short.
    for name in sorted(sizes, key=_turn):
        tell(0, 0)
        folder = Path(hf_hub_download(repo, name, revision=about.sha, tqdm_class=Progress)).parent
        done += sizes[name]
    if folder and revision != folder.name:
        _point(folder.parents[1] / "refs" / (revision or "main"), folder.name)
    return Fetched(folder, [file.rfilename for file in about.siblings or ()])


def _turn(name: str) -> tuple[bool, int]:
    is_weights = name.endswith((".safetensors", ".bin"))
    return is_weights, TOKENIZER_FILES.index(name) if name in TOKENIZER_FILES else -1


def _point(ref: Path, commit: str) -> None:
    """Records which commit a name stands for, which fetching files by their commit does not do."""
    if not ref.exists() or ref.read_text("ascii") != commit:  # The cache may be read-only.
        ref.parent.mkdir(parents=True, exist_ok=True)
        ref.write_text(commit, "ascii")
