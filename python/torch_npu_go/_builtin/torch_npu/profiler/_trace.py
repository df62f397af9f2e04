"""Turns torch's Chrome trace into the vendor's timeline and tables."""

import csv
import gzip
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from torch_npu_go._builtin.bridge.kernel_marks import KERNEL_MARK

_Event = dict[str, Any]

# Above every Linux process id, so that a device's lane is never a process's.
_FIRST_DEVICE_PID = 1 << 23


def _kernels(trace: dict[str, Any]) -> Iterator[tuple[_Event, str, int]]:
    for event in trace["traceEvents"]:
        if event.get("ph") == "X" and (mark := KERNEL_MARK.fullmatch(event["name"])):
            yield event, mark["op"], int(mark["device"])


def write_timeline(trace: dict[str, Any], path: Path) -> None:
    """Write the trace with each kernel moved from its thread to a lane of its device."""
    moved: dict[int, _Event] = {}
    lanes: dict[int, _Event] = {}
    for event, op, device in _kernels(trace):
        pid = _FIRST_DEVICE_PID + device
        moved[id(event)] = {**event, "name": op, "cat": "kernel", "pid": pid}
        title = {"name": f"Ascend Hardware npu:{device}"}
        lanes[device] = {"ph": "M", "name": "process_name", "pid": pid, "tid": 0, "args": title}
    events = [moved.get(id(event), event) for event in trace["traceEvents"]]
    text = json.dumps({**trace, "traceEvents": [*events, *lanes.values()]}).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)


def write_tables(trace: dict[str, Any], folder: Path) -> None:
    kernels = list(_kernels(trace))
    _write_table(
        folder / "kernel_details.csv",
        ["Device_id", "Name", "Start Time(us)", "Duration(us)"],
        ([device, op, event["ts"], event["dur"]] for event, op, device in kernels),
    )
    durations = defaultdict(list)
    for event, op, device in kernels:
        durations[device, op].append(event["dur"])
    _write_table(
        folder / "op_statistic.csv",
        ["Device_id", "OP Type", "Count", "Total Time(us)", "Min Time(us)", "Max Time(us)"],
        ([*key, len(d), round(sum(d), 3), min(d), max(d)] for key, d in durations.items()),
    )
    _write_table(
        folder / "operator_details.csv",
        ["Name", "Input Shapes", "Host Total Duration(us)"],
        (
            [event["name"], event["args"].get("Input Dims", ""), event["dur"]]
            for event in trace["traceEvents"]
            if event.get("cat") == "cpu_op" and not KERNEL_MARK.fullmatch(event["name"])
        ),
    )


def _write_table(path: Path, header: list[str], rows: Iterable[list[Any]]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
