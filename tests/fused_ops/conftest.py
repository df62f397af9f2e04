import pytest
import torch

import torch_npu_go  # noqa: F401  (makes `torch_npu` importable)

# The fused operators need torch 2.7.
collect_ignore_glob = ["*"] if torch.__version__ < "2.7" else []


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
