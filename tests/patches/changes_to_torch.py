"""Prints what activation changes in torch, and what of that is left when every group is off."""

import importlib
import json
import sys
import types

import torch

# Changes to these wait for their import.
for late in (
    "_dynamo",
    "distributed.fsdp.sharded_grad_scaler",
    "distributed.nn.functional",
    "distributed.tensor",
    "utils.checkpoint",
    "utils.flop_counter",
):
    importlib.import_module(f"torch.{late}")


def owners():
    """torch's modules, and the classes that they hold, by name."""
    found = {}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "torch" and type(module) is not type(torch.ops):
            found[name] = module
            for value in vars(module).values():
                if issubclass(type(value), type) and str(value.__module__).startswith("torch"):
                    found[f"{value.__module__}.{value.__qualname__}"] = value
    found["DTensor._op_dispatcher"] = torch.distributed.tensor.DTensor._op_dispatcher
    return found


def parts(value):
    """The value, and what can be changed inside it."""
    if type(value) is types.FunctionType:
        return value, *(value.__defaults__ or ())
    if issubclass(type(value), dict):
        return value, *value.keys(), *value.values()
    return (value, *value) if issubclass(type(value), list | set) else (value,)


def attributes(watched):
    return {
        f"{name}.{attribute}": parts(value)
        for name, owner in watched.items()
        for attribute, value in list(vars(owner).items())
        if type(value) is not types.ModuleType or attribute == "npu"
    }


def differences(before, after):
    return sorted(
        name
        for name in before.keys() | after.keys()
        if sorted(map(id, before.get(name, ()))) != sorted(map(id, after.get(name, ())))
    )


watched = owners()
before = attributes(watched)
patches = importlib.import_module("torch_npu_go").patches
torch.npu.init()
while_on = differences(before, attributes(watched))
for group in {row["group"] for row in patches.status()}:
    patches.revert(group)
print(json.dumps([while_on, differences(before, attributes(watched))]))
