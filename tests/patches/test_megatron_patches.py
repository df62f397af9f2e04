"""When the group steps in. The package here has only the two targets, in Megatron's places."""

import importlib
import sys
import types

import pytest

from support.processes import run_fresh
from torch_npu_go import patches

SOURCES = {
    "megatron/legacy/fused_kernels.py": "def load(args): return 'ran nvcc'",
    "megatron/core/transformer/transformer_config.py": """
import dataclasses

@dataclasses.dataclass
class TransformerConfig:
    masked_softmax_fusion: bool = True
    bias_dropout_fusion: bool = True

    def __post_init__(self):
        self.validated = self.masked_softmax_fusion, self.bias_dropout_fusion
""",
}


def start_megatron_three_ways(folder):
    sys.path.insert(0, str(folder))
    kernels = importlib.import_module("megatron.legacy.fused_kernels")
    configs = importlib.import_module("megatron.core.transformer.transformer_config")

    def start():
        return kernels.load(None), configs.TransformerConfig().validated

    with pytest.warns(UserWarning, match="Megatron's masked_softmax_fusion would need CUDA"):
        mapped = start()
    sys.modules["mindspeed"] = types.ModuleType("mindspeed")
    beside_mindspeed = start()
    del sys.modules["mindspeed"]
    patches.revert("cuda")
    return mapped, beside_mindspeed, start()


def test_cuda_kernels_are_left_out_only_under_the_mapping_and_without_mindspeed(tmp_path):
    for name, source in SOURCES.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(source)
    untouched = "ran nvcc", (True, True)
    mapped = None, (False, True)
    assert run_fresh(start_megatron_three_ways, tmp_path) == (mapped, untouched, untouched)
