"""Registers the built-in `npu` device and `hccl` backend with torch."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType

import torch

from . import aten
from .bridge import findings, record, shim


def install() -> None:
    if shim.ON_TORCH_2_0:
        from . import torch20

        torch20.backport()
    taken_by = torch._C._get_privateuse1_backend_name()
    if taken_by != "privateuseone":
        raise ImportError(
            f"torch has room for one outside device, and {taken_by!r} has taken it. Import "
            "torch_npu_go first, with TORCH_DEVICE_BACKEND_AUTOLOAD=0 to keep the other out."
        )
    shim.load()
    findings.install()
    record.install()
    aten.register()
    torch.utils.rename_privateuse1_backend("npu")
    torch_npu = _import_torch_npu()
    torch._register_device_module("npu", torch_npu.npu)
    for name, module in list(sys.modules.items()):
        if name.startswith("torch_npu.npu."):
            sys.modules[name.replace("torch_npu", "torch", 1)] = module
    torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
    if torch.distributed.is_available():
        importlib.import_module("torch_npu.distributed._backend").register()
    importlib.import_module("torch_npu._install").install()


def _import_torch_npu() -> ModuleType:
    """Import our `torch_npu`, which is kept off sys.path so that only activation exposes it."""
    source = Path(__file__).parent / "torch_npu/__init__.py"
    spec = importlib.util.spec_from_file_location("torch_npu", source)
    assert spec is not None and spec.loader is not None
    module = sys.modules["torch_npu"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
