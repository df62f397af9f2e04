"""Each device's default generator. Seeds given before start-up wait for it."""

from collections.abc import Iterable

import torch

from . import _runtime
from ._devices import checked_index, device_count
from ._runtime import _lazy_call, _lazy_init

__all__ = [
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "manual_seed",
    "manual_seed_all",
    "seed",
    "seed_all",
    "set_rng_state",
    "set_rng_state_all",
]

_Device = int | str | torch.device | None


def _get_generator(device: _Device = None) -> torch.Generator:
    _lazy_init()
    return _runtime.default_generators[checked_index(device)]


def get_rng_state(device: _Device = "npu") -> torch.Tensor:
    """A device's seed and offset, as 16 bytes."""
    return _get_generator(device).get_state()


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state(new_state: torch.Tensor, device: _Device = "npu") -> None:
    # The call may be queued, and the caller may reuse the tensor meanwhile.
    with torch._C._DisableFuncTorch():
        state = new_state.clone(memory_format=torch.contiguous_format)
    _lazy_call(lambda: _get_generator(device).set_state(state))


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)


def manual_seed(seed: int) -> None:
    """Seed the current device."""
    value = int(seed)
    _lazy_call(lambda: _get_generator().manual_seed(value), seed=True)


def manual_seed_all(seed: int) -> None:
    """Seed every device."""
    value = int(seed)
    _lazy_call(lambda: _seed_each(value), seed_all=True)


def seed() -> None:
    """Seed the current device at random."""
    _lazy_call(lambda: _get_generator().seed(), seed=True)


def seed_all() -> None:
    """Give every device one random seed."""
    _lazy_call(lambda: _seed_each(_get_generator(0).seed()), seed_all=True)


def _seed_each(value: int) -> None:
    for generator in _runtime.default_generators:
        generator.manual_seed(value)


def initial_seed() -> int:
    """The current device's seed."""
    return _get_generator().initial_seed()


def _get_rng_state_offset(device: _Device = "npu") -> int:
    return _get_generator(device).get_offset()


def _set_rng_state_offset(offset: int, device: _Device = "npu") -> None:
    _lazy_call(lambda: _get_generator(device).set_offset(offset))
