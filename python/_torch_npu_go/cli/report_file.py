"""The file that `--report` names."""

import json
import os

from .errors import CommandError


def require_writable(path: str) -> None:
    """Find out now, not after a long job, and leave an earlier report as it is."""
    folder = os.path.dirname(path) or "."
    if not path or os.path.isdir(path):
        raise CommandError(f"--report needs the name of a file, not {path!r}")
    if not os.path.isdir(folder):
        raise CommandError(f"cannot write the report: there is no folder {folder!r}")
    if not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise CommandError(f"cannot write the report to {path!r}: permission denied")


def write(path: str, report: dict[str, object], status: int) -> None:
    try:
        with open(path, "w", encoding="utf-8") as file:
            file.write(json.dumps(report, indent=2) + "\n")
    except OSError as error:
        raise CommandError(f"cannot write the report: {error}", status or 2) from None
