"""Runs each test marked `npu(ranks=N)` in N processes, and gives it their joint outcome."""

import builtins
import contextlib
import functools
import os
import signal
import socket
import time
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import pytest

from .. import runtime
from . import launchers, rank
from .seeds import Seeds

_POLL_SECONDS = 0.01
# After one rank has failed, the others get this long to say what they saw.
_GRACE_SECONDS = 3.0
_STACK_DUMP_SECONDS = 2.0
_LOST_PEER = "torch.distributed.DistBackendError"

_Ranks = dict[rank.Assignment, launchers.Process]


class _Request(NamedTuple):
    ranks: int
    timeout: float


class RankedTests:
    _launcher: launchers.ForkLauncher | launchers.FreshLauncher

    def __init__(self) -> None:
        self._seeds = Seeds()

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        items = [item for item in session.items if _markers(item)]
        if not items or session.config.option.collectonly:
            return
        if runtime.can_fork():
            self._launcher = launchers.ForkLauncher(session, self._seeds)
        else:
            self._launcher = launchers.FreshLauncher(session.config)
        session.config.add_cleanup(self._launcher.close)
        # Fixtures belong to the ranks. Marks such as skip and xfail still act here.
        for item in items:
            run = functools.partial(self._run, item)
            vars(item).update(setup=lambda: None, runtest=run, teardown=lambda: None)

    def _run(self, item: pytest.Item) -> None:
        __tracebackhide__ = True
        request = _request(item)
        folder = item.config._tmp_path_factory.mktemp("npu-ranks")  # type: ignore[attr-defined]
        ranks: _Ranks = {}
        shared = request.ranks, str(folder), _free_port()
        try:
            for own in range(request.ranks):
                task = rank.Assignment(item.nodeid, str(item.path), own, *shared)
                ranks[task] = self._launcher.start(task)
            is_in_time = _wait(ranks, request.timeout)
        except pytest.fail.Exception:  # pytest-timeout got there first
            item.add_report_section("call", "stacks of the ranks", _stacks(_running(ranks)))
            raise
        else:
            stuck = _running(ranks)
            stacks = _stacks(stuck)
        finally:
            _end(ranks)

        outcomes = {task: _outcome(task, ranks[task], task in stuck) for task in ranks}
        for task, outcome in outcomes.items():
            for title, text in outcome.sections:
                item.add_report_section("call", f"{title.split()[1]} of rank {task.rank}", text)
        _repeat_warnings(outcomes.values())
        timeout = (
            f"Timeout: the ranks did not finish within {request.timeout:g} s. If the test is "
            "only slow, raise --npu-timeout, or the marker's timeout."
        )
        _conclude(outcomes, stacks, None if is_in_time else timeout)


def _markers(item: pytest.Item) -> list[pytest.Mark]:
    """Those that ask for something, the test's own first and its module's last."""
    return [marker for marker in item.iter_markers("npu") if marker.args or marker.kwargs]


def _request(item: pytest.Item) -> _Request:
    import torch

    markers = _markers(item)
    options: dict[str, Any] = {"ranks": 1, "timeout": item.config.getoption("npu_timeout")}
    for marker in reversed(markers):
        options |= marker.kwargs
    if any(marker.args for marker in markers) or options.keys() != set(_Request._fields):
        pytest.fail("The npu marker takes only the keywords ranks and timeout.", pytrace=False)
    request, devices = _Request(**options), torch.npu.device_count()  # type: ignore[attr-defined]
    if type(request.ranks) is not int or not 1 <= request.ranks <= devices:
        pytest.fail(
            f"ranks must be a whole number from 1 to {devices}, the number of devices "
            f"(see TORCH_NPU_GO_DEVICES), not {request.ranks!r}.",
            pytrace=False,
        )
    if not (isinstance(request.timeout, (int, float)) and request.timeout > 0):
        pytest.fail(f"timeout must be above 0 seconds, not {request.timeout!r}.", pytrace=False)
    return request


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind((rank.MASTER_ADDRESS, 0))
        return int(probe.getsockname()[1])


def _running(ranks: _Ranks) -> _Ranks:
    return {task: process for task, process in ranks.items() if process.poll() is None}


def _wait(ranks: _Ranks, timeout: float) -> bool:
    """Return False if the time ran out before all had ended or one had failed."""
    deadline, has_failed = time.monotonic() + timeout, False
    while (running := _running(ranks)) and time.monotonic() < deadline:
        outcomes = (_outcome(task, ranks[task], task in running) for task in ranks)
        if not has_failed and any(outcome.status == "failed" for outcome in outcomes):
            deadline, has_failed = time.monotonic() + _GRACE_SECONDS, True
        time.sleep(_POLL_SECONDS)
    return has_failed or not running


def _stacks(running: _Ranks) -> str:
    # A rank can answer once it has opened the file.
    asked = [task for task in running if task.path("stack").exists()]
    for task in asked:
        with contextlib.suppress(ProcessLookupError):
            os.kill(running[task].pid, rank.DUMP_STACK)
    deadline = time.monotonic() + _STACK_DUMP_SECONDS
    while time.monotonic() < deadline and not all("pytest" in _read(t, "stack") for t in asked):
        time.sleep(_POLL_SECONDS)
    return "\n".join(f"rank {t.rank} was still running:\n{_read(t, 'stack')}" for t in running)


def _end(ranks: _Ranks) -> None:
    for process in _running(ranks).values():
        launchers.kill(process.pid)
    while _running(ranks):
        time.sleep(_POLL_SECONDS)


def _read(task: rank.Assignment, kind: str) -> str:
    """A rank's log, or its stack without the frames of pytest that lie around every test."""
    if not task.path(kind).exists():
        return ""
    text = task.path(kind).read_text(errors="replace")
    inner, runner, _ = text.partition(" in pytest_pyfunc_call\n")
    return inner + runner


def _outcome(task: rank.Assignment, process: launchers.Process, is_running: bool) -> rank.Outcome:
    if (outcome := task.outcome()) is not None:
        return outcome
    if is_running:
        return rank.Outcome("running")
    code = process.poll() or 0
    how = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"
    text = f"The process {how} before the test ended.\n{_read(task, 'stack')}{_read(task, 'log')}"
    return rank.Outcome("failed", text)


def _repeat_warnings(outcomes: Iterable[rank.Outcome]) -> None:
    """For pytest's summary. They have passed the test's filters in their ranks."""
    issued = {repr(warning): warning for outcome in outcomes for warning in outcome.warnings}
    for text, category, file, line in issued.values():
        warnings.showwarning(text, getattr(builtins, category), file, line)


def _conclude(
    outcomes: dict[rank.Assignment, rank.Outcome], stacks: str, timeout: str | None
) -> None:
    __tracebackhide__ = True
    # The first to go wrong is the cause: its peers then fail for the lack of it.
    in_order = sorted(outcomes.items(), key=lambda pair: pair[1].time)
    failures = [f"rank {t.rank} failed: {o.text}" for t, o in in_order if o.status == "failed"]
    first = next((o for _, o in in_order if o.status not in ("passed", "running")), None)
    if first is not None and first.status == "xfailed":
        pytest.xfail(first.text)
    only_miss_a_peer = all(
        o.text.startswith(_LOST_PEER) for _, o in in_order if o.status == "failed"
    )
    if first is not None and first.status == "skipped" and only_miss_a_peer and not timeout:
        pytest.skip(first.text)
    if failures or timeout:
        pytest.fail("\n\n".join(filter(None, [timeout, *failures, stacks])), pytrace=False)
