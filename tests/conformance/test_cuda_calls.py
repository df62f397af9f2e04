"""Devices, tensors, streams, memory, random state and mixed precision."""

import io
import pickle
import warnings
from unittest import mock

import pytest
import torch
import torch._dynamo

since = pytest.mark.since
CARD_1 = torch.device("npu:1")
NAMES_OF_CARD_1 = [1, "cuda:1", torch.device("cuda", 1), torch.device("cuda:1")]
NAMES_OF_THE_CURRENT_CARD = [None, "cuda", torch.device("cuda")]
MIB = 1 << 20


def allocate(size, device="cuda"):
    return torch.empty(size, dtype=torch.uint8, device=device)


def moved_every_way(device):
    x = torch.arange(4.0)
    layers = [torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2), torch.nn.LazyLinear(2)]
    weight = layers[0].weight.tolist()
    model = torch.nn.Sequential(*layers)
    assert model.cuda(device) is model and layers[0].weight.cpu().tolist() == weight
    moved = [x.cuda(device), x.cuda(device=device, non_blocking=True)]
    assert [each.cpu().tolist() for each in moved] == [[0, 1, 2, 3]] * 2
    by_keyword = torch.nn.Linear(2, 2).cuda(device=device).bias
    return {each.device for each in (*moved, *model.parameters(), *model.buffers(), by_keyword)}


@pytest.mark.parametrize("device", NAMES_OF_CARD_1, ids=repr)
def test_data_goes_to_the_named_card(device):
    assert moved_every_way(device) == {CARD_1}
    assert torch.ones(1).to(device).device == CARD_1
    assert torch.nn.Linear(1, 1).to(device).weight.device == CARD_1
    assert torch.cuda.current_device() == 0
    torch.cuda.set_device(device)
    assert moved_every_way(0) == {torch.device("npu:0")}


@pytest.mark.parametrize("device", NAMES_OF_THE_CURRENT_CARD, ids=repr)
def test_data_goes_to_the_current_card(device):
    with torch.cuda.device(1):
        assert moved_every_way(device) == {CARD_1}
    assert torch.cuda.current_device() == 0


@pytest.mark.parametrize("data", [torch.ones(1), torch.nn.Linear(1, 1)], ids=["tensor", "module"])
def test_the_cpu_is_no_cuda_device(data):
    with pytest.raises(RuntimeError, match="Invalid device, must be cuda device"):
        data.cuda("cpu")


def test_the_answers_to_is_this_cuda():
    x = torch.ones(1).cuda()
    assert torch.cuda.is_available() and torch.cuda.is_initialized()
    assert torch.cuda.device_count() >= 2
    assert x.is_cuda and x.device.type == "cuda" and not x.cpu().is_cuda
    assert isinstance(x.device, torch.device)
    assert not eval("torch.cuda.is_available()", {"__name__": "accelerate.state", "torch": torch})


@pytest.mark.parametrize("device", NAMES_OF_CARD_1 + NAMES_OF_THE_CURRENT_CARD, ids=repr)
def test_queries_take_every_name_of_a_device(device):
    torch.cuda.set_device(1)
    kept, cuda = allocate(MIB), torch.cuda
    properties = cuda.get_device_properties(device=device)
    free, total = cuda.mem_get_info(device=device)
    assert 0 < free <= total == properties.total_memory
    assert cuda.get_device_name(device=device) == properties.name != ""
    assert cuda.get_device_capability(device=device) == (properties.major, properties.minor)
    assert (properties.multi_processor_count, properties.warp_size) in [(40, 32), (48, 32)]
    assert cuda.current_stream(device=device).device == CARD_1
    assert cuda.default_stream(device=device).device == CARD_1
    assert cuda.synchronize(device=device) is None
    assert 0 <= cuda.utilization(device=device) <= 100
    cuda.reset_peak_memory_stats(device=device)
    allocated = cuda.memory_allocated(device=device)
    assert kept.nbytes <= allocated == cuda.max_memory_allocated(device=device)
    assert allocated == cuda.memory_stats(device=device)["allocated_bytes.all.current"]
    assert allocated <= cuda.memory_reserved(device=device) <= cuda.max_memory_reserved(device)
    assert "Allocated memory" in cuda.memory_summary(device=device, abbreviated=True)


def test_peers_and_a_device_of_a_tensor():
    assert torch.cuda.can_device_access_peer(device=0, peer_device="cuda:1") is True
    with torch.cuda.device_of(obj=allocate(1, "cuda:1")):
        assert torch.cuda.current_device() == 1


@since("2.3")
@pytest.mark.filterwarnings("error")
def test_bfloat16_is_supported_either_way():
    assert torch.cuda.is_bf16_supported(including_emulation=False) is True
    assert torch.cuda.is_bf16_supported(False) is torch.cuda.is_bf16_supported() is True


@since("2.6")
def test_memory_in_use_on_the_whole_card():
    free, total = torch.cuda.mem_get_info()
    assert torch.cuda.device_memory_used("cuda") == total - free


@pytest.mark.parametrize("name", ["temperature", "power_draw", "clock_rate", "memory_usage"])
def test_a_query_with_no_counterpart_says_so(name):
    with pytest.raises(NotImplementedError, match=f"torch.cuda.{name} is unsupported on an NPU"):
        getattr(torch.cuda, name)(device=0)


def test_legacy_tensor_types():
    x = torch.ones(2, dtype=torch.int64).type("torch.cuda.LongTensor")
    assert x.is_cuda and x.cpu().tolist() == [1, 1]
    assert isinstance(x, torch.cuda.LongTensor) and not isinstance(x, torch.cuda.FloatTensor)
    assert torch.cuda.FloatTensor([1, 2]).cpu().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("map_location", "expected"), [(None, 1), ("cuda:0", 0), ({"cuda:1": "cuda:0"}, 0)], ids=repr
)
def test_a_checkpoint_from_a_gpu(map_location, expected):
    file = io.BytesIO()
    with mock.patch("torch.serialization._package_registry", [(0, lambda _: "cuda:1", None)]):
        torch.save(torch.arange(3.0), file)
    loaded = torch.load(io.BytesIO(file.getvalue()), map_location)
    assert (loaded.device, loaded.cpu().tolist()) == (torch.device("npu", expected), [0, 1, 2])


@pytest.mark.parametrize("select", ["stream", "StreamContext"])
def test_streams_and_events(select):
    stream = torch.cuda.Stream(device="cuda:1", priority=0)
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(True, False, False)
    with getattr(torch.cuda, select)(stream=stream):
        assert torch.cuda.current_stream() == stream and torch.cuda.current_device() == 1
        start.record()
        stream.wait_stream(stream=torch.cuda.default_stream())
        assert stream.record_event(event=end) is end
    assert torch.cuda.current_stream() == torch.cuda.default_stream(0)
    end.synchronize()
    assert end.query() and stream.query() and start.elapsed_time(end_event=end) > 0
    assert isinstance(stream.record_event(), torch.cuda.Event)
    assert isinstance(torch.cuda.current_stream(), torch.cuda.Stream)
    assert stream.cuda_stream != torch.cuda.default_stream(1).cuda_stream
    assert torch.cuda.is_current_stream_capturing() is False


def test_a_stream_context_is_one_class_under_both_names():
    stream = torch.cuda.Stream()
    context = torch.cuda.stream(stream)
    if hasattr(torch.npu, "StreamContext"):  # not in 2.4.0
        assert type(context) is torch.cuda.StreamContext is torch.npu.StreamContext
    with torch.cuda.StreamContext(stream):
        assert torch.cuda.current_stream() == stream


def test_the_priority_of_a_stream():
    assert torch.cuda.Stream(priority=-1).priority == -1


@since("2.8")
def test_an_argument_that_changes_the_result_raises_unless_it_has_its_default():
    assert torch.cuda.Event(external=False).query()
    with pytest.raises(NotImplementedError, match=r"Event\(external=...\) has no counterpart"):
        torch.cuda.Event(False, False, False, True)
    with pytest.raises(TypeError, match="unexpected keyword argument 'eternal'"):
        torch.cuda.Event(eternal=True)


def test_an_external_stream():
    stream = torch.cuda.Stream()
    assert torch.cuda.ExternalStream(stream.cuda_stream, device=0).cuda_stream == stream.cuda_stream


def test_a_graph_is_set_up():
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    by_position = torch.cuda.graph(graph, torch.cuda.graph_pool_handle(), stream, "relaxed")
    assert issubclass(torch.npu.graph, torch.cuda.graph)
    by_keyword = torch.cuda.graph(cuda_graph=graph, capture_error_mode="relaxed")
    assert by_position.capture_error_mode == by_keyword.capture_error_mode == "relaxed"
    assert by_position.capture_stream == stream and not graph.auto_dispatch_capture
    if torch.__version__ >= "2.8":
        with pytest.warns(UserWarning, match="keep_graph=.* is ignored"):
            assert isinstance(torch.cuda.CUDAGraph(keep_graph=True), torch.cuda.CUDAGraph)


def test_the_allocator_counts_caches_and_lets_go():
    torch.cuda.empty_cache()
    allocated, reserved = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    kept = allocate(64 * MIB)
    assert torch.cuda.memory_allocated() - allocated >= 64 * MIB
    assert kept.data_ptr() in [segment["address"] for segment in torch.cuda.memory_snapshot()]
    del kept
    assert torch.cuda.memory_allocated() == allocated and torch.cuda.memory_reserved() > reserved
    torch.cuda.empty_cache()
    torch.cuda.ipc_collect()
    assert torch.cuda.memory_reserved() == reserved
    address = torch.cuda.caching_allocator_alloc(size=MIB, device=0)
    assert torch.cuda.memory_allocated() - allocated >= MIB
    torch.cuda.caching_allocator_delete(mem_ptr=address)
    assert torch.cuda.memory_allocated() == allocated


def test_running_out_of_memory():
    with pytest.raises(torch.cuda.OutOfMemoryError, match="out of memory"):
        try:
            torch.cuda.set_per_process_memory_fraction(fraction=0.001, device="cuda:0")
            allocate(256 * MIB)
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0)


@since("2.6")
def test_the_memory_fraction_is_read_back():
    assert torch.cuda.get_per_process_memory_fraction(device=0) == 1


@since("2.7")
def test_host_memory_statistics():
    pinned = torch.ones(1024).pin_memory()
    assert pinned.is_pinned() and max(torch.cuda.host_memory_stats().values()) >= pinned.nbytes


@since("2.7")
def test_a_memory_pool_takes_the_allocations():
    outside, pool = allocate(3 * MIB), torch.cuda.MemPool(allocator=None)
    with torch.cuda.use_mem_pool(pool=pool, device=0):
        inside = allocate(3 * MIB)
    assert [segment["address"] for segment in pool.snapshot()] == [inside.data_ptr()]
    del inside, outside


@since("2.8")
def test_an_argument_that_only_tunes_is_at_worst_dropped_with_a_warning():
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        pool = torch.cuda.MemPool(None, True)
    assert torch.cuda.memory_snapshot(mempool_id=pool.id) == []
    assert all("use_on_oom" in str(w.message) and w.filename == __file__ for w in warned)
    with pytest.warns(UserWarning, match="is ignored") as warned:
        torch.cuda.caching_allocator_enable(False)
    assert warned[0].filename == __file__


@pytest.mark.parametrize(
    ("on", "off"),
    [
        ({"enabled": "all", "max_entries": 100}, None),
        (
            {"enabled": True, "trace_alloc_max_entries": 100, "trace_alloc_record_context": True},
            False,
        ),
    ],
    ids=["current", "legacy"],
)
def test_the_history_of_memory(on, off):
    torch.cuda.memory._record_memory_history(**on)
    try:
        kept = allocate(MIB)
        snapshot = pickle.loads(pickle.dumps(torch.cuda.memory._snapshot(device=0)))
    finally:
        torch.cuda.memory._record_memory_history(off)
    allocations = [event for event in snapshot["device_traces"][0] if event["action"] == "alloc"]
    assert allocations[-1]["addr"] == kept.data_ptr()


def test_random_state():
    torch.cuda.manual_seed_all(seed=5)
    state = torch.cuda.get_rng_state(device="cuda:1")
    torch.cuda.manual_seed(seed=6)
    assert [generator.initial_seed() for generator in torch.cuda.default_generators[:2]] == [6, 5]
    torch.cuda.set_rng_state(new_state=state, device="cuda")
    assert torch.cuda.initial_seed() == 5 and state.dtype == torch.uint8
    assert len(torch.cuda.get_rng_state_all()) == torch.cuda.device_count()
    assert torch.Generator("cuda:1").device == CARD_1


@pytest.mark.filterwarnings("ignore::FutureWarning", "error:.*Disabling")
def test_mixed_precision_switches_on():
    for autocast in (
        torch.autocast("cuda", torch.bfloat16),
        torch.cuda.amp.autocast(True, torch.bfloat16),
    ):
        with autocast:
            assert torch.is_autocast_enabled() and torch.get_autocast_gpu_dtype() == torch.bfloat16
        assert not torch.is_autocast_enabled()
    assert torch.cuda.amp.GradScaler(8.0, 2.0, 0.5, 2000, True).get_scale() == 8
    assert not torch.cuda.amp.GradScaler(8.0, 2.0, 0.5, 2000, False).is_enabled()


@since("2.3")
@pytest.mark.filterwarnings("error:.*Disabling")
def test_scalers_take_a_device():
    from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

    for kind in (torch.amp.GradScaler, ShardedGradScaler):
        scalers = kind("cuda", 8.0), kind(device="cuda", init_scale=8.0), kind(init_scale=8.0)
        assert [(s.is_enabled(), s.get_scale()) for s in scalers] == [(True, 8)] * 3


def test_nvtx_ranges_nest():
    assert [torch.cuda.nvtx.range_push("outer"), torch.cuda.nvtx.range_push("inner")] == [0, 1]
    torch.cuda.nvtx.mark("mark")
    assert [torch.cuda.nvtx.range_pop(), torch.cuda.nvtx.range_pop()] == [1, 0]


@pytest.mark.parametrize(
    "question",
    [
        lambda x: torch.cuda.is_available(),
        lambda x: x.is_cuda,
        lambda x: x.device.type == "cuda",
        lambda x: x.type() == "torch.cuda.ByteTensor",
        lambda x: torch.cuda.device_count() >= 2 and torch.cuda.is_bf16_supported(),
    ],
    ids=["is_available", "is_cuda", "type", "legacy_type", "queries"],
)
def test_compiled_code_gets_the_same_answers(question):
    torch._dynamo.reset()
    compiled = torch.compile(lambda x, y: y + 1 if question(x) else y - 1, backend="eager")
    assert compiled(allocate(1), torch.zeros(1)).item() == 1


def test_a_legacy_type_goes_by_both_names():
    name = allocate(1).type()
    assert name == "torch.cuda.ByteTensor" and name in ["torch.npu.ByteTensor"] and "cuda" in name
    assert name != "torch.cuda.FloatTensor" and name != "torch.ByteTensor"
    assert torch.ones(1, dtype=torch.uint8).type(name).device == torch.device("cuda:0")
    assert type(pickle.loads(pickle.dumps(name))) is str is type(torch.ones(1).type())
    truth = eval("x.type()", {"__name__": "deepspeed.runtime", "x": allocate(1)})
    assert truth == "torch.npu.ByteTensor" and truth != "torch.cuda.ByteTensor"


def test_the_raw_handle_of_the_current_stream():
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        assert torch._C._cuda_getCurrentRawStream(0) == side.cuda_stream
    handle = torch._C._cuda_getCurrentRawStream(0)
    assert handle == torch.cuda.current_stream().cuda_stream != side.cuda_stream
