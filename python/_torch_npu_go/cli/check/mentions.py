"""Follows scripts and lists of requirements to the files that they name."""

import contextlib
import os
import re
from collections.abc import Iterator

from .. import source_text

_PATH = re.compile(r"[\w./$-]+")
_VARIABLE = re.compile(r"\$\w*")


def reached(roots: set[str], files: set[str]) -> set[str]:
    """Those of the files that are roots, or that one of those names, and so on. Paths are real."""
    names = set(map(os.path.basename, files))
    found = roots & files
    pending = list(found)
    while pending:
        new = (files & set(_named_in(pending.pop(), names))) - found
        found |= new
        pending += new
    return found


def _named_in(path: str, names: set[str]) -> Iterator[str]:
    text = ""
    with contextlib.suppress(OSError, source_text.TooLargeError):  # it changed since it was checked
        text = source_text.read(path)
    for word in set(_PATH.findall(source_text.COMMENT.sub("", text))):
        # A variable before a path most often holds the script's folder, or the repository's.
        tail = _VARIABLE.split(word)[-1].lstrip("-")  # as in ${NAME:-path}
        if os.path.basename(tail) in names:
            for start in (os.path.dirname(path) + "/", "./", ""):
                yield os.path.realpath(start + tail)
