"""Expands one test method into one for each dtype, format and op."""

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

_Test = Callable[..., Any]


class Dtypes:
    """Names the dtypes for which `instantiate_tests` repeats a test."""

    def __init__(self, *args: torch.dtype) -> None:
        if not args:
            raise RuntimeError("No dtypes given")
        if not all(isinstance(dtype, torch.dtype) for dtype in args):
            raise RuntimeError(f"Unknown dtype in {args}")
        self.args = args

    def __call__(self, fn: Any) -> Any:
        fn.dtypes = self.args
        return fn


class Formats:
    """Names the storage formats for which `instantiate_tests` repeats a test."""

    def __init__(self, *args: int) -> None:
        if not args:
            raise RuntimeError("No formats given")
        self.args = args

    def __call__(self, fn: Any) -> Any:
        fn.formats = self.args
        return fn


def feed_data(func: _Test, new_name: str, *args: Any, **kwargs: Any) -> _Test:
    """A test method of the given name that calls func with fixed arguments."""

    @functools.wraps(func)
    def test(self: Any) -> Any:
        return func(self, *args, **kwargs)

    test.__name__ = new_name
    # pytest would take the fixed arguments for fixtures.
    test.__signature__ = inspect.signature(test, follow_wrapped=False)  # type: ignore[attr-defined]
    return test


def _suffix(values: Iterable[object]) -> str:
    return "".join(f"_{str(value).removeprefix('torch.')}" for value in values)


def _parameter_for(word: str, parameters: list[str]) -> str:
    matches = [name for name in parameters if word in name]
    if len(matches) != 1:
        raise RuntimeError(f"{'Multiple' if matches else 'No'} matches for {word} in {parameters}")
    return matches[0]


def instantiate_tests(arg: Any = None, **kwargs: Any) -> Any:
    """Replace each method of a class that has `Dtypes` or `Formats` by one for each combination."""
    for name, test in list(vars(arg).items()):
        words = [word for word in ("dtype", "format") if hasattr(test, f"{word}s")]
        if not words:
            continue
        parameters = inspect.getfullargspec(test).args
        keys = [_parameter_for(word, parameters) for word in words]
        device = {"device": "npu"} if "device" in parameters else {}
        delattr(arg, name)
        for values in itertools.product(*(getattr(test, f"{word}s") for word in words)):
            case = name + _suffix(values)
            fixed = dict(zip(keys, values, strict=True))
            setattr(arg, case, feed_data(test, case, **device, **fixed))
    return arg


def gen_op_input(testcase: str, func: Any, op_info: Any) -> dict[str, Any]:
    """The dtypes and formats in which a test tries an op."""
    dtypes = func.dtypes if hasattr(func, "dtypes") else op_info.dtypesIfNPU
    if "test_variant_consistency_eager" in testcase:
        known = list(op_info.dtypesIfNPU)
        dtypes = {torch.float32 if torch.float32 in known else known[-1]}
    formats = func.formats if hasattr(func, "formats") else op_info.formats
    return {"dtype": dtypes, "npu_format": formats}


def gen_ops_testcase(
    cls: type, func: _Test, name: str, keys: Iterable[str], value: Sequence[Any], op_info: Any
) -> None:
    """Add to cls the test of one op, in one dtype and format."""
    case = f"{func.__name__}_{name}{_suffix(value)}"
    test = feed_data(func, case, op=op_info, **dict(zip(keys, value, strict=True)))
    for decorate in op_info.get_decorators(cls.__name__, func.__name__, "cpu", value[0], {}):
        test = decorate(test)
    setattr(cls, case, test)


def instantiate_ops_tests(op_db: Sequence[Any]) -> Callable[[type], type]:
    """Replace each test of a class by one for each op, dtype and format."""

    def expand(cls: type) -> type:
        for name in [name for name in dir(cls) if name.startswith("test_")]:
            test = getattr(cls, name)
            for op_info in op_db:
                axes = gen_op_input(name, test, op_info)
                for values in itertools.product(*axes.values()):
                    gen_ops_testcase(cls, test, op_info.name, axes, values, op_info)
            delattr(cls, name)
        return cls

    return expand
