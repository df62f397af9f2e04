"""A row for an op or an argument that PyTorch does not have could never match."""

from collections import defaultdict

import torch

import torch_npu_go  # noqa: F401
from _torch_npu_go import core


def test_the_tables_name_real_ops_and_their_arguments():
    declared = defaultdict(set)
    for schema in torch._C._jit_get_all_schemas():
        stem = schema.name.removesuffix("_")
        for key in (stem, schema.name, f"{schema.name}.{schema.overload_name}"):
            declared[key] |= {argument.name for argument in schema.arguments}
    named = core.call("named_ops")
    assert len(named) > 400
    wrong = {
        op: arguments
        for op, arguments in named.items()
        if op not in declared or not set(arguments) <= declared[op]
    }
    assert not wrong
