"""What torch_npu_go/_builtin/torch20 gives torch 2.0, and what it refuses there."""

import copy
import functools
import io
import os
import re

import pytest
import torch
import torch.distributed as dist
from torch.utils.checkpoint import checkpoint

from support.fresh import fresh
from support.processes import run_fresh, run_ranks
from torch_npu_go import patches

# isort: split
import torch_npu

pytestmark = [
    pytest.mark.founding,
    pytest.mark.skipif(not torch.__version__.startswith("2.0."), reason="needs torch 2.0"),
]


def draw(seed):
    patches.revert("cuda")
    torch.manual_seed(seed)
    numbers = [str(torch.rand(4, device=f"npu:{index}")) for index in (0, 1)]
    assert torch.seed() == torch.npu.initial_seed()
    return numbers


def test_manual_seed_reaches_every_npu_before_it_starts():
    assert run_fresh(draw, 1) == run_fresh(draw, 1) != run_fresh(draw, 2)


@pytest.mark.filterwarnings("error")
def test_printing_a_tensor_draws_no_warning():
    assert str(torch.ones(2).cuda()) == "tensor([1., 1.], device='npu:0')"


@fresh()
def test_a_storage_is_freed_and_grown_in_place():
    storage = torch.arange(4, dtype=torch.uint8).npu(1).untyped_storage()
    assert storage.resize_(1024).cpu().tolist()[:4] == [0, 1, 2, 3]
    assert torch.npu.memory_allocated(1) >= 1024
    assert storage.resize_(0).device == torch.device("npu:1")
    assert torch.npu.memory_allocated(1) == 0
    with pytest.raises(RuntimeError, match="Cannot resize a storage to -1 bytes"):
        storage.resize_(-1)


def save_and_load(value):
    torch.save(value, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, save_and_load])
def test_a_duplicate_keeps_its_device_and_shares_nothing(duplicate):
    tensor = torch.arange(6.0).npu(1)[2:]
    twin = duplicate(tensor)
    tensor.zero_()
    assert (twin.device, twin.tolist()) == (torch.device("npu:1"), [2, 3, 4, 5])


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: torch.autocast("npu", **options),
        lambda **options: torch.autocast("cuda", **options),
        torch.cuda.amp.autocast,
        torch.cuda.amp.GradScaler,
        torch.npu.amp.autocast,
        torch.npu.amp.GradScaler,
    ],
)
def test_mixed_precision_is_refused_unless_it_is_off(make):
    assert not make(enabled=False)._enabled
    with pytest.raises(NotImplementedError, match=r"On torch 2\.0.*does not support.*Upgrade"):
        make()


@pytest.mark.parametrize(
    ("feature", "use"),
    [
        ("pinned memory", lambda: torch.ones(1).pin_memory()),
        ("FloatTensor", lambda: torch.cuda.FloatTensor([1])),
        ("fused operators", lambda: torch_npu.npu_rms_norm),
        ("torch.compile", lambda: torch.compile(lambda x: x + 1)(torch.ones(1).npu())),
    ],
)
def test_what_is_missing_names_the_release_that_has_it(feature, use):
    with pytest.raises((RuntimeError, AttributeError)) as raised:
        use()
    assert re.search(rf"{feature}.*torch(>=| )2\.7", str(raised.value.__cause__ or raised.value))


def _use_a_leaf_in_a_fork():
    leaf = torch.ones(1, device="npu", requires_grad=True)
    if (child := os.fork()) == 0:
        try:
            leaf.neg()
        except RuntimeError as error:
            os._exit(0 if "forked subprocess" in str(error) else 1)
        os._exit(1)
    return os.waitpid(child, 0)[1]


def test_a_fork_is_refused_though_autograd_asks_for_a_stream_first():
    """No exception may leave that question in torch 2.0."""
    assert run_fresh(_use_a_leaf_in_a_fork) == 0


@pytest.mark.parametrize("use_reentrant", [True, False])
def test_recomputation_draws_the_same_dropout_mask(use_reentrant):
    def gradient_and_next_number(run):
        torch.manual_seed(0)
        ones = torch.ones(64, device="npu:1", requires_grad=True)
        output = run(torch.nn.Dropout(), ones)
        output.mul(torch.rand_like(output)).sum().backward()
        return ones.grad.tolist(), torch.rand(1, device="npu:1").item()

    recomputed = gradient_and_next_number(
        functools.partial(checkpoint, use_reentrant=use_reentrant)
    )
    assert recomputed == gradient_and_next_number(lambda layer, x: layer(x))


def use_each_collective(rank):
    def mine():
        return torch.tensor([1.0, 2.0]).add(10 * rank).npu()

    def blank(size=2):
        return torch.zeros(size, device="npu")

    dist.all_reduce(total := mine())
    dist.broadcast(first := mine(), 0)
    dist.all_gather(each := [blank(), blank()], mine())
    dist.all_gather_into_tensor(joined := blank(4), mine())
    dist.reduce_scatter_tensor(part := blank(1), mine())
    dist.all_to_all_single(swapped := blank(), mine())
    dist.all_gather_object(names := [None, None], f"rank {rank}")
    theirs = blank()
    for sender in range(2):
        dist.send(mine(), 1 - rank) if rank == sender else dist.recv(theirs, sender)
    dist.barrier()
    assert total.tolist() == [12, 14] and first.tolist() == [1, 2]
    assert torch.cat(each).tolist() == joined.tolist() == [1, 2, 11, 12]
    assert part.tolist() == [12 + 2 * rank] and swapped.tolist() == [1 + rank, 11 + rank]
    assert names == ["rank 0", "rank 1"] and theirs.tolist() == each[1 - rank].tolist()
    return dist.get_backend()


@pytest.mark.parametrize(
    ("given", "reported"),
    [
        ("hccl", "hccl"),
        ("nccl", "hccl"),
        ("cuda:nccl", "npu:hccl"),
        ("cpu:gloo,cuda:nccl", "cpu:gloo,npu:hccl"),
    ],
)
def test_collectives_under_each_backend_string(given, reported):
    assert run_ranks(use_each_collective, 2, backend=given) == [reported] * 2


def test_a_group_is_made_with_a_device_id():
    options = {"store": dist.HashStore(), "rank": 0, "world_size": 1}
    with pytest.raises(ValueError, match="device with an index"):
        dist.init_process_group("cuda:nccl", device_id=torch.device("cuda"), **options)
    with pytest.raises(ValueError, match="Invalid device:backend pairing 'npu:smoke'"):
        dist.init_process_group("npu:smoke", **options)
    dist.init_process_group(backend="cuda:nccl", device_id=torch.device("cuda:0"), **options)
    try:
        dist.barrier(device_ids=[0])
        assert dist.get_backend() == "npu:hccl"
        with pytest.raises(RuntimeError, match="Tensors must be NPU"):
            dist.all_reduce(torch.ones(1))
    finally:
        dist.destroy_process_group()
