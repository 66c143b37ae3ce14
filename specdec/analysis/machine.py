"""The hardware and software at hand."""

import importlib.metadata
import platform
import re
from pathlib import Path
from typing import Any

import psutil
import torch

from ..runners import devices
from ..runners.cuda.stopwatch import DeviceStopwatch

_PACKAGES = "specdec torch transformers accelerate triton numba bitsandbytes gradio"
_COPIED_BYTES = 2**28  # five times an H100's cache
_COPIES = 10


def hardware() -> dict[str, Any]:
    return {
        "platform": platform.platform(),
        "cores": psutil.cpu_count(),
        "threads": torch.get_num_threads(),
        "memory_bytes": psutil.virtual_memory().total,
        "free_bytes": devices.free_bytes("cpu"),
        "best_device": devices.best_device(),
        "gpus": [_gpu(device) for device in devices.gpus()],
    }


def versions() -> dict[str, str | None]:
    """None for what is not installed."""
    found = {"python": platform.python_version(), "cuda": torch.version.cuda}
    for name in _PACKAGES.split():
        installed = next(iter(importlib.metadata.distributions(name=name)), None)
        found[name] = installed.version if installed else None
    return found


def summary() -> dict[str, Any]:
    """What a benchmark's figures depend on."""
    found = hardware()
    return {
        **{name: found[name] for name in ("platform", "cores", "threads", "memory_bytes")},
        "cpu": _processor(),
        "cpu_capability": torch.backends.cpu.get_cpu_capability(),
        "gpu": next((gpu["name"] for gpu in found["gpus"]), None),
        **versions(),
    }


def name(device: str) -> str:
    """In a few words, for a recording's label."""
    used = device.split(", ") if device != "cuda" else ["cuda:0"]
    gpus = [gpu for gpu in devices.gpus() if gpu in used] if "cuda" in device else []
    if gpus:
        return ", ".join(dict.fromkeys(torch.cuda.get_device_properties(gpu).name for gpu in gpus))
    return f"{_processor()}, " + (
        f"{torch.get_num_threads()} threads" if device == "cpu" else device
    )


def bandwidth(device: str) -> float:
    """Bytes a second that its memory gives at best."""
    if not devices.is_cuda(device):
        from ..kernels.cpu import bandwidth, team  # they import Numba

        return bandwidth.measure(team.size())
    source = torch.arange(_COPIED_BYTES // 8, device=device)
    copy, stopwatch = source.clone(), DeviceStopwatch(source.device)
    for _ in range(_COPIES):
        copy.copy_(source)
        stopwatch.lap()
    return 2 * _COPIED_BYTES / min(stopwatch.stop()[:-1])  # read and written


def _processor() -> str:
    listing = Path("/proc/cpuinfo")  # on Linux, `platform` gives only the architecture
    found = re.search(r"model name\s*: (.+)", listing.read_text()) if listing.exists() else None
    return found[1] if found else platform.processor() or platform.machine()


def _gpu(device: str) -> dict[str, Any]:
    properties = torch.cuda.get_device_properties(device)
    return {
        "device": device,
        "name": properties.name,
        "capability": f"sm_{properties.major}{properties.minor}",
        "memory_bytes": properties.total_memory,
        "free_bytes": devices.free_bytes(device),
    }
