"""Which module of python/ needs which: by an import anywhere in it, or by a name in a string."""

import ast
import importlib.util
import re
from pathlib import Path

HOME = Path(__file__).parents[2] / "python"
_VENDORS = "torch_npu_go._builtin.torch_npu"
_REFERENCE = re.compile(r"(\.*\w+(?:\.\w+)*)(:[\w.]+)?")


def _name(path):
    return ".".join(path.relative_to(HOME).with_suffix("").parts).removesuffix(".__init__")


def is_within(module, package):
    return f"{module}.".startswith(f"{package}.")


class Sources:
    """Modules go by the names of their files, so `torch_npu` is in `torch_npu_go._builtin`."""

    def __init__(self):
        self.files = {_name(path): path for path in HOME.rglob("*.py")}

    def resolve(self, name, package):
        """The module that a dotted name is in, if it is one of these."""
        name = importlib.util.resolve_name(name, package)
        if is_within(name, "torch_npu"):
            name = _VENDORS + name.removeprefix("torch_npu")
        while name and name not in self.files:
            name = name.rpartition(".")[0]
        return name

    def needs(self, module):
        path = self.files[module]
        package = module if path.stem == "__init__" else module.rpartition(".")[0]
        named = {
            self.resolve(name, package)
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            for name in self._names_in(node, module)
        }
        # An import also runs each package above its module, unless the importer is inside it.
        above = {other for other in self.files for name in named if is_within(name, other)}
        return (named | {other for other in above if not is_within(module, other)}) - {"", module}

    def _names_in(self, node, module):
        match node:
            case ast.Import(names):
                return [alias.name for alias in names]
            case ast.ImportFrom(source, names, level):
                start = "." * level + (f"{source}." if source else "")
                return [start + alias.name for alias in names]
            case ast.Subscript(ast.Attribute(attr="modules"), ast.Constant(str(text))):
                return [text]
            case ast.Compare(ast.Constant(str(text)), _, [ast.Attribute(attr="modules")]):
                return [text]
            case ast.Call(ast.Name("submodule"), [_, ast.Name()]):
                return [other for other in self.files if other.rpartition(".")[0] == module]
            case ast.Call(function, [ast.Constant(str(text)), *_]) if _imports(function):
                return [match[1]] if (match := _REFERENCE.fullmatch(text)) else []
        return []


def _imports(function):
    importers = "import_module", "__import__", "when_imported", "load", "modules.get"
    return any(f".{ast.unparse(function)}".endswith(f".{name}") for name in importers)
