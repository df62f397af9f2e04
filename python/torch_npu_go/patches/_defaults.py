"""Applies the groups that importing torch_npu_go promises."""

from _torch_npu_go.import_hooks import when_imported

from . import _engine, _table


def apply(map_cuda: bool) -> None:
    _engine.apply("device")
    _engine.apply("fsdp")
    _engine.apply("deepspeed")
    if _table.runtime() == "vendor":
        # The vendor's mapping cannot be undone, so ours always goes on top of it.
        when_imported(
            "torch_npu.contrib.transfer_to_npu",
            lambda _: _engine.apply("cuda"),
            before=lambda: _engine.revert("cuda"),
        )
    if map_cuda:
        _engine.apply("cuda")
