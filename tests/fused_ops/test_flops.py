"""An operator costs what torch counts for the plain products that it stands for."""

import pytest
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode, sdpa_backward_flop_count, sdpa_flop_count

import torch_npu
from support.fused import exact, randn


def flops(function):
    with FlopCounterMode(display=False) as counter:
        function()
    return counter.get_total_flops()


def attention_flops(queries, keys, backward=False):
    """Of sequences with four heads, whose keys have size 8 and values size 6."""
    total = 0
    for q, k in zip(queries, keys, strict=True):
        shapes = (1, 4, q, 8), (1, 4, k, 8), (1, 4, k, 6)
        total += sdpa_flop_count(*shapes)
        total += sdpa_backward_flop_count((1, 4, q, 6), *shapes) if backward else 0
    return total


@pytest.mark.parametrize("name", ["npu_fusion_attention", "npu_fusion_attention_v3"])
def test_attention_for_training(name):
    qkv = randn(2, 3, 32, grad=True), randn(2, 5, 16), randn(2, 5, 12)
    counter = torch_npu.utils.FlopsCounter()
    counter.start()
    getattr(torch_npu, name)(*qkv, 4, "BSH")[0].sum().backward()
    counts = counter.get_flops()
    counter.stop()
    assert counts == [attention_flops([3, 3], [5, 5], backward=True)] * 2


def test_packed_sequences_count_one_by_one():
    qkv = randn(6, 4, 8), randn(8, 4, 8), randn(8, 4, 6), 4, "TND"
    listed = {"actual_seq_qlen": [1, 6], "actual_seq_kvlen": [2, 8]}
    found = flops(lambda: torch_npu.npu_fusion_attention(*qkv, **listed))
    assert found == attention_flops([1, 5], [2, 6])
    held = {name: torch.tensor(totals) for name, totals in listed.items()}
    found = flops(lambda: torch_npu.npu_fusion_attention_v3(*qkv, **held))
    assert found == attention_flops([3, 3], [4, 4])


def test_attention_for_inference_leaves_out_padding():
    qkv = randn(2, 4, 3, 8), randn(2, 4, 5, 8), randn(2, 4, 5, 6)
    options = {"num_heads": 4, "input_layout": "BNSD", "actual_seq_lengths": [1, 3]}
    found = flops(lambda: torch_npu.npu_prompt_flash_attention(*qkv, **options))
    assert found == attention_flops([1, 3], [5, 5])
    options |= {"block_table": torch.tensor([[0, 1], [1, 0]]).npu(), "block_size": 5}
    options |= {"actual_seq_lengths_kv": [7, 2]}
    found = flops(lambda: torch_npu.npu_fused_infer_attention_score(*qkv, **options))
    assert found == attention_flops([1, 3], [7, 2])


@pytest.mark.parametrize("frozen", [False, True])
def test_linear(frozen):
    operands = randn(2, 3, grad=True), randn(5, 3, grad=not frozen)
    found = flops(lambda: torch_npu.npu_linear(*operands).sum().backward())
    assert found == flops(lambda: functional.linear(*exact(operands)).sum().backward()) > 0


def test_grouped_matmul():
    x, weights = randn(5, 4), [randn(4, 3), randn(4, 7)]
    found = flops(lambda: torch_npu.npu_grouped_matmul([x], weights, group_list=[2, 5]))
    assert found == flops(lambda: (x[:2] @ weights[0], x[2:] @ weights[1]))
    options = {"group_list": torch.tensor([2, 5]).npu(), "group_type": 0, "split_item": 2}
    found = flops(lambda: torch_npu.npu_grouped_matmul([x], [randn(2, 4, 3)], **options))
    assert found == flops(lambda: x @ weights[0])
