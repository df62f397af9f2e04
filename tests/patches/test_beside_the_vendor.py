"""What concerns the vendor's runtime and needs no CANN. tests/vendor_wheels has the rest."""

import zipfile

from support.processes import run_python
from support.wheels import vendor_wheel
from torch_npu_go.patches import _trace_events


def test_the_builtin_runtime_can_be_chosen_beside_the_vendors(tmp_path):
    with zipfile.ZipFile(vendor_wheel("2.14.0")) as wheel:
        loaded_first = [n for n in wheel.namelist() if "-info/" in n or n.count("/") == 1]
        wheel.extractall(tmp_path, loaded_first)
    done = run_python(
        "import torch_npu_go, torch; print((torch.ones(1).cuda() + 1).item())",
        env={"PYTHONPATH": str(tmp_path), "TORCH_NPU_GO_RUNTIME": "builtin"},
    )
    assert done.stdout.strip() == "2.0"


def test_a_cards_kernels_count_for_the_op_that_launched_them():
    def at(pid, start, **fields):
        return {"pid": pid, "tid": 1, "ts": f"17982238202820{start:02}.125", **fields}

    def launch(number, op, start, duration):
        flow = {"name": "torch_to_npu", "id": number, "cat": "async_npu"}
        kernel = at(2, start, ph="X", name="MatMulV2", dur=duration)
        return [kernel, at(1, op, ph="s", **flow), at(2, start, ph="f", **flow)]

    trace = [
        {"ph": "M", "name": "process_name", "pid": 1, "tid": 0},
        at(1, 2, ph="X", name="aten::mm", cat="cpu_op", dur=4.0, args={"Input Dims": "2,3;\r\n3"}),
        at(1, 0, ph="X", name="aten::linear", cat="cpu_op", dur=10.0, args={}),
        at(3, 3, ph="X", name="AscendCL@aclnnMm", dur=1.0),
        *launch(1, op=2, start=20, duration=30.0),
        *launch(2, op=2, start=50, duration=7.5),
    ]
    averages = _trace_events.listed(_trace_events.read(trace)).key_averages()
    times = {a.key: (a.count, a.self_cpu_time_total, a.device_time_total) for a in averages}
    assert times == {
        "aten::linear": (1, 6, 37.5),
        "aten::mm": (1, 4, 37.5),
        "MatMulV2": (2, 0, 37.5),
    }
    assert "Self CUDA time total: 37.500us" in averages.table(sort_by="cuda_time_total")
