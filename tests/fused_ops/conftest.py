import pytest
import torch

import torch_npu_go  # noqa: F401  (makes `torch_npu` importable)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
