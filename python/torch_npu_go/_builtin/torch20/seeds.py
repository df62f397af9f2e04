"""`torch.manual_seed`'s way to the NPU's generators."""

import torch_npu

from ..bridge import shim
from .wrapping import Function, around


@around
def manual_seed(original: Function, seed: int) -> object:
    generator = original(seed)
    _seed_npus(seed)
    return generator


@around
def seed(original: Function) -> object:
    chosen = original()
    _seed_npus(chosen)
    return chosen


def _seed_npus(seed: int) -> None:
    if not shim.is_in_bad_fork():
        torch_npu.npu.manual_seed_all(seed)
