"""Walks torch.cuda, and each mapped name elsewhere, against the signatures of PyTorch's own."""

import importlib
import inspect

import torch

from support import releases
from torch_npu_go import patches


def public(module):
    names = {*getattr(module, "__all__", ()), *vars(module)}
    found = {name: getattr(module, name, None) for name in names}
    return {
        f"{module.__name__}.{name}": value
        for name, value in found.items()
        if callable(value) and not name.startswith("_") and "torch" in str(value.__module__)
    }


def mapped_names():
    found = {}
    for module in ("", ".amp", ".graphs", ".memory", ".random", ".streams"):
        found |= public(importlib.import_module(f"torch.cuda{module}"))
    found |= public(torch.profiler)
    for row in patches.status():
        module, _, path = row["target"].partition(":")
        if row["group"] == "cuda" and module in ("torch.distributed", "torch.nn", "torch"):
            value = importlib.import_module(module)
            for name in path.split("."):
                value = getattr(value, name, None)
            found[f"{module}.{path}"] = value
    return found


def parameters(function, unwrap=True):
    """Of a class, those of its constructor. None for what has no signature."""
    if inspect.isclass(function):
        constructors = [(k, n) for k in function.__mro__ for n in ("__new__", "__init__")]
        nearest = next(getattr(kind, name) for kind, name in constructors if name in vars(kind))
        if not inspect.isfunction(nearest):
            return None
        found = parameters(nearest, unwrap)
        return found if found[0].kind is found[0].VAR_POSITIONAL else found[1:]
    try:
        return list(inspect.signature(function, follow_wrapped=unwrap).parameters.values())
    except (TypeError, ValueError):
        return None


def signatures(names, unwrap=True):
    """Parameters are read at once, since the mapping may change a class in place."""
    found = {}
    for name, value in names.items():
        found[name] = parameters(value, unwrap)
        # The legacy types only make tensors and storages of the common classes.
        has_methods = inspect.isclass(value) and not name.endswith(("Tensor", "Storage"))
        for method in dir(value) if has_methods else ():
            if not method.startswith("_") and callable(member := getattr(value, method, None)):
                found[f"{name}.{method}"] = inspect.isfunction(member) and parameters(
                    member, unwrap
                )
    return found


def takes(wanted, given):
    """Whether every call that CUDA's parameters allow binds the same values to the same names."""
    if [(p.name, p.kind) for p in wanted] == [(p.name, p.kind) for p in given]:
        return True
    named = [p for p in wanted if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    by_position = [p.name for p in named if p.kind is not p.KEYWORD_ONLY]
    required = [p.name for p in named if p.default is p.empty]
    try:
        for names in ([p.name for p in named if p.name != "self"], required):
            first = ["self"] * ("self" in by_position)
            inspect.Signature(given).bind(*first, **{n: n for n in names if n != "self"})
        bound = inspect.Signature(given).bind_partial(*by_position).arguments
    except TypeError:
        return False
    return all(isinstance(value, tuple) or value in (name, "self") for name, value in bound.items())


def test_the_comparison_notices_each_kind_of_difference():
    def cuda(device, stream=None, *, fast=False): ...

    assert takes(parameters(cuda), parameters(lambda device, stream=0, fast=0, more=0: 0))
    for npu in (
        lambda index, stream=None, *, fast=False: 0,
        lambda device, other=None, stream=None, fast=False: 0,
        lambda device, stream=None: 0,
        lambda device, stream, fast=False: 0,
    ):
        assert not takes(parameters(cuda), parameters(npu))


def test_each_name_takes_cudas_arguments_and_is_mapped():
    patches.revert("cuda")
    try:
        originals = mapped_names()
        cudas = signatures(originals)
    finally:
        patches.apply("cuda")
    assert [row for row in patches.status() if row["state"] == "failed"] == []
    now = mapped_names()
    npus = signatures(now)
    comparable = [name for name in cudas if cudas[name] and npus.get(name)]
    assert len(comparable) > 100
    assert [name for name in comparable if not takes(cudas[name], npus[name])] == []
    # A wrapper shows CUDA's signature whatever it takes, so its own is compared too.
    own = signatures(now, unwrap=False)
    written = [name for name in comparable if own[name] is not None]
    assert [name for name in written if not takes(cudas[name], own[name])] == []

    absent = {row["name"] for row in patches.status() if row["state"] == "absent"}
    lost = {name for name in cudas.keys() - npus.keys() if name.rpartition(".")[0] not in absent}
    names = [f"torch.cuda.{name}" for name in torch.cuda.__all__]
    unmapped = {name for name in names if name in now and now[name] is originals[name]}
    assert " ".join(sorted(filter(releases.has_no_cause, lost | unmapped))) == ""
