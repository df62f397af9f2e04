"""The figures that users plan with. Each test has a fresh process, so they are exact."""

import pickle
import threading

import pytest
import torch

import torch_npu_go  # noqa: F401
from support.fresh import fresh

MIB = 1 << 20


def empty(size, device="npu"):
    return torch.empty(size, dtype=torch.uint8, device=device)


@fresh()
def test_asking_before_start_up_starts_nothing():
    assert torch.npu.memory_stats() == {}
    assert torch.npu.memory_allocated() == torch.npu.max_memory_reserved() == 0
    assert torch.npu.memory_snapshot() == []
    assert torch.npu.host_memory_stats()["active_bytes.current"] == 0
    torch.npu.empty_cache()
    torch.npu.host_empty_cache()
    assert not torch.npu.is_initialized()


@fresh()
def test_blocks_and_segments_have_the_vendors_sizes():
    for size, block, segment in [
        (1, 512, 2 * MIB),
        (480, 512, 2 * MIB),
        (512, 1024, 2 * MIB),
        (MIB - 32, MIB, 2 * MIB),
        (MIB, MIB + 512, 20 * MIB),
        (10 * MIB, 10 * MIB + 512, 12 * MIB),
        (11 * MIB, 12 * MIB, 12 * MIB),  # the rest is too small to split off
    ]:
        tensor = empty(size)
        assert (torch.npu.memory_allocated(), torch.npu.memory_reserved()) == (block, segment)
        assert torch.npu.memory_stats()["requested_bytes.all.current"] == size
        del tensor
        assert (torch.npu.memory_allocated(), torch.npu.memory_reserved()) == (0, segment)
        torch.npu.empty_cache()
        assert torch.npu.memory_reserved() == 0


@fresh(TORCH_NPU_GO_CHIP="950DT_9582")
def test_the_newest_chips_add_no_padding():
    tensor = empty(512)
    assert torch.npu.memory_allocated(tensor.device) == 512


@fresh()
def test_op_results_count_on_their_own_device_and_in_the_peak():
    x = torch.ones(1000, device="npu:1")
    y = x + x
    assert [torch.npu.memory_allocated(d) for d in (0, "npu:1", y.device)] == [0, 8192, 8192]
    del y
    assert torch.npu.max_memory_allocated(1) == 8192
    torch.npu.reset_peak_memory_stats(1)
    assert torch.npu.max_memory_allocated(1) == 4096
    assert torch.npu.memory_stats(1)["allocation.small_pool.freed"] == 1
    torch.npu.reset_accumulated_memory_stats(1)
    assert torch.npu.memory_stats(1)["allocation.small_pool.freed"] == 0
    with pytest.warns(DeprecationWarning, match="renamed"):
        assert torch.npu.memory_cached(1) == 2 * MIB
    with pytest.raises(RuntimeError, match="no npu:9"):
        torch.npu.memory_allocated(9)
    with pytest.raises(AssertionError, match="Invalid device id"):
        torch.npu.mem_get_info(9)


@pytest.mark.skipif(
    not hasattr(getattr(torch, "accelerator", None), "get_memory_info"),
    reason="this torch.accelerator lacks the memory functions",
)
@fresh(TORCH_NPU_GO_MEMORY="1g")
def test_torch_accelerator_gives_the_same_figures():
    kept, _ = empty(3 * MIB), empty(100)
    del _
    ours, generic = torch.npu.memory_stats(), torch.accelerator.memory_stats()
    assert {key: ours[key] for key in generic if key in ours and key != "max_split_size"} == {
        key: generic[key] for key in generic if key in ours and key != "max_split_size"
    }
    assert torch.accelerator.memory_allocated() == kept.numel() + 512
    torch.accelerator.empty_cache()
    torch.accelerator.reset_peak_memory_stats()
    assert torch.accelerator.max_memory_reserved() == 20 * MIB
    assert torch.accelerator.get_memory_info() == (1004 * MIB, 1024 * MIB)
    assert torch.npu.mem_get_info() == (1004 * MIB, 1024 * MIB)


@fresh()
def test_the_summary_is_a_table_of_the_statistics():
    kept = empty(3 * MIB - 32)
    lines = torch.npu.memory_summary(kept.device).splitlines()
    assert {len(line) for line in lines} == {77}
    assert "| Allocated memory      |    3072 KB |    3072 KB |    3072 KB |       0 B  |" in lines
    assert "from large pool" not in torch.npu.memory_summary(abbreviated=True)


@fresh()
def test_pinned_memory_is_counted_in_powers_of_two_and_reused():
    def figures():
        stats = torch.npu.host_memory_stats()
        return [stats[key] for key in ("active_bytes.current", "allocated_bytes.current")]

    pinned = torch.empty(1500, dtype=torch.uint8, pin_memory=True)
    address = pinned.data_ptr()
    assert figures() == [2048, 2048]
    del pinned
    assert figures() == [0, 2048]
    assert torch.empty(2000, dtype=torch.uint8, pin_memory=True).data_ptr() == address
    torch.npu.host_empty_cache()
    assert figures() == [0, 0]
    stats = torch.npu.host_memory_stats_as_nested_dict()
    assert stats["active_requests"] == {"current": 0, "peak": 1, "allocated": 2, "freed": 2}
    assert stats["num_host_alloc"] == stats["host_free_time"]["count"] == 1
    torch.npu.reset_peak_host_memory_stats()
    torch.npu.reset_accumulated_host_memory_stats()
    assert set(torch.npu.host_memory_stats().values()) == {0}
    assert torch.npu.memory_reserved() == 0


@fresh()
def test_a_snapshot_shows_who_allocated_what(tmp_path):
    from torch.cuda import _memory_viz

    torch.npu.memory._record_memory_history(max_entries=4)
    empty(50)
    kept = empty(100)
    torch.npu.memory._dump_snapshot(tmp_path / "snapshot.pickle")
    snapshot = pickle.loads((tmp_path / "snapshot.pickle").read_bytes())

    (segment,) = snapshot["segments"]
    used, idle = segment["blocks"]
    assert (used["address"], used["requested_size"]) == (kept.data_ptr(), 100)
    assert (idle["state"], idle["size"], idle["frames"]) == ("inactive", 2 * MIB - 512, [])
    line = empty.__code__.co_firstlineno + 1
    assert used["frames"][0] == {"name": "empty", "filename": __file__, "line": line}
    trace = snapshot["device_traces"][0]
    assert [e["action"] for e in trace] == ["alloc", "free_requested", "free_completed", "alloc"]
    assert trace[-1]["frames"] == used["frames"]
    assert "total_allocated: 100.0B" in _memory_viz.segsum(snapshot)
    assert "4 entries" in _memory_viz.trace(snapshot)

    torch.npu.memory._record_memory_history(True, trace_alloc_max_entries=1, clear_history=True)
    empty(1)
    assert len(torch.npu.memory._snapshot()["device_traces"][0]) == 1
    torch.npu.memory._record_memory_history(None)
    assert torch.npu.memory._snapshot()["device_traces"][0] == []
    with pytest.raises(ValueError, match="'state', 'all'"):
        torch.npu.memory._record_memory_history("everything")


@fresh()
def test_no_two_pools_have_the_same_id():
    ids = [(torch.npu.graph_pool_handle(), torch.npu.MemPool().id) for _ in range(2)]
    assert len({*ids[0], *ids[1]}) == 4


@fresh()
def test_a_private_pool_serves_one_thread_and_goes_with_its_object():
    pool, elsewhere = torch.npu.MemPool(), []
    with torch.npu.use_mem_pool(pool):
        assert pool.use_count() == 2
        inside = empty(100)
        thread = threading.Thread(target=lambda: elsewhere.append(empty(100)))
        thread.start()
        thread.join()
    elsewhere.append(empty(100))
    (segment,) = pool.snapshot()
    assert (segment["address"], segment["allocated_size"]) == (inside.data_ptr(), 512)
    del inside
    torch.npu.empty_cache()
    assert torch.npu.memory_reserved() == 4 * MIB
    del pool
    assert torch.npu.memory_reserved() == 2 * MIB


@fresh()
def test_raw_allocations_count_and_only_they_can_be_deleted():
    stream, tensor = torch.npu.Stream(), empty(1, "npu:1")
    address = torch.npu.caching_allocator_alloc(1024, stream=stream.npu_stream)
    assert torch.npu.memory_allocated() == 1536
    assert [s["stream"] for s in torch.npu.memory_snapshot()] == [stream.npu_stream, 0]
    torch.npu.caching_allocator_delete(address)
    assert torch.npu.memory_allocated() == 0
    for bad in (address, tensor.data_ptr()):
        with pytest.raises(RuntimeError, match="invalid device pointer"):
            torch.npu.caching_allocator_delete(bad)
    with pytest.raises(ValueError, match="Invalid memory size"):
        torch.npu.caching_allocator_alloc(-1)
    with pytest.raises(NotImplementedError, match="NPUPluggableAllocator"):
        torch.npu.NPUPluggableAllocator("allocator.so", "allocate", "free")
