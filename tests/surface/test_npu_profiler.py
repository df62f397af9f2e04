import csv
import json
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torch_npu_go  # noqa: F401
from support.processes import run_ranks

# isort: split
import torch_npu


def events_in(path):
    return json.loads(Path(path).read_text())["traceEvents"]


@pytest.mark.parametrize("names", [["CPU", "NPU"], ["NPU"]])
def test_torchs_profiler_gives_npu_time_only_to_npu_ops(names, tmp_path):
    x = torch.ones(64, 64, device="npu:1")
    activities = [getattr(torch.profiler.ProfilerActivity, name) for name in names]
    with torch.profiler.profile(activities=activities, record_shapes=True) as profile:
        x @ x
        torch.ones(4).sin()
    times = {row.key: row.device_time_total for row in profile.key_averages()}
    assert times["aten::matmul"] == pytest.approx(times["aten::mm [npu:1]"])
    assert times["aten::matmul"] > 0 == times["aten::sin"]
    assert "Self NPU time total" in profile.key_averages().table()
    profile.export_chrome_trace(str(tmp_path / "trace.json"))
    assert "aten::mm [npu:1]" in {event["name"] for event in events_in(tmp_path / "trace.json")}


def test_handler_writes_the_active_steps_in_the_vendors_layout(tmp_path):
    x = torch.ones(8, 8, device="npu:1")
    with torch_npu.profiler.profile(
        schedule=torch_npu.profiler.schedule(wait=1, warmup=1, active=2, repeat=1),
        on_trace_ready=torch_npu.profiler.tensorboard_trace_handler(str(tmp_path), "worker"),
        experimental_config=torch_npu.profiler._ExperimentalConfig(mstx=True),
    ) as profile:
        for step in range(6):
            with torch.npu.mstx.annotate(f"step {step}"):
                x @ x
            profile.step()
    (results,) = tmp_path.glob("worker_*_ascend_pt/ASCEND_PROFILER_OUTPUT")
    events = events_in(results / "trace_view.json")
    assert {e["name"] for e in events if e["name"].startswith("step ")} == {"step 2", "step 3"}
    (lane,) = (e["pid"] for e in events if e.get("args") == {"name": "Ascend Hardware npu:1"})
    assert [e["name"] for e in events if e["pid"] == lane and e["ph"] == "X"] == ["aten::mm"] * 2
    rows = csv.DictReader((results / "kernel_details.csv").read_text().splitlines())
    assert [(row["Device_id"], row["Name"]) for row in rows] == [("1", "aten::mm")] * 2


def profile_a_collective(rank, folder):
    with torch_npu.profiler.profile() as profile:
        torch.distributed.all_reduce(torch.ones(4, device="npu") * 2)
    profile.export_chrome_trace(f"{folder}/{rank}.json")


def test_trace_shows_collectives(tmp_path):
    run_ranks(profile_a_collective, 2, tmp_path)
    for rank in range(2):
        names = {event["name"] for event in events_in(tmp_path / f"{rank}.json")}
        assert {"hccl:all_reduce", "aten::mul"} <= names


@pytest.mark.filterwarnings("ignore:Profiler won't be using warmup")
@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.fixed_dictionaries(
        {"active": st.integers(1, 3)}
        | dict.fromkeys(
            ["wait", "warmup", "repeat", "skip_first", "skip_first_wait"], st.integers(0, 2)
        )
    )
)
def test_schedule_agrees_with_torchs(counts):
    ours, torchs = torch_npu.profiler.schedule(**counts), torch.profiler.schedule(**counts)
    assert list(map(ours, range(25))) == list(map(torchs, range(25)))


def test_mstx_ranges_nest_and_bad_arguments_only_warn():
    mstx = torch.npu.mstx
    with torch_npu.profiler.profile() as profile:
        assert [mstx.range_push("outer"), mstx.range_push("inner")] == [0, 1]
        mstx.mark("here", torch.npu.current_stream(), domain="mine")
        assert [mstx.range_pop() for _ in range(3)] == [1, 0, -1]
        with pytest.warns(UserWarning, match="Invalid message"):
            assert mstx.range_start("") == 0
    (mark,) = (event for event in profile.events() if event.name == "mine: here")
    assert (mark.cpu_parent.name, mark.cpu_parent.cpu_parent.name) == ("inner", "outer")


def test_flops_counter_leaves_out_pauses():
    a, b = torch.ones(2, 3, device="npu"), torch.ones(3, 5, device="npu")
    counter = torch_npu.utils.FlopsCounter()
    for step in (counter.start, counter.pause, counter.resume):
        step()
        a @ b
    counts = counter.get_flops()
    counter.stop()
    each = 2 * 2 * 3 * 5
    assert (counts, counter.get_flops()) == ([2 * each, 3 * each], [0, 0])


def test_autograds_profiler_sees_npu_time_and_memory():
    x = torch.ones(64, 64, device="npu")
    with torch.autograd.profiler.profile(use_device="npu", profile_memory=True) as profile:
        kept = x @ x
        x.sin().cos()
    rows = {row.key: row for row in profile.key_averages()}
    assert rows["aten::mm"].device_time_total > 0
    assert rows["aten::mm"].device_memory_usage == kept.nbytes
    assert sum(row.self_device_memory_usage for row in rows.values()) == kept.nbytes


def test_metadata_stays_text(tmp_path):
    note = 'C:\\runs "one"\n'
    with torch_npu.profiler.profile() as profile:
        profile.add_metadata("note", note)
    profile.export_chrome_trace(str(tmp_path / "trace.json"))
    assert json.loads((tmp_path / "trace.json").read_text())["note"] == note


def test_stacks_name_the_function_that_ran_an_op(tmp_path):
    def square(x):
        return x @ x

    with torch_npu.profiler.profile(with_stack=True) as profile:
        square(torch.ones(64, 64, device="npu"))
    profile.export_stacks(str(tmp_path / "stacks"))
    assert "square" in (tmp_path / "stacks").read_text()
