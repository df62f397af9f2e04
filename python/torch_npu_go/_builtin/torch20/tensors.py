"""The methods of npu tensors, modules and storages."""

from typing import Any

import torch

from ..bridge import shim
from .wrapping import Function, around


# torch's bindings refuse an npu storage, so these go by way of a tensor on it.
@around
def resize(original: Function, self: Any, size: int) -> Any:
    if not _is_npu(self):
        return original(self, size)
    shim.call("resize_storage", self._cdata, size.__index__())
    return self


@around
def clone(original: Function, self: Any) -> Any:
    return _bytes_of(self).clone().untyped_storage() if _is_npu(self) else original(self)


@around
def copy(original: Function, self: Any, source: Any, non_blocking: bool = False) -> Any:
    if not (_is_npu(self) or _is_npu(source)):
        return original(self, source, non_blocking)
    if self.nbytes() != source.nbytes():
        raise RuntimeError(f"Cannot copy {source.nbytes()} bytes into {self.nbytes()}")
    _bytes_of(self).copy_(_bytes_of(source), bool(non_blocking))
    return self


@around
def set_(original: Function, self: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    storage = getattr(args[0], "_untyped_storage", args[0]) if args else None
    if isinstance(storage, torch.UntypedStorage) and _is_npu(storage):
        whole_elements = storage.nbytes() - storage.nbytes() % self.element_size()
        args = (_bytes_of(storage)[:whole_elements].view(self.dtype), *args[1:])
    return original(self, *args, **kwargs)


def _is_npu(data: Any) -> bool:
    return bool(data.device.type == "npu")


is_npu = property(_is_npu)


def _npu(device: Any) -> torch.device:
    if isinstance(device, int):
        return torch.device("npu", device)
    chosen = torch.device("npu" if device is None else device)
    if chosen.type != "npu":
        raise RuntimeError(f"Invalid device {chosen}, must be npu device")
    return chosen


def tensor_to_npu(
    self: torch.Tensor, device: Any = None, non_blocking: bool = False, **kwargs: Any
) -> torch.Tensor:
    return self.to(_npu(device), non_blocking=non_blocking, **kwargs)


def _bytes_of(storage: Any) -> torch.Tensor:
    whole: torch.Tensor = torch.ops._torch_npu_go.bytes_of_storage(storage._cdata)
    return whole


def storage_to_npu(self: Any, device: Any = None, non_blocking: bool = False) -> Any:
    return tensor_to_npu(_bytes_of(self), device, non_blocking).untyped_storage()


def typed_storage_to_npu(self: Any, *args: Any, **kwargs: Any) -> Any:
    return self._new_wrapped_storage(storage_to_npu(self._untyped_storage, *args, **kwargs))


def module_to_npu(self: torch.nn.Module, device: Any = None) -> Any:
    return self._apply(lambda tensor: tensor.npu(device))


def tag(storage: Any) -> str | None:
    return str(storage.device) if _is_npu(storage) else None


def restore(storage: Any, tag: str) -> Any:
    return storage_to_npu(storage, tag) if tag.partition(":")[0] == "npu" else None
