"""Compiles shim, the C++ adapter to libtorch, once for each torch build.

Files reach their names in the cache only by a rename, so a build that is killed
leaves nothing that a later one would trust.
"""

import contextlib
import fcntl
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .sources import Unit, digest, units
from .toolchain import BuildError, Toolchain

__all__ = ["BuildError", "build"]


def build() -> Path:
    """Return the compiled library, building it first if the cache lacks it."""
    toolchain = Toolchain()
    objects = {unit: digest(toolchain.identity, unit.digest) + ".o" for unit in units()}
    folder = _cache_root() / f"torch-{toolchain.torch_version}"
    library = folder / f"shim-{digest(*objects.values())}.so"
    if os.path.exists(library):
        return library
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _sole_builder(library) as scratch:
            if not library.exists():
                _compile(toolchain, objects, library, scratch)
    except OSError as error:
        raise BuildError(
            f"torch_npu_go cannot write its compiled adapter to {folder}: {error}. "
            "Set XDG_CACHE_HOME to a folder that you can write to."
        ) from None
    return library


def _cache_root() -> Path:
    base = os.environ.get("XDG_CACHE_HOME", "").strip() or "~/.cache"
    return Path(os.path.abspath(os.path.expanduser(base)), "torch_npu_go")


@contextlib.contextmanager
def _sole_builder(library: Path) -> Iterator[Path]:
    """Hold the library's lock, which dies with its holder, and give an empty folder."""
    with library.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        work = library.with_suffix(".work")
        work.mkdir(exist_ok=True)
        try:
            # A killed build's compilers may still be writing to its folder.
            yield Path(tempfile.mkdtemp(dir=work))
        finally:
            shutil.rmtree(work, ignore_errors=True)


def _compile(toolchain: Toolchain, objects: dict[Unit, str], library: Path, scratch: Path) -> None:
    def compile_unit(unit: Unit) -> Path:
        cached = library.with_name(objects[unit])
        if not cached.exists():
            source = scratch / f"{unit.name}.cpp"
            source.write_text(unit.text)
            _publish(toolchain.compile(source), cached)
        return cached

    toolchain.require_compiler()
    _say(f"compiling the adapter for torch {toolchain.torch_version} (once, about a minute)...")
    began = time.monotonic()
    with ThreadPoolExecutor() as pool:
        compiled = list(pool.map(compile_unit, objects))
    _publish(toolchain.link(compiled, scratch / library.name), library)
    _say(f"compiled in {time.monotonic() - began:.0f} s")


def _publish(finished: Path, name: Path) -> None:
    with finished.open("rb") as file:
        os.fsync(file.fileno())
    finished.replace(name)


def _say(message: str) -> None:
    print(f"torch_npu_go: {message}", file=sys.stderr, flush=True)
