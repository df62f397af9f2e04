"""`torch-npu-go run`."""

import argparse
import os
import shutil
import signal
import sys
import time
from collections.abc import Iterable

from .. import job
from . import report_file
from .errors import CommandError

_PASSED_ON = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
}
_SI_KERNEL = 0x80
_POLL_SECONDS = 0.05


def main(arguments: argparse.Namespace) -> int:
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not command or not command[0]:
        raise CommandError("no command was given; try: torch-npu-go run -- python train.py")
    # Before Go loads, so that its threads inherit the mask and the signals wait for _wait.
    outer_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _PASSED_ON)
    _apply_settings(arguments)
    if arguments.report is not None:
        report_file.require_writable(arguments.report)
    try:
        records = job.make_records_folder()
    except OSError as error:
        raise CommandError(f"cannot make a folder for the records: {error}. Set TMPDIR.") from None
    try:
        status = _wait(_spawn(command, os.environ | job.environment(records), outer_mask))
        summary = job.summarize(records)
    finally:
        shutil.rmtree(records, ignore_errors=True)
    try:
        if arguments.report is not None:
            report = summary.report | {"command": command, "exit_status": status}
            report_file.write(arguments.report, report, status)
    finally:
        print(f"\ntorch-npu-go: {summary.text}", end="", file=sys.stderr)
    return status


def _apply_settings(arguments: argparse.Namespace) -> None:
    from .. import core

    settings = {
        "TORCH_NPU_GO_DEVICES": arguments.devices,
        "TORCH_NPU_GO_CHIP": arguments.chip,
        "TORCH_NPU_GO_MEMORY": arguments.memory,
        "TORCH_NPU_GO_STRICT": "1" if arguments.strict else None,
        "TORCH_NPU_GO_CUDA": "0" if arguments.no_cuda else None,
        "TORCH_NPU_GO_WORKAROUNDS": {True: "1", False: "0"}.get(arguments.workarounds),
    }
    os.environ.update({name: value for name, value in settings.items() if value is not None})
    try:
        core.call("activation")
    except (ValueError, RuntimeError) as error:
        raise CommandError(error) from None


def _spawn(command: list[str], environment: dict[str, str], mask: Iterable[int]) -> int:
    # If it were ignored, as a parent may leave it, the exit status would be thrown away.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    try:
        return os.posix_spawnp(
            command[0], command, environment, setsigmask=mask, setsigdef=ignored_by_python
        )
    except OSError as error:
        hint = "; put `python` before a script" if command[0].endswith(".py") else ""
        status = 127 if isinstance(error, FileNotFoundError) else 126  # as a shell has them
        raise CommandError(f"cannot run {command[0]!r}: {error.strerror}{hint}", status) from None


def _wait(child: int) -> int:
    """Pass signals on until the child ends. Return its status as a shell would."""
    while True:
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
        # This polls, because any of Go's threads may take the SIGCHLD that would end a wait.
        caught = signal.sigtimedwait(_PASSED_ON, 0)
        if caught is None:
            time.sleep(_POLL_SECONDS)
            continue
        # Ctrl-C and Ctrl-\ reach the child by themselves, and twice would cut its clean-up short.
        is_typed = caught.si_code == _SI_KERNEL and caught.si_signo != signal.SIGHUP
        if not is_typed:
            os.kill(child, caught.si_signo)
