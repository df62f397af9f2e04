"""DDP's communication hooks on hccl."""

import itertools

import pytest
import torch
import torch.distributed as dist
from torch.distributed.algorithms import ddp_comm_hooks
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.nn.parallel import DistributedDataParallel

from support.processes import run_python, run_ranks

pytestmark = [
    pytest.mark.founding,
    pytest.mark.skipif(torch.__version__ < "2.7", reason="torch 2.0 has no torch.accelerator"),
]


def network(dtype=torch.float32):
    torch.manual_seed(0)
    return torch.nn.Sequential(*(torch.nn.Linear(32, 32) for _ in range(3))).to(dtype)


def batch(rank):
    return torch.randn(4, 32, generator=torch.Generator().manual_seed(rank))


def gradients(model, inputs, steps=3):
    """After several steps, since DDP regroups its buckets after the first."""
    for _ in range(steps):
        model.zero_grad()
        model(inputs).square().mean().backward()
    return [parameter.grad.cpu() for parameter in model.parameters()]


def wrapped(dtype=torch.float32, **options):
    return DistributedDataParallel(network(dtype).npu(), bucket_cap_mb=0.002, **options)


def variants(rank):
    size, inputs = dist.get_world_size(), batch(rank).npu()
    on_cpu = gradients(network(), torch.cat([batch(r) for r in range(size)]))
    for view, static in itertools.product([False, True], repeat=2):
        options = {"gradient_as_bucket_view": view, "static_graph": static}
        own = gradients(wrapped(**options), inputs)
        torch.testing.assert_close(own, on_cpu)
        for way in (dist.group.WORLD, None, "by type"):
            model = wrapped(**options)
            if way == "by type":
                kind = ddp_comm_hooks.DDPCommHookType.ALLREDUCE
                ddp_comm_hooks.register_ddp_comm_hook(kind, model, dist.group.WORLD)
            else:
                model.register_comm_hook(way, default_hooks.allreduce_hook)
            torch.testing.assert_close(gradients(model, inputs), own, rtol=0, atol=0)

    alone = [dist.new_group([r]) for r in range(size)][rank]
    model = wrapped(process_group=alone)
    model.register_comm_hook(alone, default_hooks.allreduce_hook)
    torch.testing.assert_close(gradients(model, inputs), gradients(network(), batch(rank)))


@pytest.mark.parametrize("size", [1, 2])
def test_the_allreduce_hook_gives_ddps_own_gradients(size):
    run_ranks(variants, size)


def futures(rank):
    def hook(seen, bucket):
        def look(done):
            tensor, buffer = done.value(), bucket.buffer()
            seen.append((bucket.index(), tensor.device, tensor.dtype, tensor.shape == buffer.shape))
            return tensor

        future = default_hooks.allreduce_hook(None, bucket)
        assert isinstance(future, torch._C.Future)
        return future.then(look)

    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        model, seen = wrapped(dtype), []
        model.register_comm_hook(seen, hook)
        gradients(model, batch(rank).to("npu", dtype))
        assert len({index for index, *_ in seen}) > 1
        assert {tuple(rest) for _, *rest in seen} == {(torch.device("npu", rank), dtype, True)}

    model = DistributedDataParallel(torch.nn.Linear(1, 1, bias=False).half().npu())
    model.register_comm_hook(None, default_hooks.allreduce_hook)
    model(torch.full((1,), 60000, dtype=torch.half, device="npu")).backward()
    assert model.module.weight.grad.item() == 60000


def test_the_hooks_future_holds_the_bucket():
    run_ranks(futures, 2)


def wrong_arguments(rank):
    with pytest.raises(TypeError, match="must be callable"):
        wrapped().register_comm_hook(None, 1)
    with pytest.raises(AttributeError, match="buffer"):
        default_hooks.allreduce_hook(None, None)
    model = wrapped()
    model.register_comm_hook("not a group", default_hooks.allreduce_hook)
    with pytest.raises(AttributeError, match="size"):
        gradients(model, batch(rank).npu())
    with pytest.raises(RuntimeError, match="can only be called once"):
        model.register_comm_hook(None, default_hooks.allreduce_hook)


def test_wrong_arguments_raise_torchs_errors():
    run_ranks(wrong_arguments, 2)


def power_sgd(rank):
    """Its callbacks launch collectives, which must come in the same order on every rank."""
    results = []
    for device, group, cap in (("cpu", dist.new_group(backend="gloo"), 25), ("npu", None, 0.002)):
        model = DistributedDataParallel(
            network().to(device), process_group=group, bucket_cap_mb=cap
        )
        state = powerSGD_hook.PowerSGDState(group, 8, start_powerSGD_iter=2, min_compression_rate=1)
        model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
        results.append(gradients(model, batch(rank).to(device), steps=10))
    # Eight samples make gradients of rank eight, which the approximation keeps whole.
    torch.testing.assert_close(*results, rtol=1e-2, atol=1e-4)


def test_power_sgd_with_several_buckets():
    run_ranks(power_sgd, 2)


def test_as_the_vendors_users_write_it(tmp_path):
    finished = run_python(
        f"""
        import unittest

        import torch
        import torch.distributed as dist
        import torch.multiprocessing as mp
        import torch_npu_go
        from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
        from torch_npu.testing.common_distributed import skipIfUnsupportMultiNPU

        def train(rank):
            device = torch.device(torch.accelerator.current_accelerator().type, rank)
            torch.accelerator.set_device_index(rank)
            dist.init_process_group("hccl", "{tmp_path.as_uri()}/store", rank=rank, world_size=2)
            layer = torch.nn.Linear(1, 1, bias=False).to(device)
            model = torch.nn.parallel.DistributedDataParallel(layer, device_ids=[rank])
            model.register_comm_hook(None, allreduce_hook)
            model(torch.full((1,), rank + 1.0, device=device)).backward()
            print(f"gradient {{layer.weight.grad.item()}}")

        class Hooks(unittest.TestCase):
            @skipIfUnsupportMultiNPU(2)
            def test_hook(self):
                mp.spawn(train, nprocs=2)

        if __name__ == "__main__":
            unittest.main()
        """,
        timeout=500,
    )
    assert finished.stdout.count("gradient 1.5") == 2
