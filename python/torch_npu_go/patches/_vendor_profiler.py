"""The vendor's profiler in the place of PyTorch's. Only the vendor's runtime loads this."""

import gzip
import json
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch.autograd.profiler_util import EventList
from torch.profiler import ProfilerActivity

from . import _trace_events
from ._engine.slots import load

_Vendors: Any = load("torch_npu.profiler:profile")


def schedule(original: Callable[..., Any]) -> Callable[..., Any]:
    def make(*args: Any, skip_first_wait: int = 0, **kwargs: Any) -> Any:
        if not skip_first_wait:
            return load("torch_npu.profiler:schedule")(*args, **kwargs)
        # Most releases lack the option, so PyTorch's schedule decides, in the vendor's words.
        action_at = original(*args, skip_first_wait=skip_first_wait, **kwargs)
        return lambda step: load("torch_npu.profiler:ProfilerAction")[action_at(step).name]

    return make


def supported_activities(original: Callable[[], set[Any]]) -> Callable[[], set[Any]]:
    return lambda: {*original(), ProfilerActivity.CUDA}


class profile(_Vendors):  # type: ignore[misc]
    """The vendor's profiler, with PyTorch's activities and its tables of results."""

    def __init__(
        self,
        *,
        activities: Any = None,
        schedule: Any = None,
        on_trace_ready: Any = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: Any = None,
        acc_events: bool = False,
        use_cuda: bool | None = None,
    ) -> None:
        if not isinstance(
            experimental_config, load("torch_npu.profiler:_ExperimentalConfig") | None
        ):
            warnings.warn("The NPU's profiler ignores CUDA's experimental_config.", stacklevel=3)
            experimental_config = None
        if activities is not None:
            kinds = load("torch_npu.profiler:ProfilerActivity")
            activities = [kinds.CPU if kind.name == "CPU" else kinds.NPU for kind in activities]
        self._accumulates = acc_events
        # The folder of each finished cycle that counts, with its events once they have been read.
        self._cycles: dict[str, list[Any] | None] = {}
        super().__init__(
            activities=activities,
            schedule=schedule,
            on_trace_ready=on_trace_ready,
            record_shapes=record_shapes,
            profile_memory=profile_memory,
            with_stack=with_stack,
            with_flops=with_flops,
            with_modules=with_modules,
            experimental_config=experimental_config,
            use_cuda=use_cuda,
        )

    def step(self) -> None:
        if self.current_action.name == "RECORD_AND_SAVE":
            self._count_this_cycle()
        super().step()

    def stop(self) -> None:
        if self.current_action.name.startswith("RECORD"):
            self._count_this_cycle()
        super().stop()

    def _count_this_cycle(self) -> None:
        if not self._accumulates:
            self._cycles.clear()
        self._cycles[self.prof_if.prof_path] = None

    def events(self) -> EventList:
        """The host's ops, and the kernels that they launched, from the vendor's trace."""
        if not self._cycles:
            raise RuntimeError("The profiler has no results yet: it has not finished a cycle.")
        found: list[Any] = []
        for folder, events in self._cycles.items():
            if events is None:
                events = self._cycles[folder] = _trace_events.read(self._trace_in(folder))
            found += events
        return _trace_events.listed(found)

    def key_averages(self, group_by_input_shape: bool = False, *args: Any, **kwargs: Any) -> Any:
        # The list of events spells the first parameter otherwise.
        return self.events().key_averages(group_by_input_shape, *args, **kwargs)

    def _trace_in(self, folder: str) -> Any:
        current, self.prof_if.prof_path = self.prof_if.prof_path, folder
        try:
            with tempfile.TemporaryDirectory() as scratch:
                return json.loads(self._export(scratch).read_bytes())
        finally:
            self.prof_if.prof_path = current

    def _export(self, scratch: str) -> Path:
        trace = Path(scratch, "trace.json")
        super().export_chrome_trace(str(trace))
        if not trace.exists():
            raise RuntimeError("The NPU's profiler wrote no trace. Its log, above, says why.")
        return trace

    def export_chrome_trace(self, path: str) -> None:
        """The vendor's takes only a name that ends in .json, and only logs that it failed."""
        write = gzip.open if os.fspath(path).endswith(".gz") else open
        with (
            tempfile.TemporaryDirectory() as scratch,
            self._export(scratch).open("rb") as trace,
            write(path, "wb") as file,
        ):
            shutil.copyfileobj(trace, file)

    def export_stacks(self, path: str, metric: str = "self_cpu_time_total") -> None:
        on_device = metric in ("self_cuda_time_total", "self_device_time_total")
        super().export_stacks(path, "self_npu_time_total" if on_device else metric)

    def export_memory_timeline(self, path: str, device: str | None = None) -> None:
        super().export_memory_timeline(path, device and str(device).replace("cuda", "npu"))

    def preset_metadata_json(self, key: str, value: str) -> None:
        self.add_metadata_json(key, value)  # the vendor's keeps it until a trace is written
