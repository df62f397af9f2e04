"""Two ways to start a rank. Each leads its own session, so that its children end with it."""

import contextlib
import itertools
import json
import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable
from dataclasses import asdict
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple, NoReturn

import pytest

from . import rank
from .seeds import Reseed, Seeds


class Process(NamedTuple):
    pid: int
    poll: Callable[[], int | None]  # the exit code, once there is one


def _variables(assignment: rank.Assignment) -> dict[str, str]:
    own, ranks = str(assignment.rank), str(assignment.ranks)
    return {
        "RANK": own,
        "LOCAL_RANK": own,
        "WORLD_SIZE": ranks,
        "LOCAL_WORLD_SIZE": ranks,
        "MASTER_ADDR": rank.MASTER_ADDRESS,
        "MASTER_PORT": str(assignment.port),
    }


class FreshLauncher:
    """Starts pytest anew for each rank. That always works, and takes seconds."""

    def __init__(self, config: pytest.Config) -> None:
        self._invocation = config.invocation_params

    def start(self, assignment: rank.Assignment) -> Process:
        variables = {rank.ASSIGNMENT_VARIABLE: json.dumps(asdict(assignment))}
        with assignment.path("log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "pytest", *map(str, self._invocation.args)],
                cwd=self._invocation.dir,
                env=os.environ | _variables(assignment) | variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return Process(process.pid, process.poll)

    def close(self) -> None:
        pass


class ForkLauncher:
    """Forks ranks from a copy of pytest that has collected the tests and not started the device."""

    def __init__(self, session: pytest.Session, seeds: Seeds) -> None:
        self._connection, theirs = Pipe()
        self._numbers = itertools.count()
        self._server = _fork()
        if self._server == 0:
            self._connection.close()
            _serve(session, theirs, seeds.unseeded())
        theirs.close()

    def start(self, assignment: rank.Assignment) -> Process:
        pid = self._ask(assignment)
        return Process(pid, lambda: self._ask(pid))

    def close(self) -> None:
        # A test's forked children may hold this end open too, so closing it would not do.
        with contextlib.suppress(OSError):
            self._connection.send((None, None))
            os.waitpid(self._server, 0)
        self._connection.close()

    def _ask(self, request: rank.Assignment | int) -> Any:
        number = next(self._numbers)
        self._connection.send((number, request))
        while True:  # Ctrl-C or a timeout may have left an earlier answer unread
            answered, answer = self._connection.recv()
            if answered == number:
                return answer


def _fork() -> int:
    sys.stdout.flush()
    sys.stderr.flush()
    with warnings.catch_warnings():
        # Python warns of Go's threads, which a child never relies on.
        warnings.simplefilter("ignore", DeprecationWarning)
        pid = os.fork()
    if pid == 0:
        os.setsid()
    return pid


def _serve(session: pytest.Session, connection: Connection, reseeds: list[Reseed]) -> NoReturn:
    """Answer an assignment with a new rank's pid, and a pid with its exit code."""
    codes: dict[int, int | None] = {}
    try:
        while True:
            number, request = connection.recv()
            if request is None:
                break
            if isinstance(request, rank.Assignment):
                answer: int | None = _fork_rank(session, connection, request, codes, reseeds)
            else:
                if codes[request] is None and (ended := os.waitpid(request, os.WNOHANG))[0]:
                    codes[request] = os.waitstatus_to_exitcode(ended[1])
                answer = codes[request]
            connection.send((number, answer))
    finally:
        for pid in (pid for pid, code in codes.items() if code is None):
            kill(pid)
        os._exit(0)


def _fork_rank(
    session: pytest.Session,
    connection: Connection,
    assignment: rank.Assignment,
    codes: dict[int, int | None],
    reseeds: list[Reseed],
) -> int:
    pid = _fork()
    if pid != 0:
        codes[pid] = None
        return pid
    codes.clear()
    connection.close()
    os.environ.update(_variables(assignment))
    for reseed in reseeds:
        reseed()
    capture: Any = session.config.pluginmanager.get_plugin("capturemanager")
    if capture is not None:
        # The files that hold captured output are the parent's: set them aside, still open.
        capture.parents_files, capture._global_capturing = capture._global_capturing, None
        capture.start_global_capturing()
        capture.suspend_global_capture()
    rank.run(session, assignment)


def kill(pid: int) -> None:
    """End a rank that has not been waited for, and its children."""
    for send in (os.killpg, os.kill):  # it may be too young to have its session
        with contextlib.suppress(ProcessLookupError):
            send(pid, signal.SIGKILL)
