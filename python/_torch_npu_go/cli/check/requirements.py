"""Reads lists of what to install: pip's, conda's, and the dependencies in pyproject.toml."""

import functools
import re
import sys
from collections.abc import Iterator

from ... import core
from .. import source_text
from . import catalog, packages
from .catalog import Breach, Fault, Rule

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_CUDA_WHEEL = re.compile(r"(\+|%2B|/whl/(nightly/)?)cu\d\d|\[(and-)?cuda", re.IGNORECASE)
# Whoever wrote one of these has thought of other machines.
_CONDITION = re.compile(r"\b(platform_machine|extra)\b")
_NAME = re.compile(r"(?:[\w-]+::)?([a-z][\w.-]*)(?![\w./+:-])", re.IGNORECASE)
_REPOSITORY = re.compile(r"github\.com[/:][\w.-]+/([\w-]+)")


def breaches(text: str) -> Iterator[Breach]:
    for number, line in enumerate(text.split("\n"), 1):
        if rule := rule_for(source_text.COMMENT.sub("", line).strip()):
            yield number, rule


def in_conda(text: str) -> Iterator[Breach]:
    if re.search(r"^dependencies *:", text, re.MULTILINE):
        for number, line in enumerate(text.split("\n"), 1):
            item = source_text.COMMENT.sub("", line).strip()
            if item.startswith("- ") and (rule := rule_for(item[2:].strip(" \"'"))):
                yield number, rule


def in_pyproject(text: str) -> Iterator[Breach]:
    """Optional dependencies are left alone."""
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Fault(f"it is not TOML: {error}") from None
    match document:
        case {"project": {"dependencies": list(wanted)}}:
            start = re.search(r"^[ \t]*[\"']?(project\.)?dependencies\b", text, re.MULTILINE)
            offset = start.start() if start else 0
            line = text.count("\n", 0, offset) + 1
            for requirement in map(str, wanted):
                if rule := rule_for(requirement):
                    # The parser keeps no positions. Quotes in a marker may have been escaped.
                    found = max(text.find(requirement.partition(";")[0], offset), offset)
                    line, offset = line + text.count("\n", offset, found), found
                    yield line, rule


@functools.lru_cache(4096)
def rule_for(requirement: str) -> Rule | None:
    """For a requirement as pip or conda spells it, or an option of pip's."""
    requirement, _, marker = requirement.partition(";")
    if _CONDITION.search(marker):
        return None
    name = _NAME.match(requirement) or _REPOSITORY.search(requirement)
    installed = core.call("installed_by", distribution=name[1]) if name else ""
    if installed and (package := packages.named(installed)):
        problem = f"This installs {package.name}, which needs an NVIDIA GPU."
        then = "A stand-in then answers its import." if package.modules else package.remedy
        return Rule("gpu_requirement", problem, f"Leave it out on an Ascend host. {then}")
    return catalog.CUDA_BUILD if installed or _CUDA_WHEEL.search(requirement) else None
