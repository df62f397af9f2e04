"""Applies the groups that importing torch_npu_go promises."""

import sys

from . import _engine, _imports, _table

_VENDOR_MAPPING = "torch_npu.contrib.transfer_to_npu"


def apply(map_cuda: bool) -> None:
    _engine.apply("fsdp")
    _engine.apply("deepspeed")
    if _table.runtime() == "vendor":
        # The vendor's mapping cannot be undone, so ours always goes on top of it.
        _imports.watch(
            _VENDOR_MAPPING,
            before=lambda _: _engine.revert("cuda"),
            after=lambda _: _engine.apply("cuda"),
        )
    if map_cuda or _VENDOR_MAPPING in sys.modules:
        _engine.apply("cuda")
