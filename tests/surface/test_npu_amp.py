import math

import pytest
import torch

import torch_npu_go  # noqa: F401


def test_autocast_and_its_queries():
    x = torch.ones(2, 2, device="npu")
    with torch.npu.amp.autocast():
        assert (x @ x).dtype == torch.npu.get_autocast_dtype() == torch.float16
        assert torch.npu.is_autocast_enabled()
        with torch.npu.amp.autocast(dtype=torch.bfloat16):
            assert (x @ x).dtype == torch.bfloat16
    assert (x @ x).dtype == torch.float32


def test_custom_fwd_casts_its_inputs():
    with pytest.warns(FutureWarning):

        class Square(torch.autograd.Function):
            @staticmethod
            @torch.npu.amp.custom_fwd(cast_inputs=torch.float32)
            def forward(ctx, x):
                return x @ x

    with torch.autocast("npu"):
        assert Square.apply(torch.ones(2, 2, device="npu").half()).dtype == torch.float32


def scaled_steps(scaler, slopes, **options):
    weight = torch.zeros(1, device="npu", requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=1, **options)
    history = []
    for slope in slopes:
        optimizer.zero_grad()
        scaler.scale((weight * slope).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        history.append((weight.item(), scaler.get_scale()))
    return history


@pytest.mark.parametrize("options", [{}, {"foreach": True}, {"fused": True}])
def test_scaler_skips_an_overflow_then_grows(options):
    scaler = torch.npu.amp.GradScaler(init_scale=8.0, growth_interval=2)
    history = scaled_steps(scaler, [1, math.inf, 1, 1], **options)
    assert history == [(-1, 8), (-1, 4), (-2, 4), (-3, 8)]


def test_static_scaler_keeps_its_scale_through_a_checkpoint():
    scaler = torch.npu.amp.GradScaler()
    scaler.load_state_dict(torch.npu.amp.GradScaler(8.0, 2.0, 0.5, 1, False).state_dict())
    assert scaled_steps(scaler, [1, math.inf]) == [(-1, 8), (-math.inf, 8)]


def test_fsdp_scaler_and_checkpointing_default_to_the_npu():
    from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler
    from torch.utils.checkpoint import DefaultDeviceType, checkpoint

    assert ShardedGradScaler().is_enabled() and ShardedGradScaler()._device == "npu"
    assert DefaultDeviceType.get_device_type() == "npu"
    x = torch.ones(64, device="npu", requires_grad=True)
    dropped = checkpoint(lambda x: torch.dropout(x, 0.5, True) * x, x, use_reentrant=False)
    dropped.sum().backward()
    assert torch.equal(x.grad, 2 * dropped)
