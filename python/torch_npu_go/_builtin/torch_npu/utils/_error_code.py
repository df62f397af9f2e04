"""The vendor's home for the line that ends its error messages."""

# ruff: noqa: F401
# mypy: implicit-reexport

from .._error_code import (
    ErrCode,
    _format_error_msg,
    _SubModuleID,
    dist_error,
    graph_error,
    ops_error,
    prof_error,
    pta_error,
)
