"""Reads shell scripts and Dockerfiles, as far as their commands' words."""

import itertools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from .. import source_text
from . import catalog, requirements
from .catalog import Breach

NVIDIA_TOOLS = ("nvidia-smi", "nvcc", "nsys", "ncu", "nvprof", "dcgmi")
_TOKEN = re.compile(
    rf"(?P<passed>\\[ \t]*\n(?:[ \t]*#.*\n)*|{source_text.COMMENT.pattern}|[<>]&|[ \t]+)"
    r"|(?P<end>\n|&&|\|\||[;|&()`])|(?P<word>[^\s;|&()`\\<>]+|.)"
)
# The words that may stand before a command's name.
_PREFIX = re.compile(
    r"then|do|else|[{!]|sudo|exec|env|time|timeout|nohup|watch|srun|mpirun|(ba)?sh"
    r"|(?i:run|cmd|entrypoint)|-.*|[\d.]+|\$.*|\w+=.*"
)
# A here-document that is only printed. One that is piped or saved may be a script.
_PRINTS = re.compile(r"(?:\w+\(\) *\{ *)?cat *(?:>&2 *)?<<-? *['\"\\]?([\w-]+)['\"]?(?: *>&2)?")
_CUDA_MODULE = re.compile(r"(^|/)(cuda|cudnn|nccl)", re.IGNORECASE)
_PROBES = frozenset({"command", "which", "type", "hash", "if", "elif"})
_INSTALLERS = re.compile(r"pip[\d.]*|uv|poetry|conda|(micro)?mamba")
_GPU_IMAGE = re.compile(r"(^|[/=])nvidia/(cuda|pytorch|nemo|triton)|pytorch/pytorch:.{0,40}cuda")
_GPU_OPTION = re.compile(r"--gpus(=.*)?|--runtime=nvidia|--nv")
_RUNTIMES = frozenset({"docker", "podman", "singularity", "apptainer"})


class _Word(NamedTuple):
    text: str
    line: int


def breaches(text: str) -> Iterator[Breach]:
    """A tool is left alone once the script has tested for it, or where `||` catches its failure."""
    probed: set[str] = set()
    for words, is_caught in _commands("\n".join(_lines_of_commands(text))):
        words = list(itertools.dropwhile(lambda word: _PREFIX.fullmatch(word.text), words))
        if not words:
            continue
        names = [os.path.basename(word.text) for word in words]
        if names[0] in _PROBES:
            probed.update(names)
        elif names[0] in NVIDIA_TOOLS and names[0] not in probed and not is_caught:
            yield words[0].line, catalog.NVIDIA_TOOL
        elif names[0].upper() in ("FROM", "ARG") or names[0] in (*_RUNTIMES, "nvidia-docker"):
            yield from itertools.islice(_in_container(words), 1)
        elif names[0] == "ml" or (names[0] == "module" and {"load", "add"} & {*names[1:3]}):
            if not is_caught and probed.isdisjoint(NVIDIA_TOOLS) and "unload" not in names:
                loaded = (word for word in words if _CUDA_MODULE.search(word.text))
                yield from ((word.line, catalog.CUDA_MODULE) for word in loaded)
        elif not is_caught:
            yield from _installed(words, names)


def _in_container(words: list[_Word]) -> Iterator[Breach]:
    for text, line in words:
        if text == "nvidia-docker" or _GPU_OPTION.fullmatch(text) or _GPU_IMAGE.search(text):
            yield line, catalog.GPU_CONTAINER


def _installed(words: list[_Word], names: list[str]) -> Iterator[Breach]:
    verb = next((i for i, name in enumerate(names) if name in ("install", "add")), 0)
    if names[0] != "echo" and any(map(_INSTALLERS.fullmatch, names[:verb])):
        for text, line in words[verb + 1 :]:
            if rule := requirements.rule_for(text):
                yield line, rule


def _lines_of_commands(text: str) -> Iterator[str]:
    lines = text.split("\n")
    last_place = {line.strip(): place for place, line in enumerate(lines)}
    end = None
    for place, line in enumerate(lines):
        yield line if end is None or "$(" in line else ""
        if end is None and (start := _PRINTS.fullmatch(line.strip())):
            end = start[1] if last_place.get(start[1], 0) > place else None
        elif line.strip() == end:
            end = None


def _commands(text: str) -> Iterator[tuple[list[_Word], bool]]:
    """Each with whether an `||` follows it on its line."""
    pending: list[list[_Word]] = [[]]
    line = 1
    for token in _TOKEN.finditer(text + "\n\n"):
        if token.lastgroup == "word":
            pending[-1].append(_Word(token[0].strip("\"'[],"), line))
        elif token[0] in ("\n", ";", "||"):
            yield from ((words, token[0] == "||") for words in pending)
            pending = [[]]
        elif token.lastgroup == "end":
            pending.append([])
        line += token[0].count("\n")
