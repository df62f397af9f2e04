"""Importing it lets DTensors through the fused operators, as importing the vendor's does."""

from torch_npu_go._builtin.fused import dtensor as _dtensor

__all__: list[str] = []

_dtensor.install()
