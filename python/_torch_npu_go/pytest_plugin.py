"""The pytest plugin. Every pytest run loads this module, so without --npu it loads nothing more."""

import pytest

_DEFAULT_TIMEOUT = 120.0


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("npu", "testing on Ascend (torch_npu_go)")
    group.addoption(
        "--npu",
        action="store_true",
        help="activate torch_npu_go, by default in strict mode and without the CUDA mapping",
    )
    group.addoption(
        "--npu-timeout",
        type=float,
        default=_DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help=f"time allowed to a test with several ranks (default: {_DEFAULT_TIMEOUT:g})",
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may import torch_npu, so activation comes first."""
    if early_config.known_args_namespace.npu:
        _activate(early_config)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "npu(ranks=N, timeout=SECONDS): with --npu, run the test in N processes, "
        "each with its device set and the hccl group ready",
    )
    if config.getoption("npu"):
        _activate(config)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.getoption("npu"):
        return
    # A project may have an `npu` marker of its own. Only `ranks` shows that it is ours.
    for item in items:
        if any("ranks" in marker.kwargs for marker in item.iter_markers("npu")):
            item.add_marker(pytest.mark.skip(reason="needs pytest --npu"))


def _activate(config: pytest.Config) -> None:
    from .pytest_npu import activate

    activate(config)
