"""`torch-npu-go check`: what a repository needs for Ascend, found without running anything."""

import argparse
import io
import json
import os
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ... import job
from .. import report_file
from ..errors import CommandError
from . import mentions, sources
from .catalog import Fault, Rule

_MOST_NAMED = 5


class Found(NamedTuple):
    path: str
    line: int
    rule: Rule


class Checked(NamedTuple):
    files: int
    unread: list[str]
    skipped: sources.Skipped
    findings: list[Found]
    # Real paths: of what no job imports but a script may name, and of what any job needs.
    mentionable: set[str]
    for_install: set[str]


def main(arguments: argparse.Namespace) -> int:
    """Return 1 for a finding, else 2 if something could not be read, else 0."""
    require_paths(arguments.paths)
    report_file.require_writable(arguments.report)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    checked = read(arguments.paths)
    if not checked.files and not checked.unread:
        raise CommandError(" ".join(["found no file to check.", *_passed_over(checked.skipped)]))
    found = sum(not finding.rule.is_note for finding in checked.findings)
    status = 1 if found else 2 if checked.unread else 0
    command = ["torch-npu-go", "check", *arguments.paths]
    report = summarize(checked).report | {"command": command, "exit_status": status}
    sys.stdout.writelines(_render(arguments.format, checked, report))
    sys.stdout.flush()
    for line in [*checked.unread, *_passed_over(checked.skipped), _totals(checked, found)]:
        print(_printable(line), file=sys.stderr)
    report_file.write(arguments.report, report, status)
    return status


def require_paths(paths: Sequence[str], hint: str = "") -> None:
    for path in paths:
        if not os.path.exists(path):
            raise CommandError(f"there is no file or folder {path!r}{hint}")


def read(paths: list[str]) -> Checked:
    try:
        from ... import core
        from . import readers

        core.call("activation")
    except (ImportError, ValueError, RuntimeError) as error:  # too little room, or a bad setting
        raise CommandError(error) from None
    files, unread, skipped, findings = 0, [], sources.Skipped(), []
    mentionable, for_install = set(), set()

    def note(path: str, fault: Fault) -> None:
        unread.append(f"{path}:{fault.line}: not checked: {fault.reason}")

    tops = {os.path.abspath(path) for path in paths}
    for path, kind in sources.files(paths, skipped, lambda e: note(e.filename, Fault(e.args[1]))):
        faults: list[Fault] = []
        try:
            breaches = readers.check(path, kind, faults.append)
        except Fault as fault:
            note(path, fault)
            continue
        for in_part in faults:
            note(path, in_part)
        if breaches is None:
            skipped.add_file(path)
            continue
        files += 1
        whole = os.path.abspath(path)
        if kind in sources.MENTIONABLE:
            mentionable.add(os.path.realpath(path))
        if kind in sources.FOR_INSTALL and tops & {whole, os.path.dirname(whole)}:
            for_install.add(os.path.realpath(path))
        findings += [Found(path, line, rule) for line, rule in breaches]
    return Checked(files, unread, skipped, findings, mentionable, for_install)


def interrupted() -> Checked:
    unread = ["--check was interrupted, so its findings are left out."]
    return Checked(0, unread, sources.Skipped(), [], set(), set())


def summarize(
    checked: Checked, of_job: job.Summary | None = None, loaded: set[str] | None = None
) -> job.Summary:
    """Alone, or added to the summary of a job that loaded those files."""
    from ... import core

    if loaded is not None:
        loaded = loaded | mentions.reached(loaded | checked.for_install, checked.mentionable)
    findings = [
        {
            "file": path,
            "line": line,
            "rule": rule.name,
            "message": rule.problem,
            "remedy": rule.remedy,
            "source": rule.source,
            "handled": rule.is_note,
            "unloaded": loaded is not None and os.path.realpath(path) not in loaded,
        }
        for path, line, rule in checked.findings
    ]
    found = {"files": checked.files, "unread": checked.unread, "findings": findings}
    report = of_job.report if of_job else None
    return job.Summary(**core.call("summarize_checked", report=report, checked=found))


def _render(form: str, checked: Checked, report: dict[str, object]) -> Iterator[str]:
    from ... import core

    if form == "json":
        yield json.dumps(report, indent=2) + "\n"
    elif form != "text":
        yield core.call(f"render_{form}", report=report)
    else:
        for path, line, rule in checked.findings:
            mark = "handled: " if rule.is_note else ""
            yield _printable(f"{path}:{line}: {mark}{rule.problem} Remedy: {rule.remedy}") + "\n"


def _passed_over(skipped: sources.Skipped) -> Iterator[str]:
    if endings := [f"{count} {ending}" for ending, count in skipped.endings.most_common()]:
        yield f"Skipped {_count(skipped.endings.total(), 'file')} of other kinds: {_some(endings)}."
    if folders := skipped.folders:
        yield f"Skipped as hidden, linked or installed, unless you name them: {_some(folders)}."


def _totals(checked: Checked, found: int) -> str:
    parts = [f"{_count(found, 'finding')} in {_count(checked.files, 'file')}"]
    if handled := len(checked.findings) - found:
        parts.append(f"{handled} more handled, with no need of an edit")
    if checked.unread:
        parts.append(f"{len(checked.unread)} could not be read")
    return "; ".join(parts)


def _some(names: list[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + (", and more" if len(names) > _MOST_NAMED else "")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
