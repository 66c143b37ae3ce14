"""Checks what the user names for llama.cpp, and lists the settings that are worth a trial."""

import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ....errors import SpecdecError
from ....files.reading import refusing

Flags = tuple[str, ...]


def _draft(depth: int, p_min: float = 0) -> str:
    return f"--spec-draft-n-max {depth} --spec-draft-p-min {p_min}"


def _match(length: int, copied: int) -> str:
    return f"--spec-ngram-simple-size-n {length} --spec-ngram-simple-size-m {copied}"


# The flags that win for plain decoding are kept for the other ways. With 3 or 7 drafts, a pass
# has 4 or 8 rows, which fills the tiles of llama.cpp's kernels.
_CANDIDATES = {
    "plain": ["--flash-attn on", "--flash-attn off", "--load-mode none"],
    "drafted": [
        f"--spec-type draft-simple {_draft(3)}",  # This is llama.cpp's default.
        f"--spec-type draft-simple {_draft(7, 0.5)}",
        f"--spec-type ngram-simple,draft-simple {_match(3, 7)} {_draft(7, 0.5)}",
    ],
    "n-gram": [
        f"--spec-type ngram-simple {_match(2, 3)}",
        f"--spec-type ngram-simple {_match(3, 3)}",
        "--spec-type ngram-map-k --spec-ngram-map-k-size-n 3 --spec-ngram-map-k-size-m 7",
    ],
}
_PRECISION = re.compile(r"(?<![a-z\d])([IT]?Q\d\w*|B?F16|F32)$", re.IGNORECASE)


@dataclass(frozen=True)
class LlamaOptions:
    program: str
    targets: dict[str, Path]  # by label
    draft: Path | None
    candidates: dict[str, list[Flags]]  # by way of decoding, with plain first

    @classmethod
    def parse(
        cls,
        program: str | None,
        targets: Sequence[Path],
        draft: Path | None,
        plain: Sequence[str] = (),
        drafted: Sequence[str] = (),
        ngram: Sequence[str] = (),
    ) -> "LlamaOptions | None":
        """Returns None if nothing was named. The last three replace a way's candidates."""
        if not (program or targets or draft or plain or drafted or ngram):
            return None
        if not targets:
            raise SpecdecError("llama.cpp needs the target as a GGUF file. Give one with --gguf.")
        if not (found := shutil.which(program := program or "llama-server")):
            raise SpecdecError(
                f"There is no program {program} to run. Name llama.cpp's with --llama-server."
            )
        for file in (*targets, *filter(None, [draft])):
            _require_gguf(file)
        if "none" in plain:
            raise SpecdecError("--llama-plain cannot be none, since plain decoding always runs.")
        if not draft and set(drafted) - {"none"}:
            raise SpecdecError("--llama-drafted needs a draft. Give one with --draft-gguf.")
        named = {"plain": plain, "drafted": drafted if draft else ["none"], "n-gram": ngram}
        candidates = {
            way: [_split(text) for text in texts or _CANDIDATES[way]]
            for way, texts in named.items()
            if set(texts) != {"none"}
        }
        return cls(found, _labelled(list(dict.fromkeys(targets))), draft, candidates)


def _require_gguf(file: Path) -> None:
    with refusing("read", file), file.open("rb") as opened:
        if opened.read(4) != b"GGUF":
            raise SpecdecError(f"{file} is not a GGUF file.")


def _split(text: str) -> Flags:
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise SpecdecError(f"Could not read llama.cpp's flags {text!r}: {error}.") from None


def _labelled(files: list[Path]) -> dict[str, Path]:
    """A file goes by the precision that ends its name, unless that would confuse two files."""
    endings = (_PRECISION.search(file.stem) for file in files)
    short = {end[0] if end else file.stem: file for end, file in zip(endings, files, strict=True)}
    return short if len(short) == len(files) else {str(file): file for file in files}
