"""The name of the range that shim/launch/observers.h gives torch's profiler for each kernel."""

import re

KERNEL_MARK = re.compile(r"(?P<op>\S+) \[npu:(?P<device>\d+)\]")
