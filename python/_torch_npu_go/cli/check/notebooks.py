"""Reads a Jupyter notebook as one program, and its shell escapes as scripts."""

import ast
import bisect
import contextlib
import json
import json.scanner
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from . import rules, shell, trees
from .catalog import Breach, Fault

# A line with its continuations: `!ls`, `%pip install x`, `files = !ls`, or `name?`.
_ESCAPE = re.compile(
    r"^(?P<indent>[ \t]*)(?:(?:\w[\w, ]*= *)?[!%]+(?P<command>(?:.*\\\n)*.*)|[\w.]+\?+|\?.*)$", re.M
)
# What tells whether a line starts a statement. A string that is never closed matches too.
_LEXEME = re.compile(
    r"#.*|\\\n|(?P<mark>[][(){}\n])"
    r"|(?P<long>'{3}|\"{3})(?s:\\.|.)*?(?:(?P=long)|\Z)"
    r"|(?P<short>['\"])(?:\\[\s\S]|.)*?(?:(?P=short)|$)",
    re.M,
)
_TIMED = re.compile(r"(?:time|timeit|prun) +(.*)", re.S)
_CELL_MAGIC = re.compile(r"\s*%%(?:script +)?(\w+).*")
_PYTHON_MAGICS = frozenset({"capture", "prun", "px", "python", "python3", "time", "timeit"})
_SHELL_MAGICS = frozenset({"bash", "sh", "shell"})


class _Text(str):
    offset: int  # in the file


class Line(NamedTuple):
    text: str
    in_file: int
    place: str  # as the notebook's user sees it


def breaches(text: str, on_fault: Callable[[Fault], None]) -> Iterator[tuple[Line, Breach]]:
    """A cell that does not parse is a fault, and the others are still checked."""
    lines: list[Line] = []
    program = ast.Module([], [])
    found: list[Breach] = []
    for cell in _cells(text):
        ahead = len(lines)
        lines += cell
        try:
            tree, in_commands = _parse("\n".join(line.text for line in cell))
        except Fault as fault:
            line = cell[min(fault.line, len(cell)) - 1]
            on_fault(Fault(f"{line.place}: {fault.reason}", line.in_file))
            continue
        program.body += ast.increment_lineno(tree, ahead).body
        found += ((ahead + number, rule) for number, rule in in_commands)
    for breach in sorted([*found, *rules.findings(program)]):
        yield lines[breach[0] - 1], breach


def _parse(code: str) -> tuple[ast.Module, list[Breach]]:
    if magic := _CELL_MAGIC.match(code):
        code = "\n" * magic[0].count("\n") + code[magic.end() :]
        name, last_word = magic[1], magic[0].rstrip()
        if name in _SHELL_MAGICS or (name == "writefile" and last_word.endswith(".sh")):
            return ast.Module([], []), list(shell.breaches(code))
        if name not in _PYTHON_MAGICS and not last_word.endswith(".py"):
            return ast.Module([], []), []
    python, commands, end = [], [], 0
    for escape in _escapes(code):
        between, command = code[end : escape.start()], escape["command"] or ""
        python += [between, escape["indent"], _python_of(command)]
        commands += ["\n" * between.count("\n"), command]
        end = escape.end()
    return trees.parse("".join(python) + code[end:]), list(shell.breaches("".join(commands)))


def _escapes(code: str) -> Iterator[re.Match[str]]:
    """Only where a statement may start, since a line inside one may start with % or != too."""
    position, depth, starts_statement = 0, 0, True
    while True:
        if starts_statement and (escape := _ESCAPE.match(code, position)):
            yield escape
            position = escape.end()
        if not (lexeme := _LEXEME.search(code, position)):
            return
        position, mark = lexeme.end(), lexeme["mark"]
        depth += (mark in ("(", "[", "{")) - (mark in (")", "]", "}"))
        starts_statement = mark == "\n" and depth == 0


def _python_of(command: str) -> str:
    """As many lines: the statement that a magic times, or else one that does nothing."""
    if timed := _TIMED.match(command):
        with contextlib.suppress(Fault):  # as with options before it
            if trees.parse(timed[1]).body:
                return timed[1]
    return "pass" + "\n" * command.count("\n")


def _cells(text: str) -> Iterator[list[Line]]:
    line_ends = [end.start() for end in re.finditer("\n", text)]
    match _load(text):
        case {"metadata": {"kernelspec": {"language": str(language)}}} if (
            "python" not in language.lower()
        ):
            return
        case {"cells": list(cells)}:
            pass
        case _:
            raise Fault("it is no notebook of format 4; open it in Jupyter, and save it again")
    for number, cell in enumerate(cells, 1):
        match cell:
            case {"cell_type": "code", "source": str() | list() as source}:
                lines: list[Line] = []
                for piece in [source] if isinstance(source, str) else source:
                    if not isinstance(piece, _Text):
                        raise Fault(f"the source of cell {number} is not text")
                    in_file = bisect.bisect(line_ends, piece.offset) + 1
                    for own in re.split(r"\r\n?|\n", re.sub(r"\r?\n\Z", "", piece)):
                        lines.append(Line(own, in_file, f"cell {number}, line {len(lines) + 1}"))
                yield lines


def _load(text: str) -> object:
    """Strings know where they stand, which only the scanner that is written in Python allows."""
    decoder: Any = json.JSONDecoder()
    parse_string = decoder.parse_string

    def parse_placed(whole: str, offset: int, strict: bool) -> tuple[str, int]:
        value, end = parse_string(whole, offset, strict)
        placed = _Text(value)
        placed.offset = offset
        return placed, end

    decoder.parse_string = parse_placed
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        raise Fault(f"it is not JSON: {error.msg}", error.lineno) from None
