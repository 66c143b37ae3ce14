"""A checkpoint is the files of a model, an adapter or a tokenizer, in a folder or on the Hub."""

import contextlib
import functools
import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import transformers

from ..backends.memory import is_shortage
from ..errors import SpecdecError, first_line
from ..events import Report
from . import hub, model_files
from .model_files import CONFIG, why_foreign
from .naming import as_folder, parts


class Checkpoint:
    def __init__(self, name: str, report: Report, fetch: hub.Fetch) -> None:
        """`fetch` gets as much from the Hub as is needed at first."""
        self.name = name
        self.is_local = as_folder(name) is not None
        self._report = report
        self._fetch = fetch

    @functools.cached_property
    def folder(self) -> Path:
        return as_folder(self.name) or self._fetch(self.name, self._report)

    def has(self, file: str) -> bool:
        return (self.folder / file).exists()

    def config(self) -> Any:
        if not self.has(CONFIG):
            raise self._lack("config.json, so it is not a model")
        with self.reading("config"):
            config = transformers.AutoConfig.from_pretrained(self.folder, trust_remote_code=False)
        rounding = getattr(config, "quantization", None)
        if isinstance(rounding, dict) and {"bits", "group_size"} <= rounding.keys():
            raise SpecdecError(model_files.unread_format(self.name, "MLX"))
        return config

    def generation_config(self) -> Any:
        file = "generation_config.json" if self.has("generation_config.json") else CONFIG
        with self.reading("generation config"):
            return transformers.GenerationConfig.from_pretrained(
                self.folder, file, _from_model_config=file == CONFIG
            )

    def tokenizer(self) -> Any:
        folder = self.folder
        with self.reading("tokenizer"):
            return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)

    def fetch_weights(self, names: Sequence[str] | None = None) -> list[Path]:
        """Returns the files that transformers would read, under the first name that is there."""
        names = names or model_files.weight_names(self.folder)
        for name in names:
            if self.is_local or model_files.has_weights(self.folder, names):
                break
            with self.reading("weights"):
                wanted = [glob.escape(file) for file in model_files.files_of(self.folder, name)]
            self.folder = hub.download(self.name, [*hub.SMALL_FILES, *wanted], self._report)
        with self.reading("weights"):
            files = model_files.weight_files(self.folder, names)
        if not files:
            raise self._lack(f"weights: no {names[0]} was found")
        return files

    @contextlib.contextmanager
    def reading(self, part: str) -> Iterator[None]:
        """Turns whatever a damaged or foreign file raises into a refusal."""
        try:
            yield
        except Exception as error:
            if is_shortage(error):
                raise
            again = "save or copy it again"
            if not self.is_local:  # The cache would serve the same bytes for ever.
                again = f"run `hf cache rm model/{parts(self.name)[0]}` to download it again"
            raise SpecdecError(
                f"Could not read the {part} of {self.name}: {first_line(error).rstrip('.: ')}. "
                f"If a file is damaged or incomplete, {again}."
            ) from error

    def _lack(self, what: str) -> SpecdecError:
        with self.reading("files"):
            files = os.listdir(self.folder) if self.is_local else hub.file_names(self.name)
        return SpecdecError(why_foreign(self.name, files) or f"{self.name} has no {what}.")
