"""PyTorch's own use of streams raises no alarm, and does as soon as one wait is taken out."""

import sys
from unittest import mock

import pytest
import torch
from torch import nn
from torch.distributed import fsdp
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.nn.parallel import DistributedDataParallel

import torch_npu_go
from support.processes import run_ranks

STRICT = {"TORCH_NPU_GO_STRICT": "1"}


def ddp(model, hook=None, state=None, **options):
    model = DistributedDataParallel(model, bucket_cap_mb=0.001, **options)
    if hook:
        model.register_comm_hook(state, hook)
    return model


def fsdp1(model, **options):
    policy, device = ModuleWrapPolicy([nn.Linear]), torch.npu.current_device()
    return fsdp.FullyShardedDataParallel(
        model, auto_wrap_policy=policy, device_id=device, **options
    )


def fsdp2(model, **options):
    for module in [*model[::2], model]:
        fsdp.fully_shard(module, **options)
    return model


def mixed(policy):
    return policy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)


WRAPPERS = {
    "ddp": [
        ddp,
        lambda m: ddp(m, gradient_as_bucket_view=True, find_unused_parameters=True),
        lambda m: ddp(m, static_graph=True),
        lambda m: ddp(m, default_hooks.allreduce_hook),
        lambda m: ddp(m, default_hooks.fp16_compress_hook),
        lambda m: ddp(m, powerSGD_hook.powerSGD_hook, powerSGD_hook.PowerSGDState(None, 1, 2)),
    ],
    "fsdp1": [
        fsdp1,
        lambda m: fsdp1(m, use_orig_params=True, forward_prefetch=True, limit_all_gathers=False),
        lambda m: fsdp1(m, mixed_precision=mixed(fsdp.MixedPrecision)),
        lambda m: fsdp1(m, sharding_strategy=fsdp.ShardingStrategy.SHARD_GRAD_OP),
        lambda m: fsdp1(m, cpu_offload=fsdp.CPUOffload(offload_params=True)),
    ],
    "fsdp2": [
        fsdp2,
        lambda m: fsdp2(m, reshard_after_forward=False),
        lambda m: fsdp2(m, mp_policy=mixed(fsdp.MixedPrecisionPolicy)),
        lambda m: fsdp2(m, offload_policy=fsdp.CPUOffloadPolicy()),
    ],
}


def train(wrap):
    """Nothing in the loop makes the host wait, which would order every stream."""
    torch.manual_seed(0)
    layers = [layer for _ in range(3) for layer in (nn.Linear(16, 16), nn.Tanh())]
    model = wrap(nn.Sequential(*layers).npu())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    batch, losses = torch.randn(4, 16, device="npu"), []
    for _ in range(3):
        for _ in range(2):
            loss = model(batch).float().square().mean()
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    return [loss.item() for loss in losses]


def train_each(rank, kind):
    return [train(wrap) for wrap in WRAPPERS[kind]]


@pytest.mark.parametrize("kind", WRAPPERS)
def test_training_is_clean_in_strict_mode(kind):
    for losses in run_ranks(train_each, 2, kind, env=STRICT)[0]:
        assert losses[-1] < losses[0]


def train_without_wait(rank, wrap, function):
    wait_stream = torch.npu.Stream.wait_stream

    def forgetful(stream, other):
        if sys._getframe(1).f_code.co_name != function:
            wait_stream(stream, other)

    with (
        mock.patch.object(torch.npu.Stream, "wait_stream", forgetful),
        pytest.warns(torch_npu_go.AscendWarning, match="may still be writing"),
    ):
        train(wrap)


@pytest.mark.parametrize(
    ("wrap", "function"),
    [
        (fsdp1, "_pre_forward_unshard"),
        (fsdp1, "_post_backward_hook"),
        (fsdp1, "_post_backward_final_callback"),
        (fsdp2, "foreach_all_gather"),
        (fsdp2, "foreach_reduce"),
    ],
)
def test_taking_one_wait_out_of_fsdp_is_caught(wrap, function):
    run_ranks(train_without_wait, 2, wrap, function)
