"""Making, naming and destroying groups."""

import datetime
import os

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

import torch_npu_go  # noqa: F401  # isort: skip
from support.processes import run_fresh, run_ranks
from support.ranks import error_of, resources, split_into_hosts, wait_until
from torch_npu._C._distributed_c10d import ParallelStore, ProcessGroupHCCL

NPU = torch.device("npu")


def summed(value, group=None):
    dist.all_reduce(tensor := torch.tensor([value], device="npu"), group=group)
    return tensor.item()


def recorded_flights(_rank):
    summed(1)
    return len(dist.distributed_c10d._world.pg_flight_recorder_hooks)


@pytest.mark.skipif(
    not hasattr(dist.distributed_c10d, "FlightRecorderHook"),
    reason="this torch offers its flight recorder to no outside backend",
)
@pytest.mark.parametrize(("env", "hooks"), [({}, 0), ({"TORCH_FR_BUFFER_SIZE": "10"}, 1)])
def test_the_flight_recorder_runs_only_when_asked_for(env, hooks):
    assert run_ranks(recorded_flights, 1, env=env) == [hooks]


def subgroups(rank):
    odd, mesh = dist.new_group([1, 3]), init_device_mesh("npu", (2, 2), mesh_dim_names=("a", "b"))
    tensor = torch.tensor([rank], device="npu")
    if rank % 2:
        dist.broadcast(tensor, 3, group=odd)
    return tensor.item(), summed(rank, mesh.get_group("a")), summed(rank, mesh.get_group("b"))


def test_subgroups_and_meshes():
    assert run_ranks(subgroups, 4) == [(0, 2, 1), (3, 4, 1), (2, 2, 5), (3, 4, 5)]


def every_way_to_initialise(rank, path):
    torch.npu.set_device(rank)
    store = dist.FileStore(str(path), 2)  # the same one each time, with what earlier groups left
    for backend in ("hccl", None, "npu:hccl", "cpu:gloo,npu:hccl"):
        for device_id in (None, torch.device("npu", rank)):
            fresh = (
                dist.PrefixStore(str(device_id is None), store) if "gloo" in str(backend) else store
            )
            dist.init_process_group(
                backend, store=fresh, rank=rank, world_size=2, device_id=device_id
            )
            assert isinstance(dist.group.WORLD._get_backend(NPU), ProcessGroupHCCL)
            assert summed(rank + 1) == summed(rank + 1, dist.new_group()) == 3
            dist.barrier()
            model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2).npu())
            model(torch.ones(2, device="npu")).sum().backward()
            assert dist.group.WORLD._get_backend_name() in ("custom", "hccl", "gloo")
            dist.destroy_process_group()


def test_every_way_to_initialise_and_to_do_it_again(tmp_path):
    run_ranks(every_way_to_initialise, 2, tmp_path / "store", backend=None)


def options_and_names(rank, path):
    options = ProcessGroupHCCL.Options()
    options.hccl_config = {"group_name": "experts", "hccl_buffer_size": 100}
    named = dist.new_group(pg_options=options, timeout=datetime.timedelta(seconds=77))
    backend = named._get_backend(NPU)
    assert backend.options.hccl_config["hccl_buffer_size"] == 100
    assert backend.options._timeout.seconds == 77
    assert backend.get_hccl_comm_name(rank) == "experts"

    world = dist.group.WORLD._get_backend(NPU)
    assert world.get_hccl_comm_name(rank, init_comm=False) == ""
    assert world.get_hccl_comm_name(rank) == f"group_name_{dist.group.WORLD.group_name}"

    world._set_hccl_comm_name("everyone")
    assert world.get_hccl_comm_name(rank) == "everyone"
    for name, message in (("again", "cannot be duplicated"), ("", "between 1 and 127")):
        with pytest.raises(RuntimeError, match=message):
            world._set_hccl_comm_name(name)

    gloo = dist.new_group(backend="gloo")._get_backend(torch.device("cpu"))
    assert not isinstance(gloo, ProcessGroupHCCL) and not hasattr(gloo, "get_hccl_comm_name")
    assert gloo.options.backend == "gloo"

    options.hccl_config = {"hccl_buffer_size": "large"}
    with pytest.raises(RuntimeError, match="hccl_buffer_size should be int"):
        ProcessGroupHCCL(dist.HashStore(), 0, 1, options)

    direct = ProcessGroupHCCL(dist.FileStore(str(path), 2), rank, 2)
    direct.allreduce([tensor := torch.ones(1, device="npu")]).wait()
    assert tensor.item() == 2 and dist.is_hccl_available()


def test_process_group_hccl_and_its_options(tmp_path):
    run_ranks(options_and_names, 2, tmp_path / "store")


def extended(rank):
    group = dist.new_group()
    backend = group._get_backend(NPU)
    dist.barrier(group)
    if rank == 0:
        backend._set_default_timeout(datetime.timedelta(milliseconds=10))
        backend._add_ephemeral_timeout(datetime.timedelta(milliseconds=30))
        assert "timed out after 40ms" in error_of(summed, 1, group)
    dist.barrier()


def test_an_ephemeral_timeout_adds_to_the_groups():
    run_ranks(extended, 2)


def through_a_parallel_store():
    server = ParallelStore("127.0.0.1", 0, is_server=True)
    ParallelStore(port=server.port).set("key", "value")
    assert server.get("key") == b"value"
    address = f"parallel://127.0.0.1:{server.port}"
    del server
    dist.init_process_group("hccl", address, rank=0, world_size=1)
    return summed(3)


def test_the_vendors_store_and_its_scheme():
    assert run_fresh(through_a_parallel_store) == 3


def past_the_limits():
    with pytest.raises(ValueError, match="at most 128 ranks"):
        ProcessGroupHCCL(dist.HashStore(), 0, 129)
    os.environ["HCCL_CONNECT_TIMEOUT"] = "soon"
    with pytest.raises(ValueError, match='HCCL_CONNECT_TIMEOUT="soon"'):
        dist.init_process_group("hccl", store=dist.HashStore(), rank=0, world_size=1)


def test_too_many_ranks_and_bad_settings_are_refused():
    run_fresh(past_the_limits)


def destroyed(rank):
    group, tensor = dist.new_group(), torch.full((1_000_000,), rank, device="npu")
    backend = group._get_backend(NPU)
    # Destroying lets a pending send finish.
    dist.isend(tensor, 0, group) if rank else dist.recv(tensor, 1, group)
    dist.destroy_process_group(group)
    assert tensor.eq(1).all()
    assert "has been destroyed" in error_of(backend.allreduce, [tensor])


def test_a_destroyed_group_says_so():
    run_ranks(destroyed, 2)


def forked(rank):
    tensor = torch.ones(1, device="npu")
    work = dist.all_reduce(tensor, async_op=True)
    if (child := os.fork()) == 0:
        try:
            refused = "forked" in error_of(dist.all_reduce, tensor)
            del work
            dist.destroy_process_group()
            os._exit(0 if refused else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    work.wait()
    return summed(tensor.item())


def test_a_forked_child_can_neither_use_nor_harm_a_group():
    assert run_ranks(forked, 2) == [4, 4]


def churn(rank, hosts, groups, port_file):
    # A FileStore rereads its file, and would take most of the time.
    if rank == 0:
        store = dist.TCPStore("127.0.0.1", 0, 2, True, wait_for_workers=False)
        (draft := port_file.with_suffix(".draft")).write_text(str(store.port))
        draft.rename(port_file)
    else:
        wait_until(port_file.exists)
        store = dist.TCPStore("127.0.0.1", int(port_file.read_text()), 2, False)
    torch.npu.set_device(rank)
    dist.init_process_group("hccl", store=store, rank=rank, world_size=2)
    assert summed(1) == 2
    wait_until(lambda: resources()["goroutines"] == 0)
    before = resources(), torch.npu.memory_allocated()
    assert before[0]["mappings"] == 2
    split_into_hosts(rank % hosts)
    for _ in range(groups):
        group = dist.new_group()
        assert summed(1, group) == 2
        dist.destroy_process_group(group)
    wait_until(lambda: (resources(), torch.npu.memory_allocated()) == before)
    dist.barrier()


@pytest.mark.parametrize(("hosts", "groups"), [(1, 1000), (2, 20)])
def test_groups_made_and_destroyed_leak_nothing(hosts, groups, tmp_path):
    run_ranks(churn, 2, hosts, groups, tmp_path / "port", backend=None, timeout=400)
