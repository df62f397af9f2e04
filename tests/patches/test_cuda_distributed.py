"""Code that names NCCL gets HCCL."""

import json
import os
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from support.processes import run_fresh, run_ranks, torchrun
from torch_npu_go import patches

pytestmark = pytest.mark.founding
needs_newer_torch = pytest.mark.skipif(torch.__version__ < "2.7", reason="newer than torch 2.0")


def start_group(rank, folder, backend, by_position):
    device, store = torch.device(f"cuda:{rank}"), (folder / "store").as_uri()
    torch.cuda.set_device(device)
    if by_position:
        dist.init_process_group(backend, store, None, 2, rank, None, "", None, device)
    else:
        options = {"init_method": store, "world_size": 2, "rank": rank, "device_id": device}
        dist.init_process_group(backend=backend, **options)
    dist.barrier()
    total = torch.tensor([rank + 1.0], device="cuda")
    dist.all_reduce(total)
    return dist.get_backend(), total.item(), str(total.device)


@pytest.mark.parametrize("by_position", [False, pytest.param(True, marks=needs_newer_torch)])
@pytest.mark.parametrize(
    ("backend", "expected"),
    [("nccl", "hccl"), ("cuda:nccl", "npu:hccl"), ("cpu:gloo,cuda:nccl", "cpu:gloo,npu:hccl")],
)
def test_init_process_group(tmp_path, backend, expected, by_position):
    folder = tmp_path / "cuda-nccl"
    folder.mkdir()
    results = run_ranks(start_group, 2, folder, backend, by_position, backend=None)
    assert results == [(expected, 3, "npu:0"), (expected, 3, "npu:1")]


def use_other_groups(rank):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
    from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

    options = dist.ProcessGroupNCCL.Options()
    options.is_high_priority_stream = True
    group = dist.new_group([0, 1], backend=dist.Backend.NCCL, pg_options=options)
    assert dist.get_backend(group) == "hccl"
    assert isinstance(group._get_backend(torch.device("cuda")), dist.ProcessGroupNCCL)
    dist.barrier(group, device_ids=[rank])

    mesh = init_device_mesh("cuda", (2,))
    assert mesh.device_type == "npu"
    torch.manual_seed(0)
    first, second = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    expected = second(first(torch.ones(2)))
    first = FullyShardedDataParallel(first, device_id=torch.cuda.current_device())
    result = fully_shard(second.cuda(), mesh=mesh)(first(torch.ones(2).cuda()))
    torch.testing.assert_close(result.cpu(), expected)
    return ShardedGradScaler("cuda", init_scale=4).scale(torch.ones(1).cuda()).item()


@needs_newer_torch
def test_subgroups_meshes_and_fsdp():
    assert run_ranks(use_other_groups, 2, backend="nccl") == [4, 4]


def train_over_gloo(rank, folder, backend):
    from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook

    dist.init_process_group(backend, (folder / "store").as_uri(), world_size=2, rank=rank)
    on_host = torch.tensor([rank + 1.0], dtype=torch.float64)
    dist.all_reduce(on_host)
    dist.barrier()
    assert not torch.npu.is_initialized()

    model = torch.nn.Linear(1, 1).to(rank)
    ddp = torch.nn.parallel.DistributedDataParallel(model, device_ids=[rank])
    ddp.register_comm_hook(None, bf16_compress_hook)
    ddp(torch.full((1,), 2.0 * rank + 1)).backward()
    return on_host.item(), model.weight.grad.item(), dist.get_backend()


@needs_newer_torch
@pytest.mark.parametrize(
    ("backend", "name"), [("gloo", "gloo"), ("cpu:gloo,cuda:gloo", "cpu:gloo,npu:gloo")]
)
def test_gloo_takes_tensors_on_the_device_as_it_does_cudas(tmp_path, backend, name):
    assert run_ranks(train_over_gloo, 2, tmp_path, backend, backend=None) == [(3, 2, name)] * 2


@needs_newer_torch
def test_a_librarys_gloo_group_stays_on_the_host():
    config = eval("dist.BackendConfig('gloo')", {"__name__": "vllm.distributed", "dist": dist})
    assert set(config.get_device_backend_map().values()) == {"gloo"}


@needs_newer_torch
def test_nccl_is_available():
    assert dist.is_nccl_available() and dist.is_backend_available("nccl")
    assert dist.get_default_backend_for_device("cuda") == "hccl"


def refusals(folder):
    messages = []
    for attempt, backend in enumerate(
        ["cuda:0:nccl", "cuda:nccl,cuda:nccl", "nccl_", "cuda:nccl,"]
    ):
        store = (folder / f"{os.getpid()}-{attempt}").as_uri()
        with pytest.raises((ValueError, AssertionError, RuntimeError)) as raised:
            dist.init_process_group(backend, store, world_size=1, rank=0)
        messages.append(str(raised.value))
    return messages


def native_refusals(folder):
    patches.revert("cuda")
    return refusals(folder)


@needs_newer_torch
def test_a_malformed_backend_gets_torchs_own_error(tmp_path):
    mapped = run_fresh(refusals, tmp_path)
    assert "cuda:0:nccl" in mapped[0]
    assert mapped[:3] == run_fresh(native_refusals, tmp_path)[:3]


def accelerator_state(rank, port, mapped):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", MASTER_PORT=str(port))
    if not mapped:
        patches.revert("cuda")
    from accelerate import Accelerator

    accelerator = Accelerator()
    return accelerator.distributed_type.value, dist.get_backend(), str(accelerator.device)


@pytest.mark.parametrize("mapped", [True, False])
@needs_newer_torch
def test_accelerate_chooses_the_npu(mapped):
    pytest.importorskip("accelerate")
    store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    as_torchrun = {"MASTER_ADDR": "127.0.0.1", "TORCHELASTIC_USE_AGENT_STORE": "True"}
    env = {**as_torchrun, "TORCHELASTIC_RESTART_COUNT": "0"}
    states = run_ranks(accelerator_state, 2, store.port, mapped, backend=None, env=env)
    assert states == [("MULTI_NPU", "hccl", "npu:0"), ("MULTI_NPU", "hccl", "npu:1")]


@needs_newer_torch
def test_a_gpt_written_for_cuda_trains_and_resumes(tmp_path):
    script = Path(__file__).with_name("gpt_for_cuda.py")
    done = torchrun(script, tmp_path, "4", "2", "+4", timeout=400)
    unbroken, first_half, second_half = json.loads(done.stdout)
    losses = unbroken.pop("losses")
    assert losses[-1] < losses[0] / 4
    assert first_half["losses"] + second_half["losses"] == losses
    assert unbroken == {
        "logits": "torch.float16",
        "scale": 256 * 2 ** (len(losses) // 3),
        "fused": True,
        "pinned": True,
        "device": "npu:1",
        "backend": "hccl",
    }
    assert "Disabling" not in done.stderr
