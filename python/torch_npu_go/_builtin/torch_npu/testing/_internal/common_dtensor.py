"""The base class of DTensor tests."""

from torch.testing._internal.distributed._tensor.common_dtensor import DTensorTestBase

from ... import npu

_MOST_RANKS = 4


class NPUDTensorTestBase(DTensorTestBase):
    @property
    def device_type(self) -> str:
        return "npu"

    @property
    def backend(self) -> str:
        return "hccl"

    @property
    def world_size(self) -> int:
        """A rank for each device, up to four. With under two devices it asks for four, to skip."""
        count = npu.device_count()
        return count if 2 <= count < _MOST_RANKS else _MOST_RANKS
