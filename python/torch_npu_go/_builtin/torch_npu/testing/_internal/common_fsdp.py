"""The base class of FSDP tests."""

from typing import Any

import torch.distributed as dist
from torch.testing._internal import common_fsdp
from torch.testing._internal.distributed.fake_pg import FakeStore

from ... import npu
from ..common_distributed import _reset_dynamo

# Older versions of torch choose these from a closed list of devices.
vars(common_fsdp).update(
    DEVICE_TYPE="npu", DISTRIBUTED_BACKEND="hccl", DEVICE_COUNT=npu.device_count()
)


class FSDPNPUTest(common_fsdp.FSDPTest):
    @classmethod
    def _run(  # type: ignore[override]
        cls, rank: int, test_name: str, file_name: str, pipe: Any, **kwargs: Any
    ) -> None:
        """One rank of a test, between two barriers so that no rank leaves while others join."""
        test: Any = cls(test_name)
        test.rank, test.file_name = rank, file_name
        npu.set_device(rank % npu.device_count())
        place: dict[str, Any] = {"rank": rank, "world_size": int(test.world_size)}
        if kwargs.get("fake_pg"):
            dist.init_process_group("fake", store=FakeStore(), **place)
        else:
            dist.init_process_group("hccl", test.init_method, **place)
        dist.barrier()
        _reset_dynamo()
        test.run_test(test_name, pipe)
        dist.barrier()
        dist.destroy_process_group()
