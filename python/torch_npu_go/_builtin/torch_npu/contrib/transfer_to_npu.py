"""Importing this turns the CUDA mapping on, whatever TORCH_NPU_GO_CUDA says."""

# The vendor's module loads this too, and scripts then use it with no import of their own.
import torch.utils.cpp_extension  # noqa: F401

from torch_npu_go import patches

__all__: list[str] = []

patches.apply("cuda")
