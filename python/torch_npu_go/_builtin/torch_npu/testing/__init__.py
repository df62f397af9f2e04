"""Test helpers with the vendor's names, so that Ascend projects' suites run as they are.

As with the vendor's, importing them points torch's own device-generic tests at the NPU.
"""

import os
from typing import Any

import torch

from _torch_npu_go.import_hooks import when_imported

from .._lazy import submodule


def _treat_npu_as_cuda(device_types: Any) -> None:
    device_types.onlyCUDA = device_types.onlyPRIVATEUSE1


def _run_tests_for_cuda(common_utils: Any) -> None:
    common_utils.TEST_CUDA = torch.npu.is_available()  # type: ignore[attr-defined]


os.environ["PYTORCH_TESTING_DEVICE_FOR_CUSTOM"] = "privateuse1"
os.environ["PYTORCH_TESTING_DEVICE_EXCEPT_FOR"] = "cuda,cpu"
when_imported("torch.testing._internal.common_utils", _run_tests_for_cuda)
when_imported("torch.testing._internal.common_device_type", _treat_npu_as_cuda)


def __getattr__(name: str) -> Any:
    return submodule(__name__, name)
