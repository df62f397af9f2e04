"""Facts about the installation."""

from ..npu import _toolkit


def get_cann_version() -> str:
    """The `version=` of the toolkit under ASCEND_HOME_PATH, else `not known`."""
    return _toolkit.version() or "not known"
