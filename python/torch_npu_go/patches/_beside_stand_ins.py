"""Mends libraries that, once they find a stand-in, leave a path on which they worked."""

import importlib
from typing import Any


def megatrons_final_norm(chosen: type) -> type:
    """Megatron tells a class from a function, and builds only the first."""

    class NormOfTheConfiguredKind:
        def __new__(cls, config: Any, *args: Any, **kwargs: Any) -> Any:
            if chosen.__name__ != "FusedLayerNorm" or config.normalization == "LayerNorm":
                return chosen(config, *args, **kwargs)
            torch_norm = importlib.import_module("megatron.core.transformer.torch_norm")
            return torch_norm.WrappedTorchNorm(config, *args, **kwargs)

    return NormOfTheConfiguredKind
