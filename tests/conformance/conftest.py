"""CUDA calls with CUDA's results. These run unchanged on the built-in runtime and on the wheels.

The stand-in for CANN has no kernels, so tensors on a card are only ever allocated and copied.
"""

import pytest
import torch

import torch_npu_go  # noqa: F401
from support import releases


def pytest_collection_modifyitems(config, items):
    """A call that this torch lacks is no CUDA call here: it is left out, and nothing skips."""

    def is_too_new(item):
        return any(torch.__version__ < mark.args[0] for mark in item.iter_markers("since"))

    config.hook.pytest_deselected(items=list(filter(is_too_new, items)))
    items[:] = [item for item in items if not is_too_new(item)]


@pytest.fixture(autouse=True)
def expect_the_listed_exceptions(request):
    if cause := releases.why_unsupported(request.node):
        request.applymarker(pytest.mark.xfail(reason=cause, strict=True))


@pytest.fixture(autouse=True)
def on_card_0(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the vendor's profiler writes there
    torch.cuda.set_device(0)
    yield
    torch.cuda.set_device(0)
