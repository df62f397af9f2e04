"""What no patch can reach, and how each case shows in a module's tree."""

import ast
import re
from collections.abc import Iterator

from . import bindings, catalog, comparisons, packages, shell, sights
from .catalog import Breach, Rule
from .names import Names, imported, is_under

_NO_COUNTERPART = re.compile(
    r"torch\.(_C\._(cuda|nccl)_(?!getCurrentRawStream)\w+|autograd\.profiler\.emit_nvtx"
    r"|cuda\.(nccl\.\w+|gds\.\w+|temperature|power_draw|clock_rate|memory_usage"
    r"|(memory\.)?(list_gpu_processes|CUDAPluggableAllocator)))"
)
_BUILD_FACTS = (
    "torch.version.cuda",
    "torch.backends.cuda.is_built",
    "torch.backends.cudnn.version",
)
_NVIDIA_FILE = re.compile(
    rf"(\S*/)?({'|'.join(shell.NVIDIA_TOOLS)}|lib(cuda|cudart|nccl|nvidia-ml)\.so[\d.]*)(\s|$)"
)
_KERNEL_BUILDERS = ("torch.utils.cpp_extension.CUDAExtension", "torch.cuda.jiterator")
_EXTENSION_LOADERS = ("torch.utils.cpp_extension.load", "torch.utils.cpp_extension.load_inline")
_PARSERS = frozenset({"float", "int", "parse", "Version", "LooseVersion"})
_OS_ERRORS = frozenset({"FileNotFoundError", "OSError", "Exception", "BaseException"})
_RUNNERS = ("subprocess", "os.system", "os.popen", "ctypes")


def findings(tree: ast.Module) -> list[Breach]:
    """Each line that breaks a rule, in order."""
    names = Names(tree)
    found = {(node.lineno, rule) for node, rule in _breaches(names)}
    return sorted(found | {(line, catalog.BOUND_EARLY) for line in bindings.bound_early(names)})


def _breaches(names: Names) -> Iterator[tuple[ast.expr | ast.stmt, Rule]]:
    for node in names.nodes:
        if isinstance(node, (ast.Compare, ast.Call, ast.Subscript, ast.Match)):
            if comparisons.tests_device_text(node, names):
                yield node, catalog.DEVICE_TEXT
            if comparisons.tests_backend_name(node, names):
                yield node, catalog.BACKEND_NAME
        if isinstance(node, ast.Call):
            if not _is_tried(node, names):
                yield from ((node, rule) for rule in sights.in_call(node, names))
            if _builds_kernel(node, names):
                yield node, catalog.KERNEL
            if is_under(names.dotted(node.func), *_RUNNERS) and _needs_nvidia_tool(node, names):
                yield node, catalog.NVIDIA_TOOL
            if _NO_COUNTERPART.fullmatch(names.dotted(node.func)) and not _is_probed(node, names):
                yield node, catalog.UNMAPPED
        elif isinstance(node, (ast.Attribute, ast.Name)) and isinstance(node.ctx, ast.Load):
            if names.dotted(node) == "triton.jit":
                yield node, catalog.TRITON
            elif names.dotted(node) in _BUILD_FACTS and _is_relied_on(node, names):
                yield node, catalog.CUDA_VERSION
            elif _is_raw_cuda(node, names):
                yield node, catalog.UNMAPPED
        elif isinstance(node, (ast.Import, ast.ImportFrom)) and not _is_optional(node, names):
            for package in packages.among(imported(node)):
                if not _is_after_a_probe(package, node, names):
                    yield node, _of_package(package, node, names)


def _of_package(package: packages.Package, statement: ast.stmt, names: Names) -> Rule:
    problem = f"{package.name} needs an NVIDIA GPU"
    if not package.modules:
        return Rule("gpu_package", f"{problem}.", package.remedy)
    if lacking := package.lacking(statement, names):
        return Rule("gpu_package", f"{problem}, and its stand-in has no {lacking}.", package.remedy)
    remedy = "None is needed, unless the real package is installed: then uninstall it."
    return Rule(
        "gpu_package", f"{problem}, but a stand-in covers this import.", remedy, is_note=True
    )


def _strings(node: ast.AST) -> Iterator[str]:
    values = (inner.value for inner in ast.walk(node) if isinstance(inner, ast.Constant))
    return (value for value in values if isinstance(value, str))


def _has_cuda_source(node: ast.AST, _: Names) -> bool:
    return any(text.endswith(".cu") for text in _strings(node))


def _has_nvidia_file(node: ast.AST, _: Names) -> bool:
    return any(_NVIDIA_FILE.match(text.lstrip()) for text in _strings(node))


def _looks_for_nvidia_file(_: None, names: Names) -> bool:
    calls = (node for node in names.nodes if isinstance(node, ast.Call))
    return any(
        names.dotted(call.func) == "shutil.which" and any(map(_NVIDIA_FILE.match, _literals(call)))
        for call in calls
    )


def _literals(call: ast.Call) -> list[str]:
    return [str(argument.value) for argument in call.args if isinstance(argument, ast.Constant)]


def _survives_a_missing_file(node: ast.AST, names: Names) -> bool:
    handlers = node.handlers if isinstance(node, ast.Try) else []
    return any(names.once(_passes_over_a_missing_file, handler) for handler in handlers)


def _passes_over_a_missing_file(handler: ast.ExceptHandler, names: Names) -> bool:
    catches = handler.type is None or _OS_ERRORS & set(map(names.dotted, ast.walk(handler.type)))
    return bool(catches) and not isinstance(handler.body[-1], ast.Raise)


def _is_optional(node: ast.AST, names: Names) -> bool:
    """Under `try`, or under an `if` other than those that hold on an NPU too."""
    return _is_tried(node, names) or names.nearest(node, _may_not_hold) is not None


def _is_after_a_probe(package: packages.Package, node: ast.AST, names: Names) -> bool:
    """A file that tries the import as it loads has functions that repeat it where it worked."""
    # With a stand-in it does work, and what the stand-in lacks still matters.
    is_later = not package.modules and bool(names.nearest(node, _is_function))
    return is_later and names.once(_is_tried_on_load, package.name)


def _is_tried_on_load(package_name: str, names: Names) -> bool:
    return any(
        is_under(name, package_name)
        for node in names.nodes
        for name in imported(node)
        if _is_tried(node, names) and not names.nearest(node, _is_function)
    )


def _is_function(node: ast.AST, _: Names) -> bool:
    return isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))


def _is_probed(call: ast.Call, names: Names) -> bool:
    """Only torch._C lacks CUDA's names in the CPU build that an Ascend host has."""
    is_private = names.dotted(call.func).startswith("torch._C.")
    return _is_tried(call, names) or (is_private and bool(names.nearest(call, _asks_torch_c)))


def _asks_torch_c(node: ast.AST, names: Names) -> bool:
    return isinstance(node, ast.If) and names.once(_has_hasattr_of_torch_c, node.test)


def _has_hasattr_of_torch_c(test: ast.expr, names: Names) -> bool:
    calls = (node for node in ast.walk(test) if isinstance(node, ast.Call) and node.args)
    return any(
        (names.dotted(call.func), names.dotted(call.args[0])) == ("hasattr", "torch._C")
        for call in calls
    )


def _is_tried(node: ast.AST, names: Names) -> bool:
    return names.nearest(node, _catches) is not None


def _catches(node: ast.AST, _: Names) -> bool:
    return isinstance(node, ast.Try) and bool(node.handlers)


def _may_not_hold(node: ast.AST, names: Names) -> bool:
    match node:
        case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
            return False
        case ast.If(test=ast.Call(func=called)):
            return names.dotted(called) != "torch.cuda.is_available"
    return isinstance(node, ast.If)


def _is_raw_cuda(node: ast.expr, names: Names) -> bool:
    match node:
        case ast.Attribute(attr="__cuda_array_interface__", ctx=ast.Load()):
            return True
        case ast.Attribute(value=ast.Call(func=called), attr=name):
            is_cudart = names.dotted(called) == "torch.cuda.cudart"
            return is_cudart and not name.startswith("cudaProfiler")
    return False


def _builds_kernel(call: ast.Call, names: Names) -> bool:
    called = names.dotted(call.func)
    if called not in _EXTENSION_LOADERS:
        return is_under(called, *_KERNEL_BUILDERS)
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    return any(keyword.arg == "cuda_sources" for keyword in call.keywords) or any(
        names.once(_has_cuda_source, names.value(argument)) for argument in arguments
    )


def _needs_nvidia_tool(call: ast.Call, names: Names) -> bool:
    if names.nearest(call, _survives_a_missing_file) or names.once(_looks_for_nvidia_file, None):
        return False
    parts = [call, *map(names.value, call.args[:1])]
    return any(names.once(_has_nvidia_file, part) for part in parts)


def _is_relied_on(node: ast.expr, names: Names) -> bool:
    """Printing the version is harmless. Testing it, or taking it apart, is not."""
    while isinstance(parent := names.parent(node), ast.Call) and parent.func is node:
        node = parent
    if isinstance(parent, ast.Call):
        return names.dotted(parent.func).rpartition(".")[2] in _PARSERS
    tests = (ast.Compare, ast.BoolOp, ast.UnaryOp, ast.Attribute, ast.Subscript)
    return isinstance(parent, tests) or getattr(parent, "test", None) is node
