"""Activates torch_npu_go in a launched process when it imports `torch` or `torch_npu`.

The launcher puts this folder first on PYTHONPATH, so every Python below it runs this file, even
one that never imports torch or has no torch_npu_go installed. It must stay cheap and quiet,
and parse on Python 3.7.
"""

from __future__ import annotations

import atexit
import importlib
import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False  # spares each process the import of typing
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from importlib.metadata import Distribution
    from types import ModuleType

    Path = Sequence[str] | None

_BOOT_FOLDER = os.path.dirname(os.path.abspath(__file__))
# A copy from patches/table_stand_ins.go, which is too costly to ask in every process.
_STAND_INS = ("amp_C", "apex", "flash_attn", "pynvml", "xformers")


class _Activator:
    """Comes first among the finders, and is the loader of a stand-in for torch_npu."""

    def __init__(self) -> None:
        self._is_looking = False

    def find_spec(self, name: str, path: Path = None, target: object = None) -> ModuleSpec | None:
        if name == "multiprocessing.context":  # a child may be the first to import torch
            _tell_endings("watch_workers")
        if self._is_looking or "torch_npu_go" in sys.modules:
            return None
        if name == "torch_npu":
            return importlib.machinery.ModuleSpec(name, self)  # type: ignore[arg-type]
        return self._find_torch() if name == "torch" else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, stand_in: ModuleType) -> None:
        # An import returns whatever its loader leaves in sys.modules.
        del sys.modules["torch_npu"]
        self._activate()
        importlib.import_module("torch_npu")

    def _find_torch(self) -> ModuleSpec | None:
        """torch's own hook is not enough: old versions lack it, and it can be switched off."""
        self._is_looking = True
        try:
            spec = importlib.util.find_spec("torch")
        finally:
            self._is_looking = False
        if spec is not None and isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            run_torch = spec.loader.exec_module

            def run_and_activate(module: ModuleType) -> None:
                run_torch(module)
                self._activate()

            spec.loader.exec_module = run_and_activate  # type: ignore[method-assign]
        return spec

    def _activate(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        importlib.import_module("_torch_npu_go.autoload").activate_if_asked()


class _LaunchersCopy:
    """Comes last, and lends the package to an environment that lacks it."""

    def find_spec(self, name: str, path: Path = None, target: object = None) -> ModuleSpec | None:
        if name not in ("torch_npu_go", "_torch_npu_go"):
            return None
        beside = os.path.dirname(os.path.dirname(_BOOT_FOLDER))
        return importlib.machinery.PathFinder.find_spec(name, [beside])


class _BeforeTorch:
    """Comes last, and activates for an import of a stand-in, which often sorts above torch's."""

    def find_spec(self, name: str, path: Path = None, target: object = None) -> ModuleSpec | None:
        if name not in _STAND_INS or "torch" in sys.modules:
            return None
        # Who may find it is not known yet, so a mere search finds nothing.
        is_import = sys._getframe(2).f_code.co_name == "_find_and_load_unlocked"
        if not is_import or importlib.machinery.PathFinder.find_spec("torch") is None:
            return None
        return importlib.machinery.ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        del sys.modules[placeholder.__name__]
        importlib.import_module("torch")
        found = importlib.import_module(placeholder.__name__).__spec__
        assert placeholder.__spec__ is not None and found is not None
        # The import stores the module again under this name, which must be the key that hides it.
        placeholder.__spec__.name = found.name


class _FaceBeforeTorch:
    """Comes last, and shows what a machine with a card has even before torch is imported."""

    def find_spec(self, name: str, path: Path = None, target: object = None) -> ModuleSpec | None:
        if name not in ("acl", "tbe") or not self._is_builtin():
            return None
        from _torch_npu_go.face import packages

        return packages.find_package(name)

    def find_distributions(self, context: object = None) -> list[Distribution]:
        name = str(getattr(context, "name", None)).lower()
        if name not in ("torch_npu", "torch-npu") or not self._is_builtin():
            return []
        from _torch_npu_go.face import packages

        return packages.find_metadata(context)

    def _is_builtin(self) -> bool:
        """False once the package is active, as its own finder then answers."""
        if "torch_npu_go" in sys.modules or sys.version_info[:2] < (3, 10):
            return False
        if importlib.machinery.PathFinder.find_spec("torch") is None:
            return False
        from _torch_npu_go import core, face, runtime

        if not core.call("autoload_requested"):
            return False
        foreseen = face.will_be_builtin()
        if foreseen is not None:
            return foreseen
        importlib.import_module("torch")
        return runtime.name() == "builtin"


def _note_ending() -> None:
    """Python keeps an uncaught exception in sys, whatever a program makes of sys.excepthook."""
    if hasattr(sys, "last_value") or "_TORCH_NPU_GO_LIST_LOADED" in os.environ:
        _tell_endings("note_exit")


def _tell_endings(request: str) -> None:
    try:
        endings = importlib.import_module("_torch_npu_go.endings")
    except Exception:  # an older Python than the package needs
        return
    getattr(endings, request)()


def _run_the_hidden_sitecustomize() -> None:
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _BOOT_FOLDER]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec is not None and spec.loader is not None:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Activator())
    sys.meta_path += [_LaunchersCopy(), _BeforeTorch(), _FaceBeforeTorch()]
    atexit.register(_note_ending)
    _run_the_hidden_sitecustomize()
