"""The core's store of options, whose values are text."""

import warnings
from collections.abc import Mapping

from _torch_npu_go import core
from torch_npu_go._compat import compile_time_constant

from .._error_code import ErrCode, pta_error


def store(options: Mapping[str, object]) -> None:
    try:
        advice = core.call("set_options", values={k: str(v) for k, v in options.items()})
    except ValueError as error:
        raise ValueError(str(error) + pta_error(ErrCode.PARAM)) from None
    for message in advice or ():
        warnings.warn(message, stacklevel=3)


@compile_time_constant
def lookup(name: str) -> str | None:
    value: str | None = core.call("get_option", name=name)
    return value


def switch(name: str, on: object) -> None:
    store({name: "enable" if on else "disable"})


def is_on(name: str, default: bool) -> bool:
    value = lookup(name)
    return default if value is None else value == "enable"
