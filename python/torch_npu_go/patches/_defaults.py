"""Applies the groups that importing torch_npu_go promises."""

from _torch_npu_go import runtime
from _torch_npu_go.import_hooks import when_imported

from ._engine import groups


def apply(map_cuda: bool) -> None:
    groups.apply("device")
    groups.apply("fsdp")
    groups.apply("deepspeed")
    groups.apply("megatron")
    if runtime.name() == "vendor":
        # The vendor's mapping cannot be undone, so ours always goes on top of it.
        when_imported(
            "torch_npu.contrib.transfer_to_npu",
            lambda _: groups.apply("cuda"),
            before=lambda: groups.revert("cuda"),
        )
    if map_cuda:
        groups.apply("cuda")
