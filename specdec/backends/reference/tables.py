"""Lends a transformers model's own embedding and output layer to a head."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor


class ModuleTables:
    def __init__(
        self, module: Any, device: torch.device, diverted: Callable[[], AbstractContextManager[Any]]
    ) -> None:
        """Within `diverted`, our CPU kernel takes the model's products, if its plan says so."""
        self._module, self._diverted = module, diverted
        self.device, self.dtype = device, module.dtype

    @property
    def width(self) -> int:
        return self._module.config.get_text_config().hidden_size

    @property
    def depth(self) -> int:
        return self._module.config.get_text_config().num_hidden_layers

    @torch.inference_mode()
    def embed(self, ids: Tensor) -> Tensor:
        return self._module.get_input_embeddings()(ids).to(self.device, self.dtype)

    @torch.inference_mode()
    def logits(self, hidden: Tensor) -> Tensor:
        with self._diverted():
            logits = self._module.get_output_embeddings()(hidden.to(self.dtype))
        return logits.to(self.device, torch.float32)
