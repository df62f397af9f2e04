"""Works out what the names in a module stand for, as far as its text shows."""

import ast
import itertools
from collections import defaultdict
from collections.abc import Iterator

_SCOPES = (ast.Module, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Names:
    def __init__(self, tree: ast.Module) -> None:
        self.nodes = list(ast.walk(tree))
        self._parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}
        self._imports = {bound: full for node in self.nodes for bound, full in _bindings(node)}
        # None stands for a value that the text does not show, such as a parameter's.
        self._values: dict[tuple[ast.AST, str], list[ast.expr | None]] = defaultdict(list)
        for node in self.nodes:
            if isinstance(node, ast.arg):
                self._values[next(self._scopes(node)), node.arg].append(None)
            elif isinstance(getattr(node, "ctx", None), ast.Store):
                parent = self._parents[node]
                is_plain = isinstance(parent, (ast.Assign, ast.AnnAssign, ast.NamedExpr))
                value = getattr(parent, "value", None) if is_plain else None
                if place := next(self._places(node), None):
                    self._values[place].append(value)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            node = self._parents[node]
            yield node

    def value(self, node: ast.expr) -> ast.expr:
        """What a name or `self.name` holds, if it is assigned just once; any other node itself."""
        for place in self._places(node):
            if values := self._values.get(place):
                return (values[0] or node) if len(values) == 1 else node
        return node

    def dotted(self, node: ast.AST) -> str:
        """The full name behind `dist.get_backend`. What is not a name gives an empty first part."""
        parts = []
        while isinstance(node, ast.Attribute):
            parts.append(node.attr)
            node = node.value
        parts.append(self._imports.get(node.id, node.id) if isinstance(node, ast.Name) else "")
        return ".".join(reversed(parts))

    def _places(self, node: ast.AST) -> Iterator[tuple[ast.AST, str]]:
        """Where a variable's assignments are kept, nearest first."""
        match node:
            case ast.Name(id=name):
                yield from ((scope, name) for scope in self._scopes(node))
            case ast.Attribute(value=ast.Name(id="self"), attr=name):
                classes = (c for c in self.ancestors(node) if isinstance(c, ast.ClassDef))
                yield from ((owner, name) for owner in itertools.islice(classes, 1))

    def _scopes(self, node: ast.AST) -> Iterator[ast.AST]:
        return (outer for outer in self.ancestors(node) if isinstance(outer, _SCOPES))


def imported(node: ast.AST) -> list[str]:
    """The full names that a statement imports."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom) and not node.level:
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return []


def _bindings(node: ast.AST) -> Iterator[tuple[str, str]]:
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        for alias, full in zip(node.names, imported(node), strict=False):
            if alias.asname or isinstance(node, ast.ImportFrom):
                yield alias.asname or alias.name, full


def is_under(name: str, *prefixes: str) -> bool:
    return any(name == prefix or name.startswith(prefix + ".") for prefix in prefixes)
