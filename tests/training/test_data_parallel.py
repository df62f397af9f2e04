import pytest
import tiny_transformer as tiny
import torch
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy

from support.processes import run_ranks
from torch_npu_go import patches


def ddp(model, **options):
    return nn.parallel.DistributedDataParallel(model.npu(), **options)


def ddp_finding_unused(model):
    return ddp(model, find_unused_parameters=True)


def fsdp1(model):
    return FullyShardedDataParallel(
        model, auto_wrap_policy=ModuleWrapPolicy({tiny.Block}), device_id=torch.npu.current_device()
    )


def fsdp2(model):
    for block in model[1:3]:
        fully_shard(block)
    return fully_shard(model)


def train_wrapped(rank, ranks, wrap, switch_mapping):
    switch_mapping("cuda")
    model = tiny.train(wrap(tiny.build()), "npu", rank, ranks)
    assert {parameter.device for parameter in model.parameters()} == {torch.device("npu", rank)}
    return {
        name.removeprefix("module."): getattr(value, "full_tensor", value.detach)().cpu()
        for name, value in model.state_dict().items()
    }


@pytest.mark.parametrize(("ranks", "switch_mapping"), [(2, patches.apply), (3, patches.revert)])
@pytest.mark.parametrize("wrap", [ddp, ddp_finding_unused, fsdp1, fsdp2])
def test_weights_equal_one_cpu_process_on_the_whole_batch(wrap, ranks, switch_mapping):
    expected = tiny.train(tiny.build(), "cpu").state_dict()
    for weights in run_ranks(train_wrapped, ranks, ranks, wrap, switch_mapping):
        torch.testing.assert_close(weights, expected, rtol=1e-4, atol=1e-5)


def initialise_from_meta(_rank):
    with torch.device("meta"):
        model = nn.Linear(200, 300)
    fully_shard(model).to_empty(device="npu")
    torch.manual_seed(0)
    nn.init.normal_(model.weight, std=2)
    return model.weight.full_tensor().cpu()


def test_fsdp2_initialises_a_model_from_the_meta_device():
    first, second = run_ranks(initialise_from_meta, 2)
    assert torch.equal(first, second)
    assert first.mean().item() == pytest.approx(0, abs=0.05)
    assert first.std().item() == pytest.approx(2, abs=0.05)
    shards = first.reshape(2, -1)
    assert abs(torch.corrcoef(shards)[0, 1]) < 0.03


def normalise(norm, images):
    images = images.clone().requires_grad_()
    output = norm(images)
    (output * output.detach().cos()).sum().backward()
    return output.detach().cpu(), images.grad.cpu(), norm.weight.grad.cpu(), norm.running_var.cpu()


def images_of(rank):
    return torch.randn(2 + rank, 3, 4, 5, generator=torch.Generator().manual_seed(rank)) + rank


def normalise_across_ranks(rank):
    return normalise(nn.SyncBatchNorm(3).npu(), images_of(rank).npu())


def test_sync_batch_norm_equals_batch_norm_on_the_whole_batch():
    outputs, input_grads, weight_grads, variances = zip(
        *run_ranks(normalise_across_ranks, 2), strict=True
    )
    expected = normalise(nn.BatchNorm2d(3), torch.cat([images_of(0), images_of(1)]))
    got = (torch.cat(outputs), torch.cat(input_grads), sum(weight_grads), variances[1])
    torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-5)


def train_beside_forked_workers(rank):
    data = torch.utils.data.TensorDataset(torch.arange(24.0).reshape(12, 2) + rank)
    model = ddp(nn.Linear(2, 1))
    loader = torch.utils.data.DataLoader(
        data, batch_size=3, num_workers=2, pin_memory=True, multiprocessing_context="fork"
    )
    total = 0
    for _ in range(3):
        for (batch,) in loader:
            assert batch.is_pinned()
            batch = batch.to("npu", non_blocking=True)
            model(batch).sum().backward()
            total += batch.sum().item()
    return total


def test_forked_loader_workers_run_beside_training():
    assert run_ranks(train_beside_forked_workers, 2) == [3 * 276, 3 * (276 + 24)]
