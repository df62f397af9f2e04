"""Teaches torch's profiler the NPU.

The adapter marks each kernel as a range within its op (shim/launch/observers.h). Here those ranges
become the NPU time of torch's events and tables.
"""

from collections.abc import Callable
from typing import Any

from torch.autograd.profiler import profile

from ..bridge.kernel_marks import KERNEL_MARK


def watch_the_host(construct: Callable[..., None]) -> Callable[..., None]:
    def construct_with_host(self: profile, *args: Any, **options: Any) -> None:
        if options.get("use_device") == "npu":
            options.update(use_cpu=True, use_kineto=True)
        construct(self, *args, **options)

    return construct_with_host


def count_kernels(parse: Callable[..., Any]) -> Callable[..., Any]:
    def parse_with_kernels(self: profile, *args: Any, **options: Any) -> Any:
        events = parse(self, *args, **options)
        for event in events if self.use_device == "npu" else ():
            if (mark := KERNEL_MARK.fullmatch(event.name)) and not event.kernels:
                event.append_kernel(mark["op"], int(mark["device"]), event.time_range.elapsed_us())
                # Of the host's events, only those so flagged count in a table's total.
                event.is_legacy = True
        return events

    return parse_with_kernels
