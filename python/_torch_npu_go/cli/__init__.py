"""The `torch-npu-go` command. Each subcommand is a module, imported only when it is chosen."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence

from .errors import CommandError

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    subcommand = importlib.import_module(f"{__name__}.{arguments.subcommand}")
    try:
        status: int = subcommand.main(arguments)
        sys.stdout.flush()
        return status
    except CommandError as error:
        print(f"torch-npu-go {arguments.subcommand}: {error}", file=sys.stderr)
        return error.status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("torch-npu-go", version("torch_npu_go"))
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="torch-npu-go", description="Run and check PyTorch code for Ascend, without a card."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    subcommands = parser.add_subparsers(dest="subcommand", required=True)

    def add(name: str, purpose: str, usage: str | None = None) -> argparse.ArgumentParser:
        return subcommands.add_parser(name, help=purpose, description=purpose, usage=usage)

    run = add(
        "run",
        "run a command with every Python process below it on the NPU",
        usage="%(prog)s [options] -- COMMAND [ARGUMENT ...]",
    )
    _add_job_options(run)

    plan = add(
        "plan",
        "learn whether a full-size job fits its cards, by running it with no arithmetic",
        usage="%(prog)s [options] -- COMMAND [ARGUMENT ...]",
    )
    plan.add_argument(
        "--ranks",
        metavar="N",
        help="size of the job, up to 4096 (default: the command's own launcher starts the ranks)",
    )
    plan.add_argument(
        "--as", dest="present", metavar="R[,R...]", help="the ranks to run (default: 0)"
    )
    plan.add_argument(
        "--steps", metavar="N", default="3", help="stop after N optimizer steps (default: 3)"
    )
    plan.add_argument(
        "--largest",
        metavar="NAME=LOW..HIGH",
        help="find the largest value that fits, for {NAME} in the command",
    )
    _add_job_options(plan)

    check = add("check", "list what a repository needs for Ascend, without running it")
    check.add_argument("paths", nargs="+", metavar="PATH", help="a file, or a folder")
    check.add_argument(
        "--format",
        choices=("text", "json", "sarif", "github"),
        default="text",
        help="of the standard output (default: text)",
    )
    _add_report_option(check)

    verify = add("verify", "try every rule about a card on the runtime at hand")
    verify.add_argument("--chip", metavar="C", help="SoC name, for the built-in runtime")
    verify.add_argument(
        "--only", metavar="START", default="", help="only the rules whose names start so"
    )
    _add_report_option(verify)

    add("patches", "list the patches and their status")
    add("doctor", "check this machine, and run a two-rank allreduce")
    add("build", "compile the adapter for the installed torch now, not on first use")
    return parser


def _add_report_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--report",
        metavar="FILE",
        action="append",
        default=[],
        help="also write a report there: a page if the name ends in .html, else JSON; "
        "may be repeated",
    )


def _add_job_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--devices", metavar="N", help="number of cards (default: 8)")
    parser.add_argument("--chip", metavar="C", help="SoC name (default: Ascend910B3)")
    parser.add_argument("--memory", metavar="M", help="memory of each card, such as 8GiB")
    parser.add_argument("--strict", action="store_true", help="fail where a card fails")
    parser.add_argument("--no-cuda", action="store_true", help="leave the CUDA mapping off")
    parser.add_argument(
        "--workarounds",
        action=argparse.BooleanOptionalAction,
        help="make calls that a card refuses in another way (default: with the CUDA mapping, "
        "unless --strict)",
    )
    parser.add_argument(
        "--check",
        metavar="PATH",
        action="append",
        default=[],
        help="add what `check` finds in this file or folder; may be repeated",
    )
    _add_report_option(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="COMMAND")
