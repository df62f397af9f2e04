"""The vendor's calls that mean nothing without a card. Each raises, and says why."""

from typing import Any, NoReturn

from ._unsupported import refuse


def npurt() -> NoReturn:
    refuse("torch.npu.npurt")


def stress_detect(detect_type: str = "aic") -> NoReturn:
    refuse("torch.npu.stress_detect")


def stop_device(device_id: int) -> NoReturn:
    refuse("torch.npu.stop_device")


def restart_device(
    device_id: int, rebuild_all_resources: bool = False, disable_tensor_unsafe_check: bool = False
) -> NoReturn:
    refuse("torch.npu.restart_device")


def check_uce_in_memory(device_id: int) -> NoReturn:
    refuse("torch.npu.check_uce_in_memory")


def init_dump() -> NoReturn:
    refuse("torch.npu.init_dump")


def set_dump(cfg_file: str) -> NoReturn:
    refuse("torch.npu.set_dump")


def finalize_dump() -> NoReturn:
    refuse("torch.npu.finalize_dump")


def obfuscation_initialize(
    hidden_size: int,
    tp_rank: int,
    cmd: int,
    *,
    data_type: Any = None,
    model_obf_seed_id: int = 0,
    data_obf_seed_id: int = 0,
    thread_num: int = 4,
    obf_coefficient: float = 1.0,
) -> NoReturn:
    refuse("torch.npu.obfuscation_initialize")


def obfuscation_calculate(fd: Any, x: Any, param: Any, *, obf_coefficient: float = 1.0) -> NoReturn:
    refuse("torch.npu.obfuscation_calculate")


def obfuscation_finalize(fd_to_close: Any) -> NoReturn:
    refuse("torch.npu.obfuscation_finalize")
