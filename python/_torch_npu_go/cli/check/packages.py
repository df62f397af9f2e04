"""The packages that work only on a GPU, and how much of each a stand-in covers."""

import ast
import functools
from typing import NamedTuple

from ... import core
from .names import Names, imported, is_under


class Package(NamedTuple):
    name: str
    remedy: str
    modules: dict[str, dict[str, str]]  # the stand-in's, with their names

    def lacking(self, statement: ast.stmt, names: Names) -> list[str]:
        """What the stand-in lacks of all that the statement imports, and the file reads of that."""
        own = [name for name in imported(statement) if self.owns(name)]
        read = (names.dotted(node) for node in names.nodes if isinstance(node, ast.Attribute))
        roots = own
        if isinstance(statement, ast.Import) and not all(alias.asname for alias in statement.names):
            roots = [name.partition(".")[0] for name in own]
        used = [*own, *(name for name in read if is_under(name, *roots))]
        return [missing for name in used if (missing := self._missing_part(name))]

    def owns(self, name: str) -> bool:
        return is_under(name, self.name, *self.modules)

    def _missing_part(self, name: str) -> str | None:
        module, *parts = name.split(".")
        for part in parts:
            if f"{module}.{part}" not in self.modules:
                is_there = part in self.modules[module] or part.startswith(("*", "__"))
                return None if is_there else f"{module}.{part}"
            module = f"{module}.{part}"
        return None


def among(imports: list[str]) -> list[Package]:
    return [package for package in _table() if any(map(package.owns, imports))]


@functools.cache
def _table() -> list[Package]:
    return [
        Package(row["name"], row["remedy"], row["stand_in"]["modules"] if row["stand_in"] else {})
        for row in core.call("packages")
        if row["remedy"]
    ]
