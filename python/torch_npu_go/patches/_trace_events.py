"""Turns the vendor's Chrome trace into the events of PyTorch's profiler.

In the trace, a host op is a span of category `cpu_op`. A flow named `torch_to_npu` joins the start
of an op to the start of a kernel that it launched.
"""

from decimal import Decimal
from typing import Any

import torch
from torch._C._autograd import DeviceType
from torch.autograd.profiler_util import EventList, FunctionEvent

# Scripts sort by CUDA's columns. Before 2.4, naming no device meant CUDA.
_DEVICE = "cuda" if torch.__version__ >= "2.4" else None


def read(trace: list[dict[str, Any]]) -> list[FunctionEvent]:
    spans = [record for record in trace if record["ph"] == "X"]
    # Times are microseconds since 1970, too many digits for a float.
    origin = min((Decimal(span["ts"]) for span in spans), default=Decimal(0))
    events: list[FunctionEvent] = []

    def add(span: dict[str, Any], device_type: Any) -> FunctionEvent:
        start = float(Decimal(span["ts"]) - origin)
        event = FunctionEvent(
            id=len(events),
            name=span["name"],
            thread=span["tid"],
            start_us=start,
            end_us=start + float(span["dur"]),
            input_shapes=_shapes(span.get("args") or {}),
            stack=[],
            use_device=_DEVICE,
            device_type=device_type,
        )
        events.append(event)
        return event

    ops = {_place(span): add(span, DeviceType.CPU) for span in spans if span.get("cat") == "cpu_op"}
    others = {_place(span): span for span in spans if span.get("cat") != "cpu_op"}
    flows = [record for record in trace if record.get("name") == "torch_to_npu"]
    launchers = {flow["id"]: ops.get(_place(flow)) for flow in flows if flow["ph"] == "s"}
    for flow in flows:
        if flow["ph"] == "f" and (kernel := others.get(_place(flow))):
            add(kernel, DeviceType.CUDA)
            if op := launchers.get(flow["id"]):
                op.append_kernel(kernel["name"], 0, float(kernel["dur"]))
    tree = listed(sorted(events, key=lambda event: (event.time_range.start, -event.time_range.end)))
    tree._build_tree()
    return list(tree)


def listed(events: list[FunctionEvent]) -> EventList:
    """A list of events that `read` has already given their parents and children."""
    found = EventList(events, use_device=_DEVICE)
    found._tree_built = True
    return found


def _place(record: dict[str, Any]) -> tuple[object, ...]:
    return record["pid"], record["tid"], Decimal(record["ts"])


def _shapes(arguments: dict[str, Any]) -> list[list[int]]:
    if "Input Dims" not in arguments:
        return []
    shapes = arguments["Input Dims"].split(";")
    return [[int(size) for size in shape.split(",") if size.strip().isdigit()] for shape in shapes]
