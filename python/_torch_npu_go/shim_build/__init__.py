"""Compiles shim, the C++ adapter to libtorch, once for each torch build."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .cache import Cache, ExposedError, say, spare_root, usual_root
from .sources import Unit, digest, units
from .toolchain import BuildError, Toolchain

__all__ = ["BuildError", "build"]

_REMEDY = (
    "Set XDG_CACHE_HOME to a folder that only you or root can change, "
    "or correct this one with chmod go-w or chown."
)


def build() -> Path:
    """Return the compiled library, building it first if the cache lacks a sound one."""
    toolchain = Toolchain()
    try:
        return _build_in(usual_root(), toolchain)
    except ExposedError as fault:
        say(f"the adapter's cache is not used, because {fault}. {_REMEDY}")
    try:
        return _build_in(spare_root(), toolchain)
    except ExposedError as fault:
        raise BuildError(
            f"torch_npu_go has no safe place for its compiled adapter: {fault}. {_REMEDY}"
        ) from None


def _build_in(root: Path, toolchain: Toolchain) -> Path:
    objects = {unit: digest(toolchain.identity, unit.digest) + ".o" for unit in units()}
    library = f"shim-{digest(*objects.values())}.so"
    try:
        cache = Cache(root, f"torch-{toolchain.torch_version}")
        if not cache.holds(library, explain=True):
            with cache.sole_builder(library) as scratch:
                if not cache.holds(library):
                    _compile(toolchain, cache, objects, scratch / library)
    except OSError as error:
        raise BuildError(
            f"torch_npu_go cannot write its compiled adapter to {root}: {error}. "
            "Set XDG_CACHE_HOME to a folder that you can write to."
        ) from None
    return cache.folder / library


def _compile(toolchain: Toolchain, cache: Cache, objects: dict[Unit, str], draft: Path) -> None:
    def compile_unit(unit: Unit) -> Path:
        if not cache.holds(objects[unit], explain=True):
            source = draft.with_name(f"{unit.name}.cpp")
            source.write_text(unit.text)
            cache.publish(toolchain.compile(source), objects[unit])
        return cache.folder / objects[unit]

    toolchain.require_compiler()
    say(f"compiling the adapter for torch {toolchain.torch_version} (once, about a minute)...")
    began = time.monotonic()
    with ThreadPoolExecutor() as pool:
        compiled = list(pool.map(compile_unit, objects))
    cache.publish(toolchain.link(compiled, draft), draft.name)
    say(f"compiled in {time.monotonic() - began:.0f} s")
