"""Refuses a model whose architecture cannot be decoded speculatively."""

from typing import Any

from transformers import MODEL_FOR_MASKED_LM_MAPPING
from transformers.cache_utils import DynamicCache

from ..backends.reference import hybrids
from ..backends.reference.probe import NO_ROLLBACK, NOT_CAUSAL
from ..backends.reference.runner import cache_argument
from ..errors import SpecdecError
from .source import Source

# These are names, since not every version of transformers has the last, which holds nothing.
_PLAIN_LAYERS = {"DynamicLayer", "DynamicSlidingWindowLayer", "DummyLayer"}


def check_architecture(source: Source) -> None:
    model = source.skeleton if source.module is None else source.module
    name = f"{source.name} ({source.config.model_type})"
    if not model.can_generate() or _reads_ahead(source.config):
        raise SpecdecError(f"{name} {NOT_CAUSAL}")
    if hybrids.is_hybrid(source.config):
        if need := hybrids.what_it_needs(source.config):
            raise SpecdecError(f"{name} {need}")
        return
    is_recurrent = getattr(model, "_is_stateful", False)
    if is_recurrent or not cache_argument(model) or not _has_plain_cache(source.config):
        raise SpecdecError(f"{name} {NO_ROLLBACK}")


def _reads_ahead(config: Any) -> bool:
    text = config.get_text_config()
    is_encoder = type(text) in MODEL_FOR_MASKED_LM_MAPPING or text.model_type == "bert-generation"
    return (
        config.is_encoder_decoder
        or text.is_encoder_decoder
        or (is_encoder and not getattr(text, "is_decoder", False))
        or not getattr(text, "is_causal", True)
        or getattr(text, "use_bidirectional_attention", None) in (True, "all")
    )


def _has_plain_cache(config: Any) -> bool:
    try:
        layers = DynamicCache(config=config.get_text_config()).layers
    except (AttributeError, KeyError):  # It has no stack of layers, or some of an unknown kind.
        return False
    return {type(layer).__name__ for layer in layers} <= _PLAIN_LAYERS
