"""Lends a transformers model's own embedding and output layer to a head."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor


class ModuleTables:
    def __init__(
        self,
        module: Any,
        device: torch.device,
        diverting: Callable[[int], AbstractContextManager[Any]],
    ) -> None:
        """Within `diverting(rows)`, our CPU kernel takes the model's products, if it is to."""
        self._module, self._diverting = module, diverting
        self.device, self.dtype = device, module.dtype

    @property
    def width(self) -> int:
        return self._module.config.get_text_config().hidden_size

    @property
    def depth(self) -> int:
        return self._module.config.get_text_config().num_hidden_layers

    @torch.inference_mode()
    def embed(self, ids: Tensor) -> Tensor:
        table = self._module.get_input_embeddings().weight  # The layer itself may scale its rows.
        return torch.nn.functional.embedding(ids.to(table.device), table).to(
            self.device, self.dtype
        )

    @torch.inference_mode()
    def logits(self, hidden: Tensor) -> Tensor:
        with self._diverting(hidden.shape[:-1].numel()):
            logits = self._module.get_output_embeddings()(hidden.to(self.dtype))
        return logits.to(self.device, torch.float32)
