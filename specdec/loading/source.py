"""A source is a model as the user names it: a hub id, a folder or a loaded transformers model.

Its config and tokenizer are read first, so that it can be refused before its weights are fetched.
"""

import copy
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

from ..backends.plan import BITSANDBYTES, Quantization
from ..errors import SpecdecError, prefixed
from ..events import Report
from ..heads.recognise import is_head
from . import adapters, hub, mapped, model_files, origin
from .checkpoint import Checkpoint
from .naming import tidy


class IsHead(SpecdecError):
    """A head is no model of its own. Whoever wants a draft catches this, and takes the head."""

    files: Checkpoint


class Source:
    def __init__(self, given: Any, report: Report, glance: bool = False) -> None:
        """A `glance` fetches at most the config, and leaves what was downloaded as it is."""
        self._report = report
        self.module: Any = None
        self.adapter: Checkpoint | None = None
        if isinstance(module := adapters.unwrapped(given), transformers.PreTrainedModel):
            self.module, self.config = module, module.config
            # A wrapper may have its own generation config, and some models have none.
            found = (getattr(each, "generation_config", None) for each in (given, module))
            self._generation_config = next(filter(None, found), None)
            fetch = functools.partial(origin.tokenizer_folder, module)
            self._base = Checkpoint(module.name_or_path, report, fetch)
            self.name: str = module.name_or_path or type(module).__name__
        elif isinstance(given, str | os.PathLike) and (name := tidy(str(given))):
            self.name = name
            self._open(hub.config_folder if glance else hub.small_files)
        else:
            shown = repr(given).partition("(\n")[0][:60]  # A module goes on to list its layers.
            raise SpecdecError(
                f"A model is a hub id, a folder or a transformers model, not {shown}."
            )
        stated = self.config.dtype or self.config.get_text_config().dtype
        dtype = stated if self.module is None else self.module.dtype
        self.stored_dtype = str(dtype or "float32").removeprefix("torch.")
        self.quantization = _quantization(self.config)

    def _open(self, fetch: hub.Fetch) -> None:
        self._base = Checkpoint(self.name, self._report, fetch)
        if is_head(model_files.plain_config(self._base.folder)):
            refusal = IsHead(
                f"{self.name} is a trained head, which writes no text by itself. Give it as the "
                "draft of the model that it was trained for."
            )
            refusal.files = self._base
            raise refusal
        self.adapter = self._base if self._base.has(model_files.ADAPTER_CONFIG) else None
        if not (base := self.adapter and adapters.base_of(self.adapter)):
            self.config = self._base.config()
            return
        with prefixed(f"{self.name} is an adapter for {base:.200}."):
            self._base = Checkpoint(tidy(base), self._report, fetch)
            if self._base.has(model_files.ADAPTER_CONFIG):
                raise SpecdecError("That has an adapter too. Merge that one into its model first.")
            self.config = self._base.config()

    @functools.cached_property
    def skeleton(self) -> Any:
        if type(self.config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            raise SpecdecError(f"{self.name} ({self.config.model_type}) is not a causal LM.")
        with self._base.reading("config"), torch.device("meta"):
            return transformers.AutoModelForCausalLM.from_config(copy.deepcopy(self.config))

    @functools.cached_property
    def parameters(self) -> int:
        return self.skeleton.num_parameters()

    @property
    def architecture(self) -> str:
        return self.config.model_type

    @property
    def files(self) -> Checkpoint:
        """Returns the model's own files, and not its adapter's."""
        return self._base

    @property
    def vocab_size(self) -> int:
        return self.config.get_text_config().vocab_size

    def tokenizer(self) -> Any:
        """Returns the adapter's tokenizer, or else the model's, or None if neither has one."""
        for files in (self.adapter, self._base):
            try:
                found = files and files.name and model_files.has_tokenizer(files.folder)
            except SpecdecError:  # A loaded model may have outlived the folder that it came from.
                return None
            if files and found:
                return files.tokenizer()
        return None

    @functools.cached_property
    def _generation_config(self) -> Any:
        return self._base.generation_config()

    def eos_token_ids(self, tokenizer: Any = None) -> tuple[int, ...]:
        stated = self._generation_config.eos_token_id
        with self._base.reading("EOS ids"):
            ids = [] if stated is None else torch.as_tensor(stated).flatten().tolist()
        # Some Qwen3.5 checkpoints name the token that ends a turn only in their tokenizer.
        if self.config.model_type.startswith("qwen3_5") and tokenizer and tokenizer.chat_template:
            ids += {tokenizer.eos_token_id} - {None, *ids}
        return tuple(ids)

    def stop_strings(self) -> tuple[str, ...]:
        stops = self._generation_config.stop_strings
        with self._base.reading("stop strings"):
            return tuple(map(str, filter(None, [stops] if isinstance(stops, str) else stops or ())))

    def has_weights(self) -> bool:
        """Says whether all the weights are on this machine."""
        if self.adapter and not model_files.is_usable(self.adapter.folder):
            return False
        return model_files.has_weights(self._base.folder)

    def load_module(self, **options: Any) -> Any:
        if self.adapter:
            self.adapter.fetch_weights(model_files.ADAPTER_WEIGHTS)
        self._base.fetch_weights()
        self._report(f"Loading {self.name}", None)
        path, where = adapters.passed_over(self._base.folder)
        with self._base.reading("weights"):
            module, found = transformers.AutoModelForCausalLM.from_pretrained(
                path,
                trust_remote_code=False,
                use_kernels=False,  # On a GPU it would download code from the Hub and run it.
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # This lets us name such a weight below.
                **where,
                **options,
            )
        # transformers fills weights that are missing or misshapen with random numbers.
        if unfit := [*found["missing_keys"], *(name for name, *_ in found["mismatched_keys"])]:
            raise SpecdecError(
                f"The weights of {self._base.name} do not fit its config: {min(unfit)} is missing "
                "or has the wrong shape. Download or save the model again."
            )
        if self.adapter:
            adapters.apply(self.adapter, module)
        return module

    def weight_files(self) -> list[Path]:
        return self._base.fetch_weights()

    def tensors(self) -> dict[str, Callable[[], torch.Tensor]]:
        if self.module is None and (stored := self._stored()):
            return {name: tensor.read for name, tensor in stored.items()}
        module = self.load_module(dtype="auto") if self.module is None else self.module
        return {name: tensor.cpu for name, tensor in module.state_dict().items()}

    def _stored(self) -> dict[str, mapped.Stored]:
        """Returns nothing for weights that are not in safetensors files."""
        files = [file for file in self.weight_files() if file.suffix == ".safetensors"]
        with self._base.reading("weights"):
            return dict(item for file in files for item in mapped.contents(file).items())


def _quantization(config: Any) -> Quantization | None:
    if not (stored := getattr(config, "quantization_config", None)):
        return None
    stored = stored if isinstance(stored, dict) else stored.to_dict()
    for setting, quantization in BITSANDBYTES.items():
        if stored.get(f"load_in_{setting}"):
            return quantization
    method = stored.get("quant_method", "quantised")
    return Quantization(str(getattr(method, "value", method)), stored.get("bits"))


def open_tokenizer(name: str, report: Report) -> Any:
    return Checkpoint(tidy(name), report, hub.tokenizer_folder).tokenizer()
