import time

import pytest
import torch

import torch_npu_go  # noqa: F401


def test_stream_context_selects_its_device_and_restores_both():
    side, default = torch.npu.Stream(1), torch.npu.default_stream(1)
    context = torch.npu.stream(side)
    with torch.npu.device(0):
        with context, context, torch.npu.stream(None):
            assert torch.npu.current_device() == 1
            assert torch.npu.current_stream() == side == torch.accelerator.current_stream()
        assert torch.npu.current_device() == 0
    assert torch.npu.current_stream(1) == default != side
    assert len({side, default, torch.npu.current_stream(1)}) == 2


def test_streams_have_the_vendors_ids_and_handles():
    stream = torch.npu.Stream()
    assert (stream.stream_id >> 5, torch.npu.Stream(priority=-1).stream_id >> 5) == (3, 4)
    assert torch.npu.ExternalStream(stream.npu_stream) == stream
    with pytest.raises(RuntimeError, match="not the npu_stream"):
        torch.npu.ExternalStream(0x1234)
    with pytest.raises(RuntimeError, match="ERR00007"):
        _ = stream.priority


def test_our_streams_and_events_mix_with_torchs():
    for stream in (torch.npu.Stream(), torch.Stream("npu")):
        for other in (torch.npu.Stream(), torch.Stream("npu")):
            stream.wait_stream(other)
            event = other.record_event()
            stream.wait_event(event)
            assert event.query() and event.device == stream.device
    x = torch.ones(2, device="npu")
    x.record_stream(torch.npu.Stream())


@pytest.mark.parametrize("new_stream", [torch.npu.Stream, torch.Stream])
@pytest.mark.parametrize("first", [torch.npu.Event, torch.Event])
@pytest.mark.parametrize("second", [torch.npu.Event, torch.Event])
def test_any_stream_records_awaits_and_times_any_event(new_stream, first, second):
    stream, start, end = new_stream(), first(enable_timing=True), second(enable_timing=True)
    assert stream.record_event(event=start) is start
    time.sleep(0.002)
    end.record(stream)
    end.wait(stream)
    stream.wait_event(start)
    end.synchronize()
    assert start.elapsed_time(end) >= 2 and end.elapsed_time(start) <= -2


@pytest.mark.skipif(not hasattr(torch.Stream, "native_handle"), reason="this torch has no handles")
def test_torchs_handle_of_a_stream_is_ours():
    stream = torch.npu.Stream(3)
    assert stream.native_handle == stream.npu_stream


def test_events_time_the_work_between_them():
    start, end = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
    assert start.npu_event == 0 and start.query()
    before = time.monotonic()
    start.record()
    with pytest.raises(RuntimeError, match="Both events must be recorded"):
        start.elapsed_time(end)
    time.sleep(0.02)
    end.record()
    end.synchronize()
    assert 20 <= start.elapsed_time(end) <= (time.monotonic() - before) * 1000
    assert end.recorded_time() - start.recorded_time() >= 20_000
    with pytest.raises(RuntimeError, match="enable_timing"):
        start.elapsed_time(torch.npu.current_stream().record_event())
    with pytest.raises(RuntimeError, match="does not match"):
        start.record(torch.npu.Stream(start.device.index + 1))


@pytest.mark.parametrize("waits", [torch.Tensor.item, torch.Tensor.cpu, torch.nonzero])
def test_sync_debug_mode_finds_the_ops_that_wait(waits):
    x = torch.ones(1, device="npu")
    try:
        torch.npu.set_sync_debug_mode("warn")
        with pytest.warns(UserWarning, match="synchronizing"):
            waits(x)
        torch.npu.set_sync_debug_mode(2)
        assert torch.npu.get_sync_debug_mode() == 2
        (x + 1).to("cpu", non_blocking=True)
        with pytest.raises(RuntimeError, match="synchronizing"):
            waits(x)
        with pytest.raises(RuntimeError, match="expected one of"):
            torch.npu.set_sync_debug_mode("loud")
    finally:
        torch.npu.set_sync_debug_mode("default")


@pytest.mark.parametrize("name", ["synchronize", "current_stream", "Stream", "set_device"])
@pytest.mark.parametrize("index", [8, 256, 2**64 + 1])
def test_a_missing_device_is_refused_and_never_wraps_round(name, index):
    with pytest.raises(RuntimeError, match=str(index)):
        getattr(torch.npu, name)(index)


@pytest.mark.parametrize("arguments", [{"priority": None}, {"priority": 0.5}, {"priorty": -1}])
def test_stream_refuses_bad_arguments(arguments):
    with pytest.raises(TypeError):
        torch.npu.Stream(**arguments)
