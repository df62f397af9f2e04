"""Test helpers with the vendor's names, so that Ascend projects' suites run as they are.

As with the vendor's, importing them points torch's own device-generic tests at the NPU.
Two rows of the `runtime` patch group do a part of that.
"""

import os
from typing import Any

from .._lazy import submodule

os.environ["PYTORCH_TESTING_DEVICE_FOR_CUSTOM"] = "privateuse1"
os.environ["PYTORCH_TESTING_DEVICE_EXCEPT_FOR"] = "cuda,cpu"


def __getattr__(name: str) -> Any:
    return submodule(__name__, name)
