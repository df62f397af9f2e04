"""PyTorch's kinds of parallelism on hccl, each against one CPU process."""

import torch
import torch.distributed as dist
from torch import nn

from support.processes import run_ranks

STEPS = 3


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(6, 10), nn.Tanh(), nn.Linear(10, 6))


def batch(step):
    return torch.randn(12, 6, generator=torch.Generator().manual_seed(step))


def adam(model):
    return torch.optim.Adam(model.parameters(), lr=0.01)


def train(model, optimizer, steps, share=lambda inputs: inputs):
    for step in steps:
        optimizer.zero_grad()
        model(share(batch(step))).square().mean().backward()
        optimizer.step()


def on_cpu(steps=STEPS):
    model = network()
    train(model, adam(model), range(steps))
    return model.state_dict()


def own_share(inputs):
    return inputs.chunk(dist.get_world_size())[dist.get_rank()].npu()


def whole(model):
    return {name: value.full_tensor().cpu() for name, value in model.state_dict().items()}


def sharded(mesh=None):
    from torch.distributed.fsdp import fully_shard

    model = network().npu()
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh)
    return model


def tensor_parallel(rank):
    from torch.distributed.tensor import parallel

    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    model = parallel.parallelize_module(network().npu(), dist.init_device_mesh("npu", (2,)), plan)
    train(model, adam(model), range(STEPS), lambda inputs: inputs.npu())
    return whole(model)


def test_tensor_parallelism():
    torch.testing.assert_close(run_ranks(tensor_parallel, 2), [on_cpu()] * 2)


def hybrid(rank):
    model = sharded(dist.init_device_mesh("npu", (2, 2), mesh_dim_names=("replicate", "shard")))
    train(model, adam(model), range(STEPS), own_share)
    return whole(model)


def test_hybrid_sharding_on_a_two_by_two_mesh():
    torch.testing.assert_close(run_ranks(hybrid, 4, timeout=300), [on_cpu()] * 4)


def pipeline(rank):
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B

    layers = (network()[:2] if rank == 0 else network()[2:]).npu()
    stage = PipelineStage(layers, rank, 2, torch.device("npu", rank))
    schedule, optimizer = Schedule1F1B(stage, 4, loss_fn=nn.MSELoss()), adam(layers)
    for step in range(STEPS):
        optimizer.zero_grad()
        if rank == 0:
            schedule.step(batch(step).npu())
        else:
            schedule.step(target=torch.zeros(12, 6, device="npu"))
        optimizer.step()
    return {name: value.cpu() for name, value in layers.state_dict().items()}


def test_a_two_stage_pipeline():
    first, second = run_ranks(pipeline, 2)
    torch.testing.assert_close(first | second, on_cpu())


def save_and_go_on(rank, folder):
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.state_dict import get_state_dict

    optimizer = adam(model := sharded())
    train(model, optimizer, range(STEPS), own_share)
    weights, moments = get_state_dict(model, optimizer)
    dcp.save({"weights": weights, "moments": moments}, checkpoint_id=folder)
    train(model, optimizer, range(STEPS, 2 * STEPS), own_share)
    return whole(model)


def resume(rank, folder):
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

    optimizer = adam(model := sharded())
    weights, moments = get_state_dict(model, optimizer)
    dcp.load(state := {"weights": weights, "moments": moments}, checkpoint_id=folder)
    set_state_dict(
        model, optimizer, model_state_dict=state["weights"], optim_state_dict=state["moments"]
    )
    train(model, optimizer, range(STEPS, 2 * STEPS), own_share)
    return whole(model)


def test_a_checkpoint_saved_on_two_ranks_resumes_on_three(tmp_path):
    unbroken = on_cpu(2 * STEPS)
    torch.testing.assert_close(run_ranks(save_and_go_on, 2, tmp_path, timeout=300), [unbroken] * 2)
    torch.testing.assert_close(run_ranks(resume, 3, tmp_path, timeout=300), [unbroken] * 3)
