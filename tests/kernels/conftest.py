import pytest

from torch_npu_go import patches


@pytest.fixture
def no_workarounds():
    """For tests of the device's own kernels, in calls that a workaround would take from them."""
    patches.revert("workarounds")
    yield
    patches.apply("workarounds")
