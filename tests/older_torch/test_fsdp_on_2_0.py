"""The `fsdp` patches, on the one release that needs them."""

import functools
import traceback

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import fsdp
from torch.distributed.fsdp.wrap import size_based_auto_wrap_policy

from support.processes import run_ranks
from torch_npu_go import patches

pytestmark = [
    pytest.mark.founding,
    pytest.mark.skipif(not torch.__version__.startswith("2.0."), reason="needs torch 2.0"),
]


def build():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2))


def shard(model, **options):
    policy = functools.partial(size_based_auto_wrap_policy, min_num_params=1)
    return fsdp.FullyShardedDataParallel(model, auto_wrap_policy=policy, **options)


def shard_without_the_patches(rank):
    patches.revert("cuda")
    patches.revert("fsdp")
    device = torch.device("npu", rank)
    with pytest.raises((AssertionError, RuntimeError)) as no_gpu:
        shard(build(), device_id=device)
    frames = [frame.name for frame in traceback.extract_tb(no_gpu.tb)]
    assert frames[frames.index("_get_compute_device") + 1] == "current_device"
    assert no_gpu.match("not compiled with CUDA|NVIDIA|re-initialize CUDA")

    patches.apply("fsdp")
    assert shard(build(), device_id=device).compute_device == device


def test_unpatched_fsdp_dies_asking_cuda_for_the_compute_device():
    run_ranks(shard_without_the_patches, 2)


def choose_compute_devices(_rank, switch_mapping):
    switch_mapping("cuda")
    torch.npu.set_device(3)
    with pytest.raises(ValueError, match=r"Inconsistent compute device .* npu:2 vs npu:1"):
        shard(build().npu(2), device_id=1)
    models = [
        shard(build(), device_id=torch.device("npu", 1)),
        shard(build(), device_id=1),
        fsdp.FullyShardedDataParallel(build().npu(2)),
        shard(build()),
        shard(build(), device_id=torch.device("npu")),
    ]
    return [str(model.compute_device) for model in models]


@pytest.mark.parametrize("switch_mapping", [patches.apply, patches.revert])
def test_compute_device_is_device_id_else_the_parameters_else_the_current_npu(switch_mapping):
    (devices,) = run_ranks(choose_compute_devices, 1, switch_mapping)
    assert devices == ["npu:1", "npu:1", "npu:2", "npu:3", "npu:3"]


def train(model, device, rows):
    batch = torch.linspace(-1, 1, 12).reshape(4, 3)[rows].to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)
    for _ in range(3):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    return {name: value.cpu() for name, value in model.state_dict().items()}


def train_on_half_the_batch(rank, switch_mapping, options):
    switch_mapping("cuda")
    model = shard(build(), device_id=rank, **options)
    weights = train(model, "npu", slice(2 * rank, 2 * rank + 2))
    dist.barrier()
    return weights


@pytest.mark.parametrize("switch_mapping", [patches.apply, patches.revert])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sharding_strategy": fsdp.ShardingStrategy.SHARD_GRAD_OP, "use_orig_params": True},
        {"sharding_strategy": fsdp.ShardingStrategy.NO_SHARD},
        {"limit_all_gathers": True, "forward_prefetch": True, "sync_module_states": True},
    ],
)
def test_weights_equal_one_cpu_process_on_the_whole_batch(switch_mapping, options):
    expected = train(build(), "cpu", slice(None))
    strict = {"TORCH_NPU_GO_STRICT": "1"}
    for weights in run_ranks(train_on_half_the_batch, 2, switch_mapping, options, env=strict):
        torch.testing.assert_close(weights, expected, rtol=1e-4, atol=1e-5)
