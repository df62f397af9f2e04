"""The table in docs/fused-ops.md comes from the operators. Run this file to write it again."""

import inspect
import re
from pathlib import Path

from support.fused_samples import OPERATORS

PAGE = Path(__file__).parents[2] / "docs/fused-ops.md"
HEADER = "| Operator | What it does | Gradient | A DTensor stays split along | Refused |\n"


def first_line(docstring):
    return inspect.cleandoc(docstring or "").partition("\n")[0]


def row(operator):
    refused = [*(f"`{name}`" for name in operator.unsupported), operator.unsupported_cases]
    cells = (
        f"`{operator.schema.partition('(')[0]}`",
        first_line(operator.__doc__),
        "any order" if operator.higher_order else "yes" if operator.differentiable else "",
        first_line(operator.splits.__doc__) if operator.overrides("splits") else "",
        ", ".join(filter(None, refused)),
    )
    return f"| {' | '.join(cells)} |\n"


def listed():
    """An overload with no sample only raises."""
    usable = (operator for operator in OPERATORS if operator.overrides("samples"))
    return sorted(usable, key=lambda operator: operator.schema)


def current_page():
    table = HEADER + "|---" * 5 + "|\n" + "".join(map(row, listed()))
    page, count = re.subn(rf"{re.escape(HEADER)}(\|.*\n)*", lambda _: table, PAGE.read_text())
    assert count == 1
    return page


def test_each_operator_is_described():
    assert [operator.name for operator in listed() if not operator.__doc__] == []


def test_the_table_is_current():
    assert PAGE.read_text() == current_page(), f"run: PYTHONPATH=tests python {__file__}"


if __name__ == "__main__":
    PAGE.write_text(current_page())
