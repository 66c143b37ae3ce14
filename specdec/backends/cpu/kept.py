"""Keeps a quantised model on disk, so that the next start reads it instead of rounding it again."""

import contextlib
import hashlib
import logging
import os
import re
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...errors import SpecdecError
from ...files.cache import cache_folder
from ...files.writing import SCRATCH_NAMES, replacing
from .. import llama_family
from ..model import Weights
from . import network_file
from .kernels.forward import Network
from .kernels.isa import ISA

_FEWEST_PARAMETERS = 2**24  # A smaller model is rounded in a moment.
_ABANDONED_SECONDS = 600  # A scratch file that has not grown for so long has lost its writer.
_SPARE_BYTES = 2**29  # A copy leaves at least this much of the disk free.
# These modules have no say in what is packed. Any other, a new one too, is taken to have one.
_NOT_PACKING = (
    *("__init__", "arm", "attention", "backend", "bandwidth", "cores", "elementwise", "forward"),
    *("in_place", "in_place_vectors", "instructions", "integers", "jit", "kept", "matmul"),
    *("openmp", "packed_linear", "progress", "records", "runner", "sums", "tables", "team"),
    "tiles",
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Copy:
    """A model has one file for each precision, so a fresh copy takes the place of a stale one."""

    title: str
    file_name: str
    key: str  # It stands for all that the packed weights depend on.
    origin: str  # This file of the checkpoint shows that the model is still on the machine.

    def read(self, on_progress: Callable[[float], None]) -> Network | None:
        """Returns None unless the copy is there, up to date and whole."""
        try:
            with (_folder() / self.file_name).open("rb") as file:
                header = network_file.read_header(file)
                if header["key"] == self.key:
                    return network_file.read_network(file, header, on_progress)
        except (FileNotFoundError, NotADirectoryError, RuntimeError):  # `_folder` may lack a home.
            pass
        except (OSError, network_file.DamagedError) as error:
            _log.warning("The kept %s cannot be read (%s), and are made again.", self.title, error)
        return None

    def write(self, network: Network, on_progress: Callable[[float], None]) -> None:
        try:
            path = _folder() / self.file_name
            path.parent.mkdir(parents=True, exist_ok=True)
            _clear_out(path)
            size = network_file.size(network)
            if shutil.disk_usage(path.parent).free < size + _SPARE_BYTES:
                raise OSError(f"the disk of {path.parent} has no room for {size / 1e9:.1f} GB")
            with replacing(path) as file:
                facts = {"key": self.key, "origin": self.origin}
                network_file.write(file, network, facts, on_progress)
        except (OSError, RuntimeError, SpecdecError) as error:
            _log.warning(
                "The %s are made at every start, as they cannot be kept (%s). "
                "Set NUMBA_CACHE_DIR to a folder that can take them.",
                self.title,
                error,
            )


def copy_of(weights: Weights, precision: str) -> Copy | None:
    """Returns None for a small model, and for a loaded one, which may differ from its files."""
    if weights.module is not None or weights.skeleton.num_parameters() < _FEWEST_PARAMETERS:
        return None
    files = [file.resolve() for file in weights.weight_files()]
    if not all(file.exists() for file in files):  # Reading the weights will name the lost shard.
        return None
    # A copy that keeps a file's date cannot also keep the time of its last change of status.
    stamps = [(file, (s := file.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for file in files]
    key = _digest(stamps, weights.config.to_json_string(), precision, ISA, _packing_code())
    folder = os.path.expanduser(weights.name)
    model = os.path.realpath(folder) if os.path.isdir(folder) else weights.name
    readable = re.sub(r"[^\w.-]", "_", Path(model).name, flags=re.ASCII)[:60]
    file_name = f"{readable}-{precision}-{_digest(model)[:12]}.weights"
    return Copy(f"{precision} weights of {weights.name}", file_name, key, str(files[0]))


def _folder() -> Path:
    return cache_folder() / "quantised"


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _packing_code() -> list[object]:
    ours = (path for path in Path(__file__).parent.rglob("*.py") if path.stem not in _NOT_PACKING)
    sources = [path.read_bytes() for path in (*sorted(ours), Path(llama_family.__file__))]
    return [*sources, [kind._fields for kind in network_file.kinds().values()]]


def _clear_out(stale: Path) -> None:
    """Deletes this copy, those of models that are gone, and what a killed process left."""
    for path in stale.parent.glob("*.weights"):
        with contextlib.suppress(OSError):  # Another process may be at the same work.
            if path.name.startswith(stale.stem) or _is_orphan(path):
                path.unlink()
    for path in stale.parent.glob(SCRATCH_NAMES):
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                path.unlink()


def _is_orphan(path: Path) -> bool:
    with path.open("rb") as file, contextlib.suppress(network_file.DamagedError):
        return not os.path.exists(network_file.read_header(file)["origin"])
    return True
