"""Says when a benchmark ran and on which prompts, so that two results can be compared."""

import hashlib
import json
from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from ..prompt_files import Task


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


def prompt_set(measured: Sequence[Task], file: Path | None) -> dict[str, Any]:
    """The hash covers the tasks and prompts in their order, whatever file or format held them."""
    content = json.dumps(list(measured), sort_keys=True).encode()
    return {
        "file": file.name if file else None,
        "count": len(measured),
        "sha256": hashlib.sha256(content).hexdigest(),
    }
