"""torch's multi-process and device-generic test cases, as `torch_npu.testing` sets them up."""

import importlib
import multiprocessing

import torch
import torch.distributed as dist

import torch_npu_go  # noqa: F401
from support.processes import run_ranks


def one_rank(rank, file_name):
    # These imports change torch's global flags, so they are for child processes.
    from torch_npu.testing._internal.common_dtensor import NPUDTensorTestBase
    from torch_npu.testing._internal.common_fsdp import FSDPNPUTest

    seen = [importlib.import_module("torch.testing._internal.common_utils").TEST_CUDA]

    class Case(FSDPNPUTest):
        world_size = 2

        def test_sum(self):
            x = torch.full((1,), self.rank + 1.0, device="npu")
            dist.all_reduce(x)
            seen.extend([dist.get_backend(), x.device.index, x.item()])

    ours, _parents = multiprocessing.Pipe()
    Case._run(rank, "test_sum", file_name, ours)
    return [*seen, NPUDTensorTestBase().device_type, NPUDTensorTestBase().world_size]


def test_each_rank_of_a_case_gets_its_device_and_hccl(tmp_path):
    env = {"TORCH_NPU_GO_DEVICES": "3"}
    results = run_ranks(one_rank, 2, str(tmp_path / "store"), backend=None, env=env)
    assert results == [[True, "hccl", rank, 3, "npu", 3] for rank in range(2)]
