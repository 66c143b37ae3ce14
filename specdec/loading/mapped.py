"""Reads each weight of a safetensors file as a read-only map of its own bytes.

safetensors maps the whole file copy-on-write, which Windows charges in full to its commit limit,
for as long as any one tensor is in use. Its other way to read makes a copy, which takes longer.
"""

import json
import math
import mmap
import warnings
from dataclasses import dataclass
from pathlib import Path

import torch

_LENGTH_BYTES = 8  # A file starts with its header's length, in this many bytes.
_DTYPES = {
    "F64": torch.float64,
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
}
_INTEGERS = {"I64": torch.int64, "I32": torch.int32}


@dataclass(frozen=True)
class Stored:
    file: Path
    start: int
    dtype: torch.dtype
    shape: tuple[int, ...]

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def read(self) -> torch.Tensor:
        """The map lives as long as the tensor. Writing to the tensor would crash the process."""
        lead = self.start % mmap.ALLOCATIONGRANULARITY
        size = lead + self.count * self.dtype.itemsize
        with self.file.open("rb") as file:
            view = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ, offset=self.start - lead)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given buffer is not writable")
            raw = torch.frombuffer(view, dtype=torch.uint8, offset=lead)
        if lead % self.dtype.itemsize:  # Early writers did not align tensors.
            raw = raw.clone()
        return raw.view(self.dtype).view(self.shape)


def contents(file: Path, integers: bool = False) -> dict[str, Stored]:
    """Returns a file's floating-point tensors by name, and its `integers` if they are asked for.

    It raises if the file is damaged or cut short.
    """
    size, dtypes = file.stat().st_size, _DTYPES | (_INTEGERS if integers else {})
    with file.open("rb") as stream:
        first = _LENGTH_BYTES + int.from_bytes(stream.read(_LENGTH_BYTES), "little")
        if first > size:
            raise ValueError(f"{file.name} has no safetensors header")
        header = json.loads(stream.read(first - _LENGTH_BYTES))
    header.pop("__metadata__", None)
    found = {}
    for name, entry in header.items():
        if entry["dtype"] in dtypes:
            start, end = (first + offset for offset in entry["data_offsets"])
            stored = Stored(file, start, dtypes[entry["dtype"]], tuple(entry["shape"]))
            if not first <= start <= end == start + stored.count * stored.dtype.itemsize <= size:
                raise ValueError(f"{file.name} does not hold all of {name}")
            found[name] = stored
    return found
