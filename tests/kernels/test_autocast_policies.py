import pytest
import torch
from torch.nn import functional

import torch_npu_go  # noqa: F401


@pytest.mark.parametrize("low", [torch.float16, torch.bfloat16])
def test_each_policy_gives_its_type(low):
    single = torch.ones(4, 4, device="npu")
    half = single.to(low)
    with torch.autocast("npu", dtype=low):
        assert functional.linear(single, single).dtype == low
        assert torch.einsum("ij,jk", single, half).dtype == low
        assert functional.layer_norm(half, [4]).dtype == torch.float32
        assert half.softmax(0).dtype == half.sum().dtype == torch.float32
        assert half.softmax(0, dtype=low).dtype == low
        assert half.long().sum().dtype == torch.int64
        assert torch.dot(half[0], single[0]).dtype == torch.float32
        assert torch.dot(half[0], half[0]).dtype == low
        assert half.relu().dtype == low
        assert (single.cpu() @ single.cpu()).dtype == torch.float32
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            functional.binary_cross_entropy(single, single)


def test_the_cpus_autocast_does_not_reach_npu_kernels():
    x = torch.randn(2, 3, 8, 8)
    expected = functional.conv2d(x, x)
    with torch.autocast("cpu"):
        torch.testing.assert_close(functional.conv2d(x.npu(), x.npu()).cpu(), expected)
