"""`torch-npu-go run`, in the three parts that `plan` shares: prepare, execute and conclude."""

import argparse
import os
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .. import endings, job
from . import processes, report_file
from .errors import CommandError

# Hydra would print a job's exception and exit, which leaves the report no line to show.
_DEFAULTS = {"HYDRA_FULL_ERROR": "1"}


class Outcome(NamedTuple):
    command: list[str]
    status: int
    summary: job.Summary
    loaded: set[str] | None = None  # the files that it imported, for `--check`


def main(arguments: argparse.Namespace) -> int:
    command = command_of(arguments)
    outer_mask = prepare(arguments)
    outcome = execute(command, [{}], outer_mask)
    conclude(arguments, outcome)
    return outcome.status


def command_of(arguments: argparse.Namespace) -> list[str]:
    given: list[str] = arguments.command
    command = given[1:] if given[:1] == ["--"] else given
    if not command or not command[0]:
        example = f"torch-npu-go {arguments.subcommand} -- python train.py"
        raise CommandError(f"no command was given; try: {example}")
    return command


def prepare(arguments: argparse.Namespace) -> Iterable[int]:
    """Check and apply the options. Return the signal mask that the command is to have."""
    outer_mask = processes.hold_signals()
    _apply_settings(arguments)
    report_file.require_writable(arguments.report)
    if arguments.check:
        from . import check

        check.require_paths(arguments.check, ": --check takes a path, as in `--check . -- COMMAND`")
        os.environ[job.LOADED_VARIABLE] = "1"
    return outer_mask


def execute(
    command: list[str], variables: Sequence[Mapping[str, str]], outer_mask: Iterable[int]
) -> Outcome:
    """Run the command as one job, in a process for each set of variables."""
    try:
        records = job.make_records_folder()
    except OSError as error:
        raise CommandError(f"cannot make a folder for the records: {error}. Set TMPDIR.") from None
    try:
        shared = _DEFAULTS | os.environ | job.environment(records)
        environments = [{**shared, **own} for own in variables]
        status, interruption = processes.run(command, environments, outer_mask)
        if interruption and job.PLAN_VARIABLE in shared:
            status = 128 + interruption  # a script that ends cleanly has still not met its peak
        summary = job.summarize(records, status, is_interrupted=bool(interruption))
        return Outcome(command, status, summary, endings.loaded_files(records))
    finally:
        shutil.rmtree(records, ignore_errors=True)


def conclude(arguments: argparse.Namespace, outcome: Outcome) -> None:
    command, status, summary, loaded = outcome
    try:
        if arguments.check:
            from . import check

            named = {os.path.realpath(word.rpartition("=")[2]) for word in command}
            used = None if loaded is None else loaded | named
            try:
                with processes.interruptible():
                    checked = check.read(arguments.check)
            except KeyboardInterrupt:
                checked = check.interrupted()
            summary = check.summarize(checked, summary, used)
        report_file.write(arguments.report, summary.report | {"command": command}, status)
    finally:
        print(f"\ntorch-npu-go: {summary.text}", end="", file=sys.stderr)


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
