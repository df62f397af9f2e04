import warnings

import pytest
import torch

import torch_npu_go


@pytest.fixture
def no_findings():
    """What strict mode would refuse raises, and so does a slow path."""
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error", torch_npu_go.AscendWarning)
        yield
