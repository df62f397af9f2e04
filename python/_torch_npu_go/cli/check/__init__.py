"""`torch-npu-go check`: what the CUDA mapping cannot reach, found without running anything."""

import argparse
import io
import os
import re
import sys

from ..errors import CommandError
from . import rules, sources

_IGNORE = re.compile(r"#.*\bnpu:\s*ignore\b", re.IGNORECASE)


def main(arguments: argparse.Namespace) -> int:
    """Return 1 for a finding, else 2 if something could not be read, else 0."""
    for path in arguments.paths:
        if not os.path.exists(path):
            raise CommandError(f"there is no file or folder {path!r}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")

    unread: list[sources.Unreadable] = []
    checked = found = 0
    for path in sources.python_files(arguments.paths, unread.append):
        try:
            tree, lines = sources.parse(path)
        except sources.Unreadable as problem:
            unread.append(problem)
            continue
        checked += 1
        for line, rule in rules.findings(tree):
            if not _IGNORE.search(lines[line - 1]):
                found += not rule.is_note
                print(f"{_printable(path)}:{line}: {rule.problem} Remedy: {rule.remedy}")
    sys.stdout.flush()
    for skipped in unread:
        print(_printable(str(skipped)), file=sys.stderr)
    if not checked and not unread:
        raise CommandError("found no Python file to check")
    ending = f"; {len(unread)} could not be read" if unread else ""
    print(f"{_count(found, 'finding')} in {_count(checked, 'file')}{ending}", file=sys.stderr)
    return 1 if found else 2 if unread else 0


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
