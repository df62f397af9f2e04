"""What c10d offers to code for NCCL. The groups have one rank, and nothing reaches HCCL."""

import pytest
import torch
import torch.distributed as dist

since = pytest.mark.since


@pytest.fixture
def start(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    yield lambda backend, **options: dist.init_process_group(
        backend, store=dist.HashStore(), rank=0, world_size=1, **options
    )
    dist.destroy_process_group()


def test_nccl_is_available():
    assert dist.is_nccl_available() and dist.is_backend_available("nccl")
    assert dist.Backend("cpu:gloo,cuda:nccl") == "cpu:gloo,npu:hccl"


def test_a_group_is_made_with_nccls_options(start):
    options = dist.ProcessGroupNCCL.Options(is_high_priority_stream=True)
    assert options.is_high_priority_stream
    assert not dist.ProcessGroupNCCL.Options().is_high_priority_stream
    with pytest.warns(UserWarning, match="HCCL ignores NCCL's config.max_ctas"):
        options.config.max_ctas = 8
    assert options.config.max_ctas == 8 != dist.ProcessGroupNCCL.Options().config.max_ctas
    start("nccl", pg_options=options)
    group = dist.new_group([0], backend=dist.Backend.NCCL, pg_options=options)
    assert isinstance(group._get_backend(torch.device("cuda")), dist.ProcessGroupNCCL)


@since("2.7")
def test_a_gloo_groups_barrier_stays_on_the_host(start):
    start("nccl", device_id=torch.device("cuda:0"))
    group = dist.new_group(backend="gloo")
    in_gloo = group._get_backend(torch.device("cpu"))._get_sequence_number_for_group
    before = in_gloo()
    dist.barrier(group)
    dist.barrier(group, device_ids=[0], async_op=True).wait()
    assert in_gloo() == before + 2


@since("2.6")
def test_gather_takes_a_rank_in_the_group(start):
    start("gloo")
    group, tensors, objects = dist.new_group([0]), [torch.zeros(1)], [None]
    dist.gather(torch.ones(1), tensors, group=group, group_dst=0)
    dist.gather_object("mine", objects, None, group, 0)
    assert (tensors[0].item(), objects) == (1, ["mine"])
    with pytest.raises(ValueError, match="both"):
        dist.gather(torch.ones(1), tensors, dst=0, group_dst=0)


@pytest.mark.parametrize(
    ("asked", "ours"), [("nccl", "hccl"), ("cpu:gloo,cuda:nccl", "cpu:gloo,npu:hccl")]
)
def test_the_backend_goes_by_both_names(start, asked, ours):
    start(asked)
    name = dist.get_backend()
    assert name == asked == name == ours and "nccl" in name and name != "gloo"
    assert str(name) == ours and name.endswith("nccl")
    truth = eval("dist.get_backend()", {"__name__": "accelerate.state", "dist": dist})
    assert truth == ours and truth != asked
    assert dist.get_backend(dist.new_group([0], backend=name)) == asked
    assert dist.get_backend(group=dist.new_group([0], backend="gloo")) not in ("nccl", "hccl")


@since("2.4")
def test_compiled_code_hears_the_backends_two_names(start):
    start("nccl")
    step = torch.compile(lambda x: x + (dist.get_backend() == "nccl"), backend="eager")
    assert step(torch.zeros(1)).item() == 1
