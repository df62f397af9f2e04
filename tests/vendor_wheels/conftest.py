"""Tests that need the vendor's wheel. tests/on_vendor_wheels.sh runs them."""

import pytest


def pytest_sessionfinish(session):
    """A skip here would leave a release untried, with the run still green."""
    if session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
