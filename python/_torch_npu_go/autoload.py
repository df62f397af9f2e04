"""The `torch.backends` entry point, which every `import torch` runs."""

import os


def activate_if_asked() -> None:
    """Activate torch_npu_go when TORCH_NPU_GO says so, and otherwise load nothing."""
    if not os.environ.get("TORCH_NPU_GO"):
        return
    from . import core

    if core.call("autoload_requested"):
        import torch_npu_go  # noqa: F401
