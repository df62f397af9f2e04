"""A rule for an op or an argument that PyTorch does not have could never fire."""

import re
from collections import defaultdict
from pathlib import Path

import pytest
import torch

LIMITS = Path(__file__).parents[2] / "npucore/limits"


@pytest.fixture(scope="module")
def arguments_by_key():
    arguments = defaultdict(set)
    for schema in torch._C._jit_get_all_schemas():
        if schema.name.startswith("aten::"):
            name = schema.name.removeprefix("aten::")
            for key in (name.removesuffix("_"), f"{name}.{schema.overload_name}"):
                arguments[key] |= {argument.name for argument in schema.arguments}
    return dict(arguments)


def test_each_dtype_rule_names_a_real_op_and_its_arguments(arguments_by_key):
    tables = "".join(path.read_text() for path in LIMITS.glob("ops_*.go"))
    rules = dict(re.findall(r'"([\w.]+)": +\{"([\w ]+)"', tables))
    assert len(rules) >= 200
    wrong = {
        op: names
        for op, names in rules.items()
        if not set(names.split()) <= arguments_by_key.get(op, set())
    }
    assert not wrong


@pytest.mark.parametrize(
    ("file", "table"), [("fallbacks.go", "cpuFallbacks"), ("ops.go", "wholeOps")]
)
def test_each_listed_op_exists(arguments_by_key, file, table):
    body = re.search(rf"var {table} = \[\]string\{{(.*?)\}}", (LIMITS / file).read_text(), re.S)[1]
    ops = set(re.findall(r'"(\w+)"', body))
    assert ops and not ops - arguments_by_key.keys()
