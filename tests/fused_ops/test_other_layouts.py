"""An operator that stands for an op of PyTorch's takes the same sparse and nested tensors."""

import contextlib

import pytest
import torch
import torch.nn.functional as F

import torch_npu
from support.fused import assert_near, exact, randn

pytestmark = pytest.mark.filterwarnings(
    "ignore:Sparse .* in beta state", "ignore:The PyTorch API of nested"
)

SPARSE = [torch.sparse_coo, torch.sparse_csr]
ELEMENTWISE = {
    "npu_silu": (torch_npu.npu_silu, F.silu),
    "npu_gelu": (torch_npu.npu_gelu, F.gelu),
    "npu_dtype_cast": (lambda x: torch_npu.npu_dtype_cast(x, torch.float32), torch.clone),
}


@pytest.mark.parametrize("layout", [torch.strided, torch.jagged])
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_nested_tensors(name, layout):
    fused, plain = ELEMENTWISE[name]
    rows = randn(5, 4, grad=True)
    (reference,) = exact([rows])
    nested = torch.nested.as_nested_tensor(list(rows.split([2, 3])), layout=layout)
    result, expected = torch.cat(fused(nested).unbind()), plain(reference)
    assert_near(result, expected)
    torch.autograd.backward([result.sum(), expected.sum()])
    assert_near(rows.grad, reference.grad)
    with torch.inference_mode():
        nested = torch.nested.nested_tensor(list(rows.split([2, 3])), layout=layout)
        assert_near(torch.cat(fused(nested).unbind()), expected)


@pytest.mark.parametrize("layout", SPARSE)
def test_a_cast_keeps_a_sparse_layout(layout):
    x = randn(3, 4).relu()
    half = torch_npu.npu_dtype_cast(x.to_sparse(layout=layout), torch.float16)
    assert half.layout == layout
    assert torch.equal(half.to_dense().cpu(), x.cpu().half())


@pytest.mark.parametrize("mode", [contextlib.nullcontext, lambda: torch.autocast("npu")])
@pytest.mark.parametrize("layout", SPARSE)
def test_a_layer_learns_from_sparse_features(layout, mode):
    x, weight = randn(3, 4).relu(), randn(2, 4, grad=True)
    dense, reference = exact([x, weight])
    with mode():
        result = torch_npu.npu_linear(x.to_sparse(layout=layout), weight)
    expected = dense @ reference.T
    assert result.dtype == torch.float32
    assert_near(result, expected)
    torch.autograd.backward([result.sum(), expected.sum()])
    assert_near(weight.grad, reference.grad)
