"""Profiling, with results in the vendor's layout of folders."""

import datetime
import json
import os
import socket
import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NoReturn

from torch._C._profiler import _ExperimentalConfig as _TorchConfig
from torch.profiler import ProfilerAction, ProfilerActivity
from torch.profiler.profiler import profile as _TorchProfile

from ..npu._unsupported import refuse
from . import _trace
from .experimental_config import _ExperimentalConfig

__all__ = ["analyse", "profile", "supported_activities", "tensorboard_trace_handler"]

_RECORDING = "FRAMEWORK/torch_trace.json"
_RESULTS = "ASCEND_PROFILER_OUTPUT"


def supported_activities() -> set[ProfilerActivity]:
    return {ProfilerActivity.CPU, ProfilerActivity.PrivateUse1}


class profile(_TorchProfile):
    """`torch.profiler.profile` with the vendor's arguments. Kernels get a lane for each device."""

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[..., Any] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: _ExperimentalConfig | None = None,
        execution_trace_observer: Any = None,
        custom_trace_id_callback: Callable[[], str] | None = None,
        use_cuda: bool | None = None,
    ) -> None:
        if experimental_config is not None and experimental_config.asks_for_more_than_timings():
            warnings.warn(
                "The built-in NPU records timings only, as text: the counters and the database "
                "that experimental_config asks for need a card.",
                stacklevel=2,
            )
        # Kept here, because torch would write quotes and backslashes into the trace unescaped.
        self.metadata: dict[str, Any] = {}
        only_cpu = set(activities or ()) == {ProfilerActivity.CPU} and not use_cuda
        super().__init__(
            activities={ProfilerActivity.CPU} if only_cpu else supported_activities(),
            schedule=schedule,
            on_trace_ready=on_trace_ready,
            record_shapes=record_shapes,
            profile_memory=profile_memory,
            with_stack=with_stack or with_modules,
            with_flops=with_flops,
            # Without this torch leaves the frames out of the events that export_stacks reads.
            experimental_config=_TorchConfig(verbose=True) if with_stack else None,
            execution_trace_observer=execution_trace_observer,
            custom_trace_id_callback=custom_trace_id_callback,
        )

    @classmethod
    def enable_profiler_in_child_thread(
        cls,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
    ) -> NoReturn:
        refuse("profile.enable_profiler_in_child_thread")

    @classmethod
    def disable_profiler_in_child_thread(cls) -> NoReturn:
        refuse("profile.disable_profiler_in_child_thread")

    def add_metadata(self, key: str, value: str) -> None:
        self.metadata[key] = value

    def add_metadata_json(self, key: str, value: str) -> None:
        self.metadata[key] = json.loads(value)

    def export_chrome_trace(self, output_path: str) -> None:  # type: ignore[override]
        _trace.write_timeline(_recording_of(self), Path(output_path))

    def export_stacks(self, output_path: str, metric: str = "self_cpu_time_total") -> None:
        # torch knows every device's time by CUDA's name.
        super().export_stacks(output_path, metric.replace("npu", "cuda"))


def tensorboard_trace_handler(
    dir_name: str | None = None,
    worker_name: str | None = None,
    analyse_flag: bool = True,
    async_mode: bool = False,
) -> Callable[[_TorchProfile], None]:
    """An `on_trace_ready` that writes each cycle to a new folder. It is done when it returns."""
    work_path = os.environ.get("ASCEND_WORK_PATH")
    root = Path(dir_name or (Path(work_path, "profiling_data") if work_path else ".")).resolve()

    def save(profiler: _TorchProfile) -> None:
        now = datetime.datetime.now().strftime("%Y%m%d%H%M%S%f")
        folder = root / f"{worker_name or socket.gethostname()}_{os.getpid()}_{now}_ascend_pt"
        recording = folder / _RECORDING
        recording.parent.mkdir(parents=True)
        recording.write_text(json.dumps(_recording_of(profiler)))
        if analyse_flag:
            analyse(str(folder))

    return save


def analyse(
    profiler_path: str, max_process_number: int = 1, export_type: str | list[str] | None = None
) -> None:
    """Write the timeline and the tables for a handler's folder, or for each that a folder holds."""
    root = Path(profiler_path)
    recordings = [*root.glob(_RECORDING), *root.glob(f"*/{_RECORDING}")]
    if not recordings:
        raise FileNotFoundError(f"{root} holds nothing from the built-in NPU's trace handler")
    for recording in recordings:
        trace, results = json.loads(recording.read_text()), recording.parent.parent / _RESULTS
        results.mkdir(exist_ok=True)
        _trace.write_timeline(trace, results / "trace_view.json")
        _trace.write_tables(trace, results)


def _recording_of(profiler: _TorchProfile) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        _TorchProfile.export_chrome_trace(profiler, str(path))
        trace = json.loads(path.read_text(errors="replace"), strict=False)
    return {**getattr(profiler, "metadata", {}), **trace}
