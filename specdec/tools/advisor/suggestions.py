"""Suggests drafts from the pairs file for a target that has none. Only configs are fetched."""

import contextlib

from ...errors import SpecdecError
from ...events import Report
from ...heads.recognise import is_named_as_head
from ...loading.head_source import HeadSource, open_draft
from ...loading.naming import MTP, parts
from ...loading.pairs import Catalogue
from ...loading.source import Source

_MOST_TRIED = 3
_MOST_DOWNLOADED = 1e9  # Models that nobody asked for may cost this many bytes in all.
_PADDING = 0.01  # A family's models may pad one vocabulary to different sizes.
_TO_TRY = "Name it as a draft to try it."


def suggest(target: str, catalogue: Catalogue, report: Report) -> dict[str, str | None]:
    """Returns the target's own drafts, and then smaller ones that seem to share its tokenizer.

    Each name maps to None, or to the reason why that draft should only be named and not tried.
    """
    pairs, (repo, _) = catalogue.pairs.values(), parts(target)
    own = [pair.draft for pair in pairs if pair.draft and parts(pair.target)[0] == repo]
    # Another target's head is never suggested, so its config is not fetched if its name tells.
    listed = (pair.draft for pair in pairs if pair.draft)
    others = [name for name in listed if name != target and not is_named_as_head(name)]
    large, downloads = Source(target, report, glance=True), 0
    found: dict[str, str | None] = {}
    for name in dict.fromkeys([*own, *others]):
        report("Looking for drafts in the pairs file", None)
        try:
            small = open_draft(name, lambda: large, report, glance=True)
        except SpecdecError as error:  # It is gated, out of reach or a head for another target.
            if name in own:
                found[name] = str(error)
            continue
        with contextlib.suppress(SpecdecError):  # It may not be a causal language model.
            # Sizes alone cannot tell that a head was trained for this target, unless it is in it.
            if name in (*own, MTP) or _is_smaller_kin(small, large):
                if downloads + (size := _download_bytes(small)) > _MOST_DOWNLOADED:
                    found[name] = f"It is a download of about {size / 1e9:.1f} GB. {_TO_TRY}"
                elif list(found.values()).count(None) >= _MOST_TRIED:
                    found[name] = f"Only {_MOST_TRIED} suggestions are tried. {_TO_TRY}"
                else:
                    found[name], downloads = None, downloads + size
    return found


def _is_smaller_kin(small: Source | HeadSource, large: Source) -> bool:
    if isinstance(small, HeadSource):
        return False
    ours, theirs = (source.config.get_text_config() for source in (small, large))
    slack = _PADDING * theirs.vocab_size if ours.model_type == theirs.model_type else 0
    return abs(ours.vocab_size - theirs.vocab_size) <= slack and small.parameters < large.parameters


def _download_bytes(source: Source | HeadSource) -> int:
    width = 4 if source.stored_dtype == "float32" else 2
    return 0 if source.has_weights() else width * source.parameters
