"""Writes a Network to a file and reads it back, as plain data that can run no code.

A file is a line of JSON, then the arrays' bytes, and each of the two is followed by its CRC-32.
The JSON lists the network's parts. A tuple names its members by their places in that list, so
what was one object, such as a tied embedding and output layer, comes back as one.
"""

import json
import math
import os
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, get_args, get_type_hints

import numpy as np

from .kernels.forward import Network
from .kernels.packing import aligned_zeros

_CHUNK_BYTES = 2**23
_LONGEST_HEADER = 2**22
_CHECK_BYTES = 4


class DamagedError(Exception):
    pass


def kinds(hint: Any = Network) -> dict[str, Any]:
    """Returns the named tuples that a Network declares, which are all that a file can ask for."""
    is_named = hasattr(hint, "_fields")
    inner = get_type_hints(hint).values() if is_named else get_args(hint)
    found = {name: kind for each in inner for name, kind in kinds(each).items()}
    return found | ({hint.__name__: hint} if is_named else {})


def size(network: Network) -> int:
    return sum(array.nbytes for array in _taken_apart(network)[1])


def write(
    file: BinaryIO, network: Network, facts: dict[str, str], on_progress: Callable[[float], None]
) -> None:
    parts, arrays = _taken_apart(network)
    line = json.dumps(facts | {"parts": parts}).encode() + b"\n"
    file.write(line + _spelt(zlib.crc32(line)))
    check = 0
    for chunk in _chunks(arrays, on_progress):
        file.write(chunk)
        check = zlib.crc32(chunk, check)
    file.write(_spelt(check))


def read_header(file: BinaryIO) -> dict[str, Any]:
    """Returns the facts that were written, and the `parts`."""
    line = file.readline(_LONGEST_HEADER)
    if file.read(_CHECK_BYTES) != _spelt(zlib.crc32(line)) or not line.endswith(b"}\n"):
        raise DamagedError("the file's header is damaged")
    return json.loads(line)


def read_network(
    file: BinaryIO, header: dict[str, Any], on_progress: Callable[[float], None]
) -> Network:
    """Reads into ordinary memory. A map of the file would get no huge pages, and be slower."""
    listed = [part for part in header["parts"] if "shape" in part]
    wanted = sum(math.prod(part["shape"]) * _numeric(part).itemsize for part in listed)
    if os.fstat(file.fileno()).st_size != file.tell() + wanted + _CHECK_BYTES:
        raise DamagedError("the file has the wrong length")
    made: list[Any] = []
    for part in header["parts"]:
        made.append(_made(part, made))
    check = 0
    for chunk in _chunks([each for each in made if isinstance(each, np.ndarray)], on_progress):
        file.readinto(chunk)  # type: ignore[attr-defined]
        check = zlib.crc32(chunk, check)
    if file.read(_CHECK_BYTES) != _spelt(check):
        raise DamagedError("the file is damaged")
    return made[-1]


def _taken_apart(network: Network) -> tuple[list[dict[str, Any]], list[np.ndarray]]:
    """Lists each object once, after its members. The network itself therefore comes last."""
    parts: list[dict[str, Any]] = []
    arrays: list[np.ndarray] = []
    places: dict[int, int] = {}

    def place(value: Any) -> int:
        if id(value) not in places:
            parts.append(described(value))
            places[id(value)] = len(parts) - 1
        return places[id(value)]

    def described(value: Any) -> dict[str, Any]:
        if isinstance(value, tuple):
            return {"tuple": type(value).__name__, "members": [place(each) for each in value]}
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return {"dtype": value.dtype.name, "shape": value.shape}
        if isinstance(value, np.generic):
            return {"dtype": value.dtype.name, "value": value.item()}
        return {"value": value}

    place(network)
    return parts, arrays


def _made(part: dict[str, Any], earlier: list[Any]) -> Any:
    if "tuple" in part:
        members = tuple(earlier[place] for place in part["members"])
        if part["tuple"] == "tuple":
            return members
        if part["tuple"] not in (known := kinds()):
            raise DamagedError("the file holds something other than a network")
        return known[part["tuple"]](*members)
    if "shape" in part:
        return aligned_zeros(tuple(part["shape"]), _numeric(part).type)
    return _numeric(part).type(part["value"]) if "dtype" in part else part["value"]


def _numeric(part: dict[str, Any]) -> np.dtype:
    """An array of objects would take the file's bytes for addresses."""
    if (dtype := np.dtype(part["dtype"])).kind not in "biuf":
        raise DamagedError("the file holds something other than numbers")
    return dtype


def _chunks(arrays: list[np.ndarray], on_progress: Callable[[float], None]) -> Iterator[memoryview]:
    done, total = 0, sum(array.nbytes for array in arrays)
    for array in arrays:
        whole = array.reshape(-1).view(np.uint8).data
        for start in range(0, len(whole), _CHUNK_BYTES):
            yield (chunk := whole[start : start + _CHUNK_BYTES])
            done += len(chunk)
            on_progress(done / total)


def _spelt(check: int) -> bytes:
    return check.to_bytes(_CHECK_BYTES, "little")
