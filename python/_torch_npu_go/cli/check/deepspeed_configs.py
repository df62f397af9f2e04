"""Reads DeepSpeed's JSON configs, for the features that its NPU accelerator lacks."""

import re
from collections.abc import Iterator

from . import sights
from .catalog import Breach, Rule

# DeepSpeed reads them as Hjson, which allows comments and bare words. No key is found by its path.
_OWN_KEYS = re.compile(r"\b(zero_optimization|train_micro_batch_size_per_gpu|train_batch_size)\b")
_PASSED = re.compile(r'("[^"\n]*")|(?://|#).*')
_SOURCE = "op_builder/npu and compile/util.py in deepspeedai/DeepSpeed"


def _setting(key: str, value: str) -> re.Pattern[str]:
    return re.compile(rf"""\b{key}["']?\s*:\s*["']?{value}""", re.IGNORECASE)


def _lacks(feature: str, remedy: str) -> Rule:
    return Rule("deepspeed", f"DeepSpeed has {feature} only for GPUs.", remedy, source=_SOURCE)


_FEATURES = {
    _setting("use_gds", "true"): _lacks("GPUDirect Storage", "Set use_gds to false."),
    _setting("deepcompile", "true"): _lacks("DeepCompile", "Set deepcompile to false."),
    _setting("sparse_attention", r"\{"): _lacks("sparse attention", "Leave the section out."),
    _setting("comm_backend_name", "(nccl|mpi)"): _lacks(
        "this backend of its 1-bit optimizers", 'Set comm_backend_name to "hccl".'
    ),
}
_BFLOAT16 = _setting("bf(?:loat)?16", r"""\{[^{}]{0,200}\benabled["']?\s*:\s*["']?true""")


def is_one(text: str) -> bool:
    return bool(_OWN_KEYS.search(text))


def breaches(text: str) -> Iterator[Breach]:
    text = _PASSED.sub(lambda passed: passed[1] or "", text)
    for setting, rule in (_FEATURES | {_BFLOAT16: sights.refusal("casts", "", "bfloat16")}).items():
        if rule and (found := setting.search(text)):
            yield text.count("\n", 0, found.start()) + 1, rule
