"""The ways to decode a lane, and which of them a request allows."""

from typing import Literal, NamedTuple

from .errors import SpecdecError
from .registry import METHODS, Recipe

UNTIMED_GAMMA = 4  # auto, where the draft changes the text and so timings must not decide


class Method(NamedTuple):
    name: str
    gamma: int | Literal["auto"] = "auto"

    @property
    def recipe(self) -> Recipe:
        return METHODS[self.name]

    @property
    def timed(self) -> bool:
        """Whether it needs this machine's costs. A tree takes its node budget from them."""
        return self.name != "baseline" and (self.gamma == "auto" or self.recipe.branches)

    def resolve(self, has_draft: bool, fixes_text: bool, takes_no_tree: str | None) -> "Method":
        """What would really run. `takes_no_tree` names a model that does not."""
        name, gamma = self
        if name == "baseline":
            return BASELINE
        if gamma == "auto" and not fixes_text:
            gamma = UNTIMED_GAMMA
        if name == "auto" and gamma != "auto":
            name = "chain" if has_draft else "lookup"
        recipe = METHODS[name]
        if recipe.optional:
            return Method(name, gamma)
        if recipe.model and not has_draft:
            raise SpecdecError(f"A {name} needs a draft model. Load one, or use method lookup.")
        if recipe.branches and not fixes_text:
            raise SpecdecError(
                "This verifier cannot check a tree exactly when sampling. Use verifier coupled, "
                "temperature 0 or method chain."
            )
        if recipe.branches and takes_no_tree:
            raise SpecdecError(
                f"{takes_no_tree} cannot take a tree: its attention is not known to allow one. "
                "Use method chain, lookup or auto."
            )
        return Method(name, gamma)


BASELINE = Method("baseline")
