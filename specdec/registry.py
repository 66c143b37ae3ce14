"""Every method and verifier, a line each. The settings, the flags and the page read them here.

Code is named as "module:name" within specdec, and imported when it is used. So a new file can
build on any part of the library, and checking a setting imports none.
"""

import pkgutil
from typing import Any, NamedTuple


class Recipe(NamedTuple):
    """What a method drafts with."""

    model: bool = False  # the draft model
    lookup: bool = False  # copies from the text
    branches: bool = False  # several children a node
    optional: bool = False  # it uses only what the pair allows, and what pays
    drafter: str | None = None  # called with (scope, reader, noise); else assembly.py picks one


METHODS = {
    "chain": Recipe(model=True),
    "tree": Recipe(model=True, branches=True),
    "lookup": Recipe(lookup=True),
    "auto": Recipe(model=True, lookup=True, branches=True, optional=True),
    "baseline": Recipe(),
}

VERIFIERS = {
    "coupled": "core.verifiers:COUPLED",
    "rejection": "core.verifiers:REJECTION",
}


def find(name: str) -> Any:
    return pkgutil.resolve_name(f"{__package__}.{name}")
