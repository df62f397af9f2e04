"""One rank of a marked test: it runs the test and its fixtures, and leaves the outcome."""

import faulthandler
import itertools
import json
import os
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Generator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import pytest
from _pytest.runner import runtestprotocol

from .. import core

ASSIGNMENT_VARIABLE = "_TORCH_NPU_GO_TEST_RANK"
DUMP_STACK = signal.SIGUSR1
MASTER_ADDRESS = "127.0.0.1"


@dataclass
class Outcome:
    status: str = "passed"  # or "failed", "skipped", "xfailed"
    text: str = ""
    sections: list[tuple[str, str]] = field(default_factory=list)  # captured output
    warnings: list[tuple[str, str, str, int]] = field(default_factory=list)
    time: float = 0.0


@dataclass(frozen=True)
class Assignment:
    test: str  # its node id
    file: str
    rank: int
    ranks: int
    folder: str  # shared by the test's ranks
    port: int  # free for a test that starts a group of its own

    def path(self, kind: str) -> Path:
        return Path(self.folder, f"{kind}{self.rank}")

    def outcome(self) -> Outcome | None:
        path = self.path("outcome")
        return Outcome(**json.loads(path.read_text())) if path.exists() else None

    def leave(self, outcome: Outcome) -> None:
        self.path("draft").write_text(json.dumps(asdict(outcome)))
        self.path("draft").replace(self.path("outcome"))


def assignment_from_environment() -> Assignment | None:
    text = os.environ.pop(ASSIGNMENT_VARIABLE, None)
    return Assignment(**json.loads(text)) if text else None


class FreshRank:
    """The plugin of a pytest that was started only to be one rank."""

    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, None, None]:
        config.args[:] = [self._assignment.file]
        # Nothing may spread the test over workers, deselect it, or clear what the parent uses.
        vars(config.option).update(numprocesses=0, dist="no", tx=[], basetemp=None, pyargs=False)
        vars(config.option).update(lf=False, stepwise=False, cacheclear=False)
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> NoReturn:
        run(session, self._assignment)


def run(session: pytest.Session, assignment: Assignment) -> NoReturn:
    """Never returns into pytest, whose reporters belong to the parent."""
    try:
        stack = assignment.path("stack").open("w")
        faulthandler.enable(stack)
        faulthandler.register(DUMP_STACK, stack)
        items = [item for item in session.items if item.nodeid == assignment.test]
        if not items:
            raise LookupError(f"this rank has no test {assignment.test}; ids must not vary by run")
        _share_temporary_folders(session.config, assignment)
        _silence_reporters(session.config)
        session.config.pluginmanager.register(_Protocol(assignment))
        # Through the hook, so that the warning filters and other wrappers of a test apply.
        session.config.hook.pytest_runtest_protocol(item=items[0], nextitem=None)
    except BaseException:
        assignment.leave(Outcome("failed", traceback.format_exc(), time=time.time()))
    finally:
        os._exit(1)


def _silence_reporters(config: pytest.Config) -> None:
    """Subtests report as they go, to a terminal or an xdist channel that is the parent's."""
    hook = config.pluginmanager.hook.pytest_runtest_logreport
    for listener in hook.get_hookimpls():
        hook._remove_plugin(listener.plugin)


def _share_temporary_folders(config: pytest.Config, assignment: Assignment) -> None:
    """Give every rank the same tmp_path, as a distributed checkpoint needs."""
    numbers = itertools.count()

    def mktemp(basename: str, numbered: bool = True) -> Path:
        path = Path(assignment.folder, "tmp", f"{basename}{next(numbers) if numbered else ''}")
        path.mkdir(parents=True, exist_ok=True)
        return path

    factory = config._tmp_path_factory  # type: ignore[attr-defined]
    factory.mktemp = mktemp
    factory.getbasetemp = lambda: mktemp("", numbered=False)


def _portable(warning: warnings.WarningMessage) -> tuple[str, str, str, int]:
    """Its text, nearest built-in category, file and line."""
    category = next(base for base in warning.category.__mro__ if base.__module__ == "builtins")
    prefix = "" if category is warning.category else f"{warning.category.__name__}: "
    return f"{prefix}{warning.message}", category.__name__, warning.filename, warning.lineno


class _Protocol:
    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._outcome = Outcome()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> NoReturn:
        import torch
        import torch.distributed as dist

        own = self._assignment
        if "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(1)  # as torchrun does
        torch.npu.set_device(own.rank)  # type: ignore[attr-defined]
        store = dist.FileStore(os.path.join(own.folder, "store"), own.ranks)  # type: ignore[attr-defined]
        dist.init_process_group("hccl", store=store, rank=own.rank, world_size=own.ranks)
        with warnings.catch_warnings(record=True) as caught:
            sections = runtestprotocol(item, log=False, nextitem=None)[-1].sections
        self._outcome.sections, self._outcome.warnings = sections, list(map(_portable, caught))
        core.call("sign_off_record")
        own.leave(self._outcome)
        if self._outcome.status == "passed" and dist.is_initialized():
            dist.destroy_process_group()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        # A test that passes against its xfail mark is for the parent to judge.
        if call.excinfo is None or self._outcome.status == "failed":
            return
        if hasattr(report, "wasxfail"):
            status, text = "xfailed", report.wasxfail
        elif report.skipped:
            status, text = "skipped", report.longrepr[2].removeprefix("Skipped: ")
        else:
            # pytest's short summary shows only the first line.
            headline = call.excinfo.exconly(tryshort=True).partition("\n")[0]
            status, text = "failed", f"{headline}\n\n{report.longrepr}"
        self._outcome = Outcome(status, text, time=time.time())
        # Now, because tearing the fixtures down may wait for ranks that are stuck.
        if status == "failed":
            self._outcome.sections = report.sections
            self._assignment.leave(self._outcome)
