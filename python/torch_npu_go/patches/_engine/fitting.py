"""Fits an NPU's function or class to the signature of CUDA's.

Both signatures are read from the installed releases. The table adds only what cannot be read:
which parameters have another name, and which may be dropped.
"""

import contextlib
import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

from .slots import Slot
from .table import Entry

_Function = Callable[..., Any]
_Parameter = inspect.Parameter
_CONSTRUCTORS = "__new__", "__init__"
_POSITIONAL = _Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD


def fit(entry: Entry, cuda: Any, npu: Any, undo: contextlib.ExitStack) -> Any:
    """What takes CUDA's place: the NPU's own object wherever that can be."""
    if not (inspect.isclass(cuda) and inspect.isclass(npu)):
        return npu if _fits(cuda, npu) else _fitted(entry, entry.name, cuda, npu)
    misfits = {
        name: pair for name, pair in _methods(cuda, npu).items() if not _fits(*pair, is_method=True)
    }
    methods = {name: _fitted_method(entry, name, *pair) for name, pair in misfits.items()}
    if not all(_keeps_positions(entry, *pair) for pair in misfits.values()):
        return _subclass(entry, npu, methods)
    # CUDA only adds or renames parameters, so one class can serve both names, and isinstance holds.
    for name, method in methods.items():
        undo.enter_context(Slot(npu, name).holding(method))
    return npu


def refusal(entry: Entry, cuda: Any) -> Any:
    """What takes CUDA's place where the NPU has nothing."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            f"{entry.name} is unsupported on an NPU: this release of torch_npu has no counterpart."
        )

    if not inspect.isclass(cuda):
        return refuse
    refuse.__signature__ = inspect.signature(_constructor(cuda) or refuse)  # type: ignore[attr-defined]
    return type(cuda.__name__, (), {"__new__": refuse, "__module__": entry.module})


def _parameters(function: Any, is_method: bool = False) -> list[_Parameter] | None:
    """None where there is no signature to read, as for most of what is written in C."""
    try:
        return list(inspect.signature(function).parameters.values())[is_method:]
    except (TypeError, ValueError):
        return None


def _fits(cuda: Any, npu: Any, is_method: bool = False) -> bool:
    """Whether each argument of the first, however it is passed, means the same to the second."""
    wanted, given = _parameters(cuda, is_method), _parameters(npu, is_method)
    if wanted is None or given is None:
        return True
    kinds = {p.kind for p in given}
    by_position, own = ([p.name for p in ps if p.kind in _POSITIONAL] for ps in (wanted, given))
    if _Parameter.VAR_POSITIONAL in kinds:
        by_position = by_position[: len(own)]
    keywords = {p.name for p in wanted if p.kind is p.KEYWORD_ONLY}
    return by_position == own[: len(by_position)] and (
        _Parameter.VAR_KEYWORD in kinds or keywords <= {p.name for p in given}
    )


def _keeps_positions(entry: Entry, cuda: _Function, npu: _Function) -> bool:
    """Whether the NPU's own calls keep their meaning under CUDA's order of parameters."""
    cudas, own = (
        [p.name for p in _parameters(method, is_method=True) or () if p.kind in _POSITIONAL]
        for method in (cuda, npu)
    )
    renamed = {old: new for old, new in (entry.renamed or {}).items() if new in own}
    return [renamed.get(name, name) for name in cudas[: len(own)]] == own


def _methods(cuda: type, npu: type) -> dict[str, tuple[_Function, _Function]]:
    """CUDA's and the NPU's function for each constructor or public method that both have."""

    def written(kind: type, names: Any) -> dict[str, _Function]:
        found = {name: inspect.getattr_static(kind, name, None) for name in names}
        if "__new__" in found:
            found["__new__"] = kind.__new__  # without its staticmethod
        return {name: method for name, method in found.items() if inspect.isfunction(method)}

    cudas = written(cuda, [name for name in dir(cuda) if not name.startswith("_")])
    pairs = {name: (cudas[name], method) for name, method in written(npu, cudas).items()}
    if constructor := _constructor(cuda):  # the two need not construct by the same method
        pairs |= {name: (constructor, own) for name, own in written(npu, _CONSTRUCTORS).items()}
    return pairs


def _constructor(kind: type) -> _Function | None:
    """The nearest one, since in a CPU build a dummy is the base of CUDA's classes."""
    nearest = next(n for base in kind.__mro__ for n in _CONSTRUCTORS if n in vars(base))
    return method if inspect.isfunction(method := getattr(kind, nearest)) else None


def _fitted_method(entry: Entry, name: str, cuda: _Function, npu: _Function) -> Any:
    label = entry.name if name in _CONSTRUCTORS else f"{entry.name}.{name}"
    method = functools.wraps(npu)(_fitted(entry, label, cuda, npu, is_method=True))
    method.__signature__ = inspect.signature(cuda)  # type: ignore[attr-defined]
    return staticmethod(method) if name == "__new__" else method


def _fitted(entry: Entry, label: str, cuda: Any, npu: Any, is_method: bool = False) -> _Function:
    signature = inspect.Signature(_parameters(cuda, is_method))
    wanted, given = signature.parameters, [p.name for p in _parameters(npu, is_method) or ()]
    renamed = {old: new for old, new in (entry.renamed or {}).items() if new in given}
    pairs = enumerate(zip(wanted, given, strict=False))
    alike = next((i for i, (a, b) in pairs if renamed.get(a, a) != b), min(len(wanted), len(given)))

    def fitted(*args: Any, **kwargs: Any) -> Any:
        # Dynamo must wrap all that a constructor closes over, so the entry stays out of this one.
        if not kwargs and len(args) - is_method <= alike:
            return npu(*args)
        return npu(*args[:is_method], **as_keywords(args[is_method:], kwargs))

    def as_keywords(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        # Code that knows it is on an NPU may pass the NPU's own keywords.
        passed = {key: kwargs.pop(key) for key in given if key in kwargs and key not in wanted}
        try:
            bound = signature.bind_partial(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{label}() {error}") from None
        for name, value in bound.arguments.items():
            if wanted[name].kind is _Parameter.VAR_KEYWORD:
                passed |= value
            elif (own := renamed.get(name, name)) in given:
                passed[own] = value
            elif not _is_default(value, wanted[name].default):
                _go_without(entry, label, name)
        return passed

    vars(fitted).update(getattr(npu, "__dict__", {}))  # such as the marks that dynamo reads
    return fitted


def _is_default(value: object, default: object) -> bool:
    return value is default or (isinstance(value, int | float | str) and value == default)


def _go_without(entry: Entry, label: str, name: str) -> None:
    lack = f"{label}({name}=...) has no counterpart in this release of torch_npu"
    if name in (entry.tuning or ()):
        warnings.warn(f"{lack}, and is ignored.", stacklevel=4)
    elif name not in (entry.moot or ()):
        raise NotImplementedError(
            f"{lack}, and ignoring it could change the result. Leave it out on an NPU."
        )


def _subclass(entry: Entry, npu: type, methods: dict[str, Any]) -> type:
    """A class apart, since the NPU's must keep its own order of parameters."""

    class Covering(type(npu)):  # type: ignore[misc]
        def __instancecheck__(cls, instance: object) -> bool:
            is_covered = cls is fitted and isinstance(instance, npu)
            return is_covered or bool(super().__instancecheck__(instance))

        def __subclasscheck__(cls, kind: type) -> bool:
            is_covered = cls is fitted and issubclass(kind, npu)
            return is_covered or bool(super().__subclasscheck__(kind))

    name = entry.target.partition(":")[2]
    attributes = {**methods, "__module__": entry.module, "__doc__": npu.__doc__}
    fitted: type = Covering(name, (npu,), attributes)
    return fitted
