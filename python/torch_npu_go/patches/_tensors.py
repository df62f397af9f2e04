"""Tensor methods and legacy tensor types that name CUDA."""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any, TypeGuard

import torch

from . import _two_names
from ._engine import callers
from ._engine.slots import Slot

_CUDA_TYPES, _NPU_TYPES = "torch.cuda.", "torch.npu."


def is_cuda(data: Any) -> bool:
    return data.device.type in ("npu", "cuda")


def data_is_cuda(sequence: torch.nn.utils.rnn.PackedSequence) -> bool:
    return is_cuda(sequence.data)


def as_npu(device: Any) -> Any:
    """An index as that NPU, and anything else as it is."""
    is_index = isinstance(device, int) and not isinstance(device, bool)
    return torch.device("npu", device) if is_index else device


def _card(device: Any) -> torch.device:
    """The NPU that the argument of a `cuda` method names."""
    named = torch.device("npu" if device is None else as_npu(device))
    if named.type not in ("npu", "cuda"):
        raise RuntimeError("Invalid device, must be cuda device")
    return torch.device("npu", named.index) if named.type == "cuda" else named


def move_to_npu(
    self: torch.Tensor,
    device: Any = None,
    non_blocking: bool = False,
    *,
    memory_format: torch.memory_format = torch.preserve_format,
) -> torch.Tensor:
    return self.to(_card(device), non_blocking=non_blocking, memory_format=memory_format)


def cuda(_: object) -> Callable[..., torch.Tensor]:
    return lambda self, *args, **kwargs: move_to_npu(self, *args, **kwargs)


def sequence_cuda(original: Callable[..., Any]) -> Callable[..., Any]:
    def move(self: torch.nn.utils.rnn.PackedSequence, *args: Any, **kwargs: Any) -> Any:
        if is_cuda(self.data.new_empty(0).to(*args, **kwargs)):
            return self.to(*args, **kwargs)
        return original(self, *args, **kwargs)

    return move


def module_cuda(_: object) -> Callable[..., torch.nn.Module]:
    return lambda self, device=None: torch.nn.Module.to(self, _card(device))


def to(original: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    def move(self: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        if args:
            args = (as_npu(args[0]), *args[1:])
        elif "device" in kwargs:
            kwargs["device"] = as_npu(kwargs["device"])
        return original(self, *args, **kwargs)

    return move


@contextlib.contextmanager
def let_lazy_parameters_move(allowed: Slot) -> Iterator[None]:
    with allowed.holding([*allowed.get(), torch.Tensor.to]):
        yield


def type_(original: Callable[..., Any]) -> Callable[..., Any]:
    users = callers.users()

    def convert(self: torch.Tensor, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
        if dtype is None:
            name = original(self, dtype, *args, **kwargs)
            is_answered = names_npu_type(name) and users[callers.module_behind()]
            return _two_names.of(name) if is_answered else name
        legacy = npu_type(dtype)
        if legacy is None:
            return original(self, dtype, *args, **kwargs)
        device = self.device if self.device.type == "npu" else "npu"
        return self.to(device, legacy.dtype, *args, **kwargs)

    return convert


@contextlib.contextmanager
def default_to_npu_types(setter: Slot) -> Iterator[None]:
    original = setter.get()
    chose_npu = False
    constructor = contextlib.ExitStack()

    @functools.wraps(original)
    def set_default_tensor_type(t: Any) -> None:
        nonlocal chose_npu
        legacy = npu_type(t)
        if legacy is None:
            original(t)
        else:
            torch.set_default_dtype(legacy.dtype)
        if chose_npu or legacy is not None:
            torch.set_default_device(None if legacy is None else "npu")
        chose_npu = legacy is not None
        constructor.close()
        if chose_npu:
            importlib.import_module("torch._dynamo")  # it fails to load over another `__new__`
            constructor.enter_context(Slot(torch.Tensor, "__new__").holding(_new_on_npu))

    with setter.holding(set_default_tensor_type), constructor:
        yield


@staticmethod  # type: ignore[misc]
def _new_on_npu(cls: type, *args: Any, **kwargs: Any) -> Any:
    """`torch.Tensor(...)` follows the default type, but not the default device."""
    is_alias = args and isinstance(
        args[0], (torch.Tensor, torch.UntypedStorage, torch.TypedStorage)
    )
    if cls is not torch.Tensor or is_alias:
        return super(torch.Tensor, cls).__new__(cls, *args, **kwargs)  # type: ignore[misc]
    return torch.empty(0, device=kwargs.get("device", "npu")).new(*args, **kwargs)


def names_npu_type(name: object) -> TypeGuard[str]:
    return isinstance(name, str) and name.startswith(_NPU_TYPES)


def npu_type(kind: Any) -> Any:
    """The `torch.npu` tensor type that a legacy type or its name stands for, if any."""
    if isinstance(kind, type):
        kind = f"{kind.__module__}.{kind.__name__}".replace("torch_npu.npu.", _NPU_TYPES)
    if not (isinstance(kind, str) and kind.endswith("Tensor")):
        return None
    package, _, name = kind.rpartition(".")
    if f"{package}." not in (_CUDA_TYPES, _NPU_TYPES):
        return None
    return getattr(torch.npu, name, None)  # type: ignore[attr-defined]
