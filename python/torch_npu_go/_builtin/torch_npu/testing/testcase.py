"""The base class of Ascend projects' tests."""

import contextlib
import os
import random
import re
import unittest
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import torch

from ._compare import Absolute, relative_difference
from .common_utils import set_npu_device

if TYPE_CHECKING:
    _Base = Any
else:
    # Only the assertExpected methods need expecttest.
    try:
        from expecttest import TestCase as _Base
    except ImportError:
        _Base = unittest.TestCase


def run_tests() -> None:
    """Run the tests of the main module."""
    unittest.main()


class TestCase(_Base):  # type: ignore[misc]
    """Selects the device, seeds each test, and compares tensors within the vendor's tolerances."""

    precision = 1e-5
    exact_dtype = False
    maxDiff = None
    npu_device: str

    def __init__(self, method_name: str = "runTest", methodName: str | None = None) -> None:
        super().__init__(methodName or method_name)

    @classmethod
    def setUpClass(cls) -> None:
        cls.npu_device = set_npu_device()

    def setUp(self) -> None:
        seed = int(os.environ.get("SEED", 666))
        torch.manual_seed(seed)
        random.seed(seed)

    def _fail_on(self, difference: str | None, message: str | None) -> None:
        if difference:
            self.fail(f"{difference} : {message}" if message else difference)

    def _tolerance(self, prec: float | str | None, message: str | None) -> tuple[float, str | None]:
        # unittest's methods take the message third.
        if isinstance(prec, str):
            return self.precision, message or prec
        return self.precision if prec is None else prec, message

    def assertRtolEqual(
        self,
        x: Any,
        y: Any,
        prec: float = 1e-4,
        prec16: float = 1e-3,
        auto_trans_dtype: bool = False,
        message: str | None = None,
    ) -> None:
        self._fail_on(relative_difference(x, y, prec, prec16, auto_trans_dtype), message)

    def assertEqual(
        self,
        x: Any,
        y: Any,
        prec: float | str | None = None,
        message: str | None = "",
        allow_inf: bool | None = False,
        exact_dtype: bool | None = None,
    ) -> None:
        prec, message = self._tolerance(prec, message)
        rule = Absolute(prec, allow_inf, self.exact_dtype if exact_dtype is None else exact_dtype)
        self._fail_on(rule.difference(x, y), message)

    def assertAlmostEqual(
        self,
        x: Any,
        y: Any,
        places: int | None = None,
        msg: str | None = None,
        delta: float | None = None,
        allow_inf: bool | None = None,
    ) -> None:
        self.assertEqual(x, y, 10.0**-places if places else delta, msg, allow_inf)

    def assertNotEqual(
        self, x: Any, y: Any, prec: float | str | None = None, message: str | None = ""
    ) -> None:
        prec, message = self._tolerance(prec, message)
        if isinstance(x, torch.Tensor) and isinstance(y, torch.Tensor):
            is_equal = Absolute(prec, allow_inf=True).difference(x, y) is None
            self._fail_on(f"tensors are equal to within {prec}" if is_equal else None, message)
        else:
            super().assertNotEqual(x, y, message)

    def assertTensorsSlowEqual(
        self, x: torch.Tensor, y: torch.Tensor, prec: float | None = None, message: str = ""
    ) -> None:
        self.assertEqual(x, y, prec, message, exact_dtype=True)

    def assertObjectIn(self, obj: object, iterable: Iterable[object]) -> None:
        self.assertTrue(any(obj is item for item in iterable), "object not found in iterable")

    def assertExpectedRaises(
        self, exc_type: type[BaseException], call_fn: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> None:
        subname = kwargs.pop("subname", None)
        with self.assertRaises(exc_type) as raised:
            call_fn(*args, **kwargs)
        self.assertExpected(str(raised.exception), subname)

    def assertExpectedStripMangled(self, s: str, subname: str | None = None) -> None:
        self.assertExpected(re.sub(r"__torch__\S+", "", s), subname)

    def assertWarns(self, call_fn: Any, msg: str = "") -> Any:
        """Assert that a call warns. Given a category, it is unittest's context manager."""
        if isinstance(call_fn, type) and issubclass(call_fn, Warning):
            return super().assertWarns(call_fn, msg=msg)
        with _all_warnings() as caught:
            call_fn()
        return self.assertTrue(caught, msg)

    def assertNotWarn(self, call_fn: Callable[[], Any], msg: str = "") -> None:
        with _all_warnings() as caught:
            call_fn()
        self.assertFalse([str(warning.message) for warning in caught], msg)

    @contextlib.contextmanager
    def maybeWarnsRegex(self, category: type[Warning], regex: str = "") -> Iterator[None]:
        """Allow, within a `with` block, only warnings of this category and text."""
        with _all_warnings() as caught:
            warnings.filterwarnings("ignore", regex, category)
            yield
        self.assertFalse([str(warning.message) for warning in caught], "Caught unexpected warnings")

    def genSparseTensor(
        self,
        size: Sequence[int],
        sparse_dim: int,
        nnz: int,
        is_uncoalesced: bool,
        device: Any = "cpu",
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """A random sparse tensor, with copies of its indices and values."""
        if nnz and 0 in size[:sparse_dim]:
            raise RuntimeError("invalid arguments: an empty tensor has no place for a value")
        extents = torch.tensor(size[:sparse_dim], device=device).unsqueeze(1)
        indices = (torch.rand(sparse_dim, nnz, device=device) * extents).long()
        indices = indices.repeat(1, 2 if is_uncoalesced else 1)
        values = torch.randn(indices.shape[1], *size[sparse_dim:], device=device)
        tensor = torch.sparse_coo_tensor(indices, values, tuple(size))
        tensor = tensor if is_uncoalesced else tensor.coalesce()
        return tensor, tensor._indices().clone(), tensor._values().clone()

    def safeCoalesce(self, t: torch.Tensor) -> torch.Tensor:
        """Coalesce, and check that it keeps the values and leaves no index twice."""
        coalesced = t.coalesce()
        self.assertEqual(coalesced.to_dense(), t.to_dense())
        places = [tuple(index) for index in coalesced._indices().t().tolist()]
        self.assertListEqual(places, sorted({tuple(index) for index in t._indices().t().tolist()}))
        return coalesced

    def safeToDense(self, t: torch.Tensor) -> torch.Tensor:
        return self.safeCoalesce(t).to_dense()


@contextlib.contextmanager
def _all_warnings() -> Iterator[list[warnings.WarningMessage]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught
