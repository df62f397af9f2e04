"""The forms that c10d's calls take, and what is refused."""

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional

import torch_npu_go  # noqa: F401  # isort: skip
import torch_npu
from support.processes import run_ranks
from support.ranks import resources


def npu(*values):
    return torch.tensor(values, dtype=torch.float32, device="npu")


def coalesced(rank):
    sums, parts, wholes = [npu(rank), npu(1, 2).half()], [npu(0), npu(0)], [npu(0, 0), npu(0, 0)]
    with dist._coalescing_manager():
        for tensor in sums:
            dist.all_reduce(tensor)
    with dist._coalescing_manager(device=torch.device("npu"), async_ops=True) as block:
        for index, whole in enumerate(wholes):
            dist.all_gather_into_tensor(whole, npu(10 * index + rank))
    block.wait()
    with dist._coalescing_manager():
        for part, whole in zip(parts, wholes, strict=True):
            dist.reduce_scatter_tensor(part, whole)
    lists = [[npu(0), npu(0, 0)] for _ in range(2)]
    dist.all_gather_coalesced(lists, [npu(rank), npu(rank, 5)])
    return [[tensor.tolist() for tensor in tensors] for tensors in (sums, wholes, parts, *lists)]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_coalesced_forms():
    for rank, (sums, wholes, parts, *lists) in enumerate(run_ranks(coalesced, 2)):
        assert sums == [[1], [2, 4]]
        assert wholes == [[0, 1], [10, 11]]
        assert parts == [[2 * rank], [20 + 2 * rank]]
        assert lists == [[[0], [0, 5]], [[1], [1, 5]]]


def objects(rank):
    everyone, gathered = [None] * 3, [None] * 3 if rank == 1 else None
    told, dealt, passed = [{"from": rank}], [None], ["x" * rank]
    dist.all_gather_object(everyone, "r" * rank)
    dist.gather_object({rank}, gathered, dst=1)
    dist.broadcast_object_list(told, src=2)
    dist.scatter_object_list(dealt, ["a", "bb", "ccc"] if rank == 0 else None, src=0)
    if rank == 2:
        dist.send_object_list(passed, dst=0)
    elif rank == 0:
        dist.recv_object_list(passed, src=2)
    return everyone, gathered, told, dealt, passed


def test_object_collectives():
    everyone, told = ["", "r", "rr"], [{"from": 2}]
    assert run_ranks(objects, 3) == [
        (everyone, None, told, ["a"], ["xx"]),
        (everyone, [{0}, {1}, {2}], told, ["bb"], ["x"]),
        (everyone, None, told, ["ccc"], ["xx"]),
    ]


def functional_forms(rank):
    world, tensor = dist.group.WORLD, npu(rank, 10 + rank)
    leaf = tensor.clone().requires_grad_()
    exchanged = functional.all_to_all_single_autograd(leaf, None, None, world)
    (exchanged * (rank + 1)).sum().backward()
    results = [
        functional.all_reduce(tensor, "avg", world),
        functional.all_gather_tensor(tensor, 0, world),
        functional.reduce_scatter_tensor(tensor, "max", 0, world),
        functional.broadcast(tensor, 1, world),
        exchanged.detach(),
        leaf.grad,
    ]
    return [result.tolist() for result in results]


def test_functional_collectives():
    assert run_ranks(functional_forms, 2) == [
        [[0.5, 10.5], [0, 10, 1, 11], [1], [1, 11], [0, 1], [1, 2]],
        [[0.5, 10.5], [0, 10, 1, 11], [11], [1, 11], [10, 11], [1, 2]],
    ]


def vendor_forms(rank):
    rows = [1, 2]
    gathered, scattered = torch.zeros(3, 2, device="npu"), torch.zeros(rows[rank], 2, device="npu")
    torch_npu.distributed.all_gather_into_tensor_uneven(gathered, scattered + rank + 1, rows)
    torch_npu.distributed.reduce_scatter_tensor_uneven(scattered, gathered, rows)
    exchanged = torch.zeros(1 + 2 * rank, device="npu")
    sent = npu(1, 2, 3) if rank == 0 else npu(4)
    torch_npu.distributed.all_to_all_vc(exchanged, sent, [[1, 2], [0, 1]])
    return gathered.tolist(), scattered.tolist(), exchanged.tolist()


def test_the_vendors_uneven_collectives():
    gathered = [[1, 1], [2, 2], [2, 2]]
    assert run_ranks(vendor_forms, 2) == [
        (gathered, [[2, 2]], [1]),
        (gathered, [[4, 4], [4, 4]], [2, 3, 4]),
    ]


def backend_methods(rank):
    backend, peer = dist.group.WORLD._get_backend(torch.device("npu")), 1 - rank
    batched, grouped, gathered, scattered = npu(0), npu(0), npu(0, 0, 0), npu(*[0] * (rank + 1))
    work = backend.batch_isend_irecv(["irecv", "isend"], [batched, npu(rank + 5)], [peer, peer])
    assert work.get_future_result().wait() == 0
    backend._group_start()
    dist.recv(grouped, peer)
    dist.send(npu(rank + 7), peer)
    backend._group_end()
    backend.all_gather_into_tensor_uneven(gathered, npu(*[rank] * (rank + 1)), [1, 2]).wait()
    work = backend.reduce_scatter_tensor_uneven(scattered, npu(1, 2, 3), [1, 2])
    getattr(work, "block_current_stream", work.wait)()
    return [tensor.tolist() for tensor in (batched, grouped, gathered, scattered)]


def test_the_vendors_methods_of_the_backend():
    assert run_ranks(backend_methods, 2) == [
        [[6], [8], [0, 1, 1], [2]],
        [[5], [7], [0, 1, 1], [4, 6]],
    ]


def gathered_gradient(rank):
    from torch.distributed.nn.functional import _all_gather_base

    own = npu(1).requires_grad_()
    (_all_gather_base(npu(0, 0), own) * npu(1, 10) * (rank + 1)).sum().backward()
    return own.grad.item()


def test_gathering_into_a_tensor_has_a_gradient():
    assert run_ranks(gathered_gradient, 2) == [3, 30]


def layouts(rank):
    image = torch.arange(24.0).reshape(1, 2, 3, 4)
    # The ranks' memory formats differ, so raw bytes would not add up.
    tensor = image.npu().contiguous(
        memory_format=[torch.contiguous_format, torch.channels_last][rank]
    )
    first = dist.all_reduce(tensor, async_op=True)
    dist.all_reduce(tensor, dist._make_nccl_premul_sum(0.25))
    first.wait()
    assert torch.equal(tensor.cpu(), image)

    columns = torch.zeros(3, 2, device="npu")
    dist.all_gather(list(columns.unbind(1)), npu(1, 2, 3) * (rank + 1))
    assert columns.tolist() == [[1, 2], [2, 4], [3, 6]]

    if rank == 0:
        dist.send(columns.t(), 1)
    else:
        dist.recv(received := torch.zeros(2, 3, device="npu"), 0)
        assert received.tolist() == [[1, 2, 3], [2, 4, 6]]

    parameter = torch.nn.Parameter(npu(rank))
    dist.broadcast(parameter, 1)
    assert parameter.item() == 1


def test_tensors_keep_their_meaning_in_any_accepted_layout():
    run_ranks(layouts, 2)


def refusals(rank):
    freed, uneven = npu(1, 2), torch_npu.distributed.all_gather_into_tensor_uneven
    freed.untyped_storage().resize_(0)
    for message, call in {
        "must be contiguous": lambda: dist.all_reduce(npu(1, 2, 3)[::2]),
        "No backend type associated with device type cpu": lambda: dist.all_reduce(torch.ones(1)),
        "Cannot use ReduceOp.BAND": lambda: dist.all_reduce(npu(1).int(), dist.ReduceOp.BAND),
        "ReduceOp.AVG with bool": lambda: dist.all_reduce(npu(1).bool(), dist.ReduceOp.AVG),
        "only floating": lambda: dist.all_reduce(npu(1).int(), dist._make_nccl_premul_sum(2.0)),
        "3 is not 2 times 1": lambda: dist.all_gather_into_tensor(npu(0, 0, 0), npu(1)),
        "same type": lambda: dist.reduce_scatter_tensor(npu(0).half(), npu(1, 2)),
        "same device": lambda: dist.all_gather_into_tensor(npu(0, 0).to("npu:5"), npu(1)),
        "same size as output size times": lambda: dist.reduce_scatter_tensor(npu(0), npu(1)),
        "must be nonempty": lambda: dist.group.WORLD._get_backend(freed.device).allreduce([]),
        "2 output tensors|expected length 2": lambda: dist.all_gather([npu(0)], npu(1)),
        "does not divide equally": lambda: dist.all_to_all_single(npu(0, 0, 0), npu(1, 2, 3)),
        "between 0 and": lambda: dist.all_to_all_single(npu(0, 0), npu(1, 2), [3, -1], [1, 1]),
        "splits not equal": lambda: uneven(npu(0, 0), npu(1), [2]),
        "invalid rank 7": lambda: dist.broadcast(npu(1), 7),
        "from any source": lambda: dist.recv(npu(0)),
        "has been freed": lambda: dist.all_reduce(freed),
    }.items():
        with pytest.raises(RuntimeError, match=message):
            call()
    dist.all_reduce(tensor := npu(1))
    return tensor.item()


def test_bad_calls_are_refused_and_the_group_goes_on():
    assert run_ranks(refusals, 2) == [2, 2]


def profile_one_host(rank):
    before = resources()["sockets"]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        dist.all_reduce(npu(1))
        dist.broadcast(npu(1), 0)
        dist.send(npu(1), 1) if rank == 0 else dist.recv(npu(0), 0)
    return {event.name for event in profile.events()}, resources()["sockets"] - before


def test_no_collective_touches_gloo_within_a_host():
    # Gloo cannot start on an interface that does not exist.
    for names, sockets in run_ranks(profile_one_host, 2, env={"GLOO_SOCKET_IFNAME": "absent0"}):
        assert {"hccl:all_reduce", "hccl:broadcast"} <= names
        assert not [name for name in names if "gloo" in name]
        assert sockets == 0
