"""Teaches torch's profiler the NPU.

The adapter marks each kernel as a range within its op (shim/launch/observers.h). Here those ranges
become the NPU time of torch's events and tables.
"""

import functools
import re
from typing import Any

import torch
from torch.autograd.profiler import profile

KERNEL_MARK = re.compile(r"(?P<op>\S+) \[npu:(?P<device>\d+)\]")


def install() -> None:
    activities: Any = torch.profiler.ProfilerActivity
    if not hasattr(activities, "PrivateUse1"):
        return
    if not hasattr(activities, "NPU"):
        activities.NPU = activities.PrivateUse1
    construct, parse = profile.__init__, profile._parse_kineto_results

    @functools.wraps(construct)
    def construct_with_host(self: profile, *args: Any, **options: Any) -> None:
        # Kernels run on the host's threads, so they are seen only where those are watched.
        if options.get("use_device") == "npu":
            options.update(use_cpu=True, use_kineto=True)
        construct(self, *args, **options)

    @functools.wraps(parse)
    def parse_with_kernels(self: profile, *args: Any, **options: Any) -> Any:
        events = parse(self, *args, **options)
        for event in events if self.use_device == "npu" else ():
            if (mark := KERNEL_MARK.fullmatch(event.name)) and not event.kernels:
                event.append_kernel(mark["op"], int(mark["device"]), event.time_range.elapsed_us())
                # Of the host's events, only those so flagged count in a table's total.
                event.is_legacy = True
        return events

    profile.__init__ = construct_with_host  # type: ignore[method-assign]
    profile._parse_kineto_results = parse_with_kernels  # type: ignore[method-assign]
