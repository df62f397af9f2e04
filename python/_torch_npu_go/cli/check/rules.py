"""What no patch can reach, and how each case shows in a module's tree."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from . import comparisons
from .names import Names, imported


class Rule(NamedTuple):
    problem: str
    remedy: str


_DEVICE_TEXT = Rule(
    'This looks for "cuda" in the name of a device, which reads "npu".',
    'Test `device.type == "cuda"` or `tensor.is_cuda`, which the mapping answers.',
)
_BACKEND_NAME = Rule(
    'This compares the backend\'s name with "nccl", but it reads "hccl".',
    'Accept both, as in `get_backend() in ("nccl", "hccl")`.',
)
_BOUND_EARLY = Rule(
    "This binds a name before torch_npu_go is imported, so it keeps CUDA's version.",
    "Import torch_npu_go first.",
)
_KERNEL = Rule(
    "This builds a kernel for a GPU, which an NPU cannot run.",
    "Give the NPU a path made of PyTorch ops, or of torch_npu's fused ops.",
)
_CUDA_VERSION = Rule(
    "This depends on torch.version.cuda, which describes the build and not the NPU.",
    "Ask torch.cuda.is_available(), or test for the feature that is needed.",
)
_NVIDIA_TOOL = Rule(
    "This runs one of NVIDIA's tools, which an Ascend host lacks.",
    "Ask torch.cuda for devices and memory; Ascend's own tool is npu-smi.",
)

_PORTABLE = "Import it only where there is a GPU, and use PyTorch's own ops otherwise."
_GPU_PACKAGES = {
    "apex": "Use torch.amp, and torch.optim or torch_npu.optim.",
    "cuda": _PORTABLE,
    "cupy": _PORTABLE,
    "flash_attn": "Use scaled_dot_product_attention, or torch_npu.npu_fusion_attention.",
    "numba.cuda": _PORTABLE,
    "nvidia.dali": "Load the data with torch.utils.data.",
    "pycuda": _PORTABLE,
    "pynvml": "Ask torch.cuda.mem_get_info() and torch.cuda.get_device_properties().",
    "tensorrt": _PORTABLE,
    "transformer_engine": _PORTABLE,
    "xformers": "Use scaled_dot_product_attention.",
}
_ACTIVATORS = ("torch_npu_go", "torch_npu.contrib.transfer_to_npu")
_MAPPED_MODULES = ("torch.cuda", "torch.profiler")
_SUBMODULES = frozenset({"amp", "autocast_mode", "grad_scaler", "memory", "nvtx", "random"})
_KERNEL_BUILDERS = ("torch.utils.cpp_extension.CUDAExtension", "torch.cuda.jiterator")
_EXTENSION_LOADERS = ("torch.utils.cpp_extension.load", "torch.utils.cpp_extension.load_inline")
_RUNNERS = ("subprocess", "os.system", "os.popen")


def findings(tree: ast.Module) -> list[tuple[int, Rule]]:
    """Each line that breaks a rule, in order."""
    names = Names(tree)
    found = {(node.lineno, rule) for node, rule in _breaches(names)}
    return sorted(found | {(line, _BOUND_EARLY) for line in _bound_early(names)})


def _breaches(names: Names) -> Iterator[tuple[ast.expr | ast.stmt, Rule]]:
    for node in names.nodes:
        if isinstance(node, (ast.Compare, ast.Call, ast.Subscript, ast.Match)):
            if comparisons.tests_device_text(node, names):
                yield node, _DEVICE_TEXT
            if comparisons.tests_backend_name(node, names):
                yield node, _BACKEND_NAME
        if isinstance(node, ast.Call):
            if _builds_kernel(node, names):
                yield node, _KERNEL
            if _is_under(names.dotted(node.func), *_RUNNERS) and _names_nvidia_tool(node):
                yield node, _NVIDIA_TOOL
        elif isinstance(node, (ast.Attribute, ast.Name)):
            if names.dotted(node) == "triton.jit":
                yield node, _KERNEL
            elif names.dotted(node) == "torch.version.cuda" and _is_relied_on(node, names):
                yield node, _CUDA_VERSION
        elif isinstance(node, (ast.Import, ast.ImportFrom)) and not _is_optional(node, names):
            for package, remedy in _GPU_PACKAGES.items():
                if any(_is_under(name, package) for name in imported(node)):
                    yield node, Rule(f"{package} needs an NVIDIA GPU.", remedy)


def _is_under(name: str, *prefixes: str) -> bool:
    return any(name == prefix or name.startswith(prefix + ".") for prefix in prefixes)


def _strings(node: ast.AST) -> Iterator[str]:
    values = (inner.value for inner in ast.walk(node) if isinstance(inner, ast.Constant))
    return (value for value in values if isinstance(value, str))


def _is_optional(node: ast.AST, names: Names) -> bool:
    return any(isinstance(outer, (ast.Try, ast.If)) for outer in names.ancestors(node))


def _builds_kernel(call: ast.Call, names: Names) -> bool:
    called = names.dotted(call.func)
    if called not in _EXTENSION_LOADERS:
        return _is_under(called, *_KERNEL_BUILDERS)
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    return any(keyword.arg == "cuda_sources" for keyword in call.keywords) or any(
        text.endswith(".cu") for argument in arguments for text in _strings(names.value(argument))
    )


def _names_nvidia_tool(call: ast.Call) -> bool:
    return any(text.split()[:1] in (["nvidia-smi"], ["nvcc"]) for text in _strings(call))


def _is_relied_on(node: ast.expr, names: Names) -> bool:
    """Printing the version is harmless. Testing it, or taking it apart, is not."""
    parent = next(names.ancestors(node))
    tests = (ast.Compare, ast.BoolOp, ast.UnaryOp, ast.Attribute, ast.Subscript)
    return isinstance(parent, tests) or getattr(parent, "test", None) is node


def _bound_early(names: Names) -> Iterator[int]:
    """The lines that take a name out of a mapped module before the mapping is turned on."""
    statements = [node for node in names.nodes if isinstance(node, ast.stmt)]
    activations = [
        (node.lineno, node.col_offset)
        for node in statements
        if any(_is_under(name, *_ACTIVATORS) for name in imported(node))
    ]
    for node in statements if activations else ():
        bound = imported(node) if isinstance(node, ast.ImportFrom) else []
        if isinstance(node, (ast.Assign, ast.AnnAssign)) and isinstance(node.value, ast.Attribute):
            bound = [names.dotted(node.value)]
        is_early = (node.lineno, node.col_offset) < min(activations)
        runs_later = any(isinstance(outer, ast.FunctionDef) for outer in names.ancestors(node))
        if is_early and not runs_later and any(map(_is_mapped_member, bound)):
            yield node.lineno


def _is_mapped_member(name: str) -> bool:
    module, _, member = name.rpartition(".")
    return _is_under(module, *_MAPPED_MODULES) and member not in _SUBMODULES
