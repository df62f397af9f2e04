"""Mends libraries that go wrong because a stand-in is there, or because they cannot see it."""

import importlib
from collections.abc import Callable
from typing import Any


def zero_supports(is_listed: Callable[[Any], bool]) -> Callable[[Any], bool]:
    def is_supported(optimizer: Any) -> bool:
        from .._stand_ins.optimizers import FusedAdam

        return type(optimizer) is FusedAdam or is_listed(optimizer)

    return is_supported


def megatrons_final_norm(chosen: type) -> type:
    """Megatron tells a class from a function, and builds only the first."""

    class NormOfTheConfiguredKind:
        def __new__(cls, config: Any, *args: Any, **kwargs: Any) -> Any:
            if chosen.__name__ != "FusedLayerNorm" or config.normalization == "LayerNorm":
                return chosen(config, *args, **kwargs)
            torch_norm = importlib.import_module("megatron.core.transformer.torch_norm")
            return torch_norm.WrappedTorchNorm(config, *args, **kwargs)

    return NormOfTheConfiguredKind
