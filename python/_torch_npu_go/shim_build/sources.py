"""Finds shim's sources, and tells when they have changed."""

import glob
import hashlib
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries a copy; a checkout has the originals.
_ROOT = _PACKAGE / "sources" if (_PACKAGE / "sources").is_dir() else _PACKAGE.parent.parent
_SHIM = _ROOT / "shim"
INCLUDE_FOLDERS = (_SHIM, _ROOT / "pyext")

_FOLDERS_OF_UNITS = {"device": ("runtime", "launch", "kernels"), "hccl": ("hccl",)}


class Unit(NamedTuple):
    """Folders of shim, compiled as one file because parsing torch's headers is the cost."""

    name: str
    text: str
    digest: str


def units() -> list[Unit]:
    """Every header counts as a part of each, since following includes would slow every import."""
    headers = digest(*(_read(folder, _matching(folder, "*/*.h")) for folder in INCLUDE_FOLDERS))
    found = []
    for name, folders in _FOLDERS_OF_UNITS.items():
        files = [file for folder in folders for file in _matching(_SHIM, f"{folder}/*.cpp")]
        text = "".join(f'#include "{file}"\n' for file in files)
        found.append(Unit(name, text, digest(headers, text, _read(_SHIM, files))))
    return found


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogateescape")).hexdigest()[:20]


def _matching(folder: Path, pattern: str) -> list[str]:
    return sorted(glob.glob(pattern, root_dir=folder))


def _read(folder: Path, files: list[str]) -> str:
    return "\0".join(
        (folder / file).read_bytes().decode(errors="surrogateescape") for file in files
    )
