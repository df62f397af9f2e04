"""`torch.profiler`, as a script for CUDA uses it."""

import gzip
import json

import pytest
import torch
from torch.profiler import ProfilerActivity

since = pytest.mark.since
BOTH = [ProfilerActivity.CPU, ProfilerActivity.CUDA]


def work(times):
    with torch.profiler.record_function("work"):
        for _ in range(times):
            torch.mm(torch.ones(2, 3), torch.ones(3, 4))


def counts(profiler):
    return {average.key: average.count for average in profiler.key_averages()}


def test_tables_events_and_traces(tmp_path):
    with torch.profiler.profile(activities=BOTH, record_shapes=True) as profiler:
        work(3)
    assert (counts(profiler)["aten::mm"], counts(profiler)["work"]) == (3, 1)
    assert "aten::mm" in profiler.key_averages().table(sort_by="cuda_time_total", row_limit=50)
    by_shape = profiler.key_averages(group_by_input_shape=True, group_by_stack_n=0)
    assert [row.input_shapes for row in by_shape if row.key == "aten::mm"] == [[[2, 3], [3, 4]]]
    product = next(event for event in profiler.events() if event.name == "aten::mm")
    assert product.input_shapes == [[2, 3], [3, 4]] and product.cpu_parent.name == "work"
    assert 0 < product.cpu_time_total < product.cpu_parent.cpu_time_total
    profiler.export_chrome_trace(path=str(tmp_path / "trace.json.gz"))
    trace = json.loads(gzip.decompress((tmp_path / "trace.json.gz").read_bytes()))
    assert '"aten::mm"' in json.dumps(trace)


def test_the_supported_activities_include_the_card():
    assert torch.profiler.supported_activities() > {ProfilerActivity.CPU}


@since("2.5")
@pytest.mark.parametrize(("accumulates", "expected"), [(False, [2, 4]), (True, [2, 6])])
def test_a_schedule_with_a_handler(accumulates, expected):
    seen = []
    with torch.profiler.profile(
        activities=BOTH,
        schedule=torch.profiler.schedule(wait=0, warmup=1, active=1, repeat=2),
        on_trace_ready=lambda done: seen.append(counts(done)["aten::mm"]),
        acc_events=accumulates,
    ) as profiler:
        for times in (1, 2, 3, 4):
            work(times)
            profiler.step()
    assert seen == expected


@since("2.6")
def test_a_schedule_that_skips_its_first_wait():
    schedule = torch.profiler.schedule(wait=2, warmup=1, active=1, skip_first=1, skip_first_wait=1)
    kinds = torch.profiler.ProfilerAction
    expected = [kinds.NONE, kinds.WARMUP, kinds.RECORD_AND_SAVE, kinds.NONE, kinds.NONE]
    assert [schedule(step) for step in range(5)] == expected


@pytest.mark.filterwarnings("ignore:.*use_gzip")
def test_the_tensorboard_handler_writes_a_trace(tmp_path):
    handler = torch.profiler.tensorboard_trace_handler(str(tmp_path / "log"), "worker", True)
    with torch.profiler.profile(activities=BOTH, on_trace_ready=handler):
        work(1)
    traces = [path for path in tmp_path.glob("log/**/*trace*.json*") if "worker" in str(path)]
    assert len(traces) == 1
