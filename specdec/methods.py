"""The methods and the verifiers, a line each. The settings, the flags and the page read them here.

An entry names its code as "module:name" within specdec. That code is imported when it is first
used, so checking a setting does not wait for NumPy or torch.
"""

import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from .errors import SpecdecError

Gamma = int | Literal["auto"]
# A user's own drafter is called with the ids so far, gamma and the target's tokenizer.
Propose = Callable[[list[int], int, Any], Iterable[int] | None]

UNTIMED_GAMMA = 4  # This is what gamma auto means where the planner does not size the drafts.


@dataclass(frozen=True)
class Method:
    """A way of drafting, at one gamma."""

    name: str
    drafter: str | None = None  # This is called with a DraftContext, and returns a Drafter.
    model: bool = False  # It drafts with the draft model.
    lookup: bool = False  # It copies from the text.
    branches: bool = False  # A node may have several children.
    optional: bool = False  # It uses each of those three only where it is possible and pays.
    gamma: Gamma = "auto"
    propose: Propose | None = field(default=None, hash=False)  # a user's own drafter

    @classmethod
    def of(cls, method: str | Propose, gamma: Gamma = "auto") -> "Method":
        """Returns the method of this name, or one that drafts with this function."""
        if isinstance(method, str):
            return replace(METHODS[method], gamma=gamma)
        name = getattr(method, "__name__", type(method).__name__)
        name = f"my {name}" if name in METHODS else name
        return cls(name, "drafters.custom:CustomDrafter", gamma=gamma, propose=method)

    @property
    def timed(self) -> bool:
        """Whether it needs this machine's costs, to pick its depth or the size of its tree."""
        return self.drafter is not None and (self.gamma == "auto" or self.branches)

    def resolve(self, has_draft: bool, fixes_text: bool, takes_no_tree: str | None) -> "Method":
        """Returns the method that would really run, or refuses one that cannot.

        `fixes_text` is false if the drafts can change which tokens are sampled. Timings then must
        not size them, or a seed would not repeat. `takes_no_tree` names a model that needs chains.
        """
        if self.drafter is None:
            return BASELINE
        method = self
        if self.gamma == "auto" and (self.propose is not None or not fixes_text):
            method = replace(self, gamma=UNTIMED_GAMMA)
        if method.name == "auto" and method.gamma != "auto":
            method = Method.of("chain" if has_draft else "lookup", method.gamma)
        if method.optional:
            return replace(method, branches=method.branches and not takes_no_tree)
        if method.model and not has_draft:
            raise SpecdecError(
                f"A {method.name} needs a draft model. Load one, or use method lookup."
            )
        if method.branches and not fixes_text:
            raise SpecdecError(
                "This verifier cannot check a tree exactly when sampling. Use verifier coupled, "
                "temperature 0 or method chain."
            )
        if method.branches and takes_no_tree:
            raise SpecdecError(
                f"{takes_no_tree} cannot take a tree: its layers are not known to allow one. "
                "Use method chain, lookup or auto."
            )
        return method


BASELINE = Method("baseline")
_METHODS = [
    Method("chain", "drafters.chain:build", model=True),
    Method("tree", "drafters.tree:build", model=True, branches=True),
    Method("lookup", "drafters.tree:build", lookup=True),
    Method("auto", "drafters.tree:build", model=True, lookup=True, branches=True, optional=True),
    BASELINE,
]
METHODS = {method.name: method for method in _METHODS}
AUTO = METHODS["auto"]

VERIFIERS = {
    "coupled": "core.verifiers:COUPLED",
    "rejection": "core.verifiers:REJECTION",
}


def find(name: str) -> Any:
    """Imports the code that an entry names."""
    return pkgutil.resolve_name(f"{__package__}.{name}")
