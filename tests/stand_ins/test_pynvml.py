import pytest
import torch

from support.fresh import fresh


@fresh(TORCH_NPU_GO_DEVICES="8", ASCEND_RT_VISIBLE_DEVICES="4,6", TORCH_NPU_GO_MEMORY="1GiB")
def test_counts_names_and_memory():
    import pynvml

    with pytest.raises(pynvml.NVMLError_Uninitialized):
        pynvml.nvmlDeviceGetCount()
    pynvml.nvmlInit()
    assert pynvml.nvmlDeviceGetCount() == 2
    first, second = map(pynvml.nvmlDeviceGetHandleByIndex, range(2))
    assert pynvml.nvmlDeviceGetHandleByIndex(6) == second
    with pytest.raises(pynvml.NVMLError_InvalidArgument, match="no card 2 among the 2"):
        pynvml.nvmlDeviceGetHandleByIndex(2)
    assert pynvml.nvmlDeviceGetName(first).startswith("Ascend910B")

    held = torch.empty(100 << 20, dtype=torch.uint8, device="cuda:1")
    idle, busy = map(pynvml.nvmlDeviceGetMemoryInfo, (first, second))
    assert busy.total == busy.free + busy.used == 1 << 30
    assert held.nbytes <= busy.used - idle.used < 1.1 * held.nbytes

    with pytest.raises(pynvml.NVMLError, match="nvmlDeviceGetTemperature") as raised:
        pynvml.nvmlDeviceGetTemperature(first, pynvml.NVML_TEMPERATURE_GPU)
    assert raised.value.value == pynvml.NVML_ERROR_NOT_SUPPORTED
    pynvml.nvmlShutdown()
    with pytest.raises(pynvml.NVMLError_Uninitialized):
        pynvml.nvmlDeviceGetName(first)
