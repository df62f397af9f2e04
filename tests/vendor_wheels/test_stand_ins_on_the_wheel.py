"""The stand-ins load on the vendor's runtime, and their calls fit its ops. No kernel can run."""

import importlib

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import torch_npu_go  # noqa: F401
from _torch_npu_go import core


class Reached(Exception):
    pass


class UntilAFusedOp(TorchDispatchMode):
    """Other ops only get their shapes."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "npu":
            raise Reached(op.name())
        if op.name() == "aten::stack":
            shape = op([t.new_empty(t.shape, device="meta") for t in args[0]], *args[1:]).shape
            return args[0][0].new_empty(shape)
        return op(*args, **kwargs or {})


def test_every_module_imports_and_nvml_answers():
    for row in core.call("packages"):
        for module in (row["stand_in"] or {}).get("modules", ()):
            importlib.import_module(module)
    import pynvml

    pynvml.nvmlInit()
    card = pynvml.nvmlDeviceGetHandleByIndex(pynvml.nvmlDeviceGetCount() - 1)
    assert (pynvml.nvmlDeviceGetIndex(card), pynvml.nvmlDeviceGetName(card)) == (1, "Ascend910B3")
    assert pynvml.nvmlDeviceGetMemoryInfo(card).total == 1 << 30


def test_each_call_reaches_the_vendors_op():
    import amp_C
    import flash_attn
    from apex.normalization.fused_layer_norm import fused_rms_norm_affine

    x, table = torch.empty(2, 4, 2, 8, device="cuda"), torch.empty(4, 4, device="cuda")
    lengths = [torch.tensor([0, 1, 4])] * 2 + [3, 3]
    for op, function, *arguments in [
        ("fusion_attention", flash_attn.flash_attn_func, x, x, x, 0.1, None, True, (1, 0)),
        ("fusion_attention", flash_attn.flash_attn_varlen_func, x[0], x[0], x[0], *lengths),
        ("rotary_mul", flash_attn.layers.rotary.apply_rotary_emb, x, table, table),
        ("rms_norm", fused_rms_norm_affine, x, x[0, 0, 0], [8]),
        (
            "apply_adam_w",
            amp_C.multi_tensor_adam,
            1,
            None,
            [[x]] * 4,
            0.1,
            0.9,
            0.9,
            0.1,
            1,
            1,
            1,
            0,
        ),
    ]:
        with pytest.raises(Reached, match=f"npu_{op}"), UntilAFusedOp():
            function(*arguments)
