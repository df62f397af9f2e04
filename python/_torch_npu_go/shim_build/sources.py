"""Finds shim's sources, and tells when they have changed."""

import functools
import hashlib
import re
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries a copy; a checkout has the originals.
_ROOT = _PACKAGE / "sources" if (_PACKAGE / "sources").is_dir() else _PACKAGE.parent.parent
INCLUDE_FOLDERS = (_ROOT / "shim", _ROOT / "pyext")

_FOLDERS_OF_UNITS = {"device": ("runtime", "launch", "kernels"), "hccl": ("hccl",)}
_OWN_INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)


class Unit(NamedTuple):
    """Folders of shim, compiled as one file because parsing torch's headers is the cost."""

    name: str
    text: str
    digest: str


def units() -> list[Unit]:
    read = functools.cache(Path.read_text)
    found = []
    for name, folders in _FOLDERS_OF_UNITS.items():
        files = [f for folder in folders for f in sorted((_ROOT / "shim" / folder).glob("*.cpp"))]
        text = "".join(f'#include "{file.parent.name}/{file.name}"\n' for file in files)
        for file in files:  # grows as it is walked
            included = (_locate(own, file) for own in _OWN_INCLUDE.findall(read(file)))
            files.extend(path for path in included if path not in files)
        found.append(Unit(name, text, digest(*map(read, files))))
    return found


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogateescape")).hexdigest()[:20]


def _locate(name: str, includer: Path) -> Path:
    candidates = [folder / name for folder in (*INCLUDE_FOLDERS, includer.parent)]
    return next((path for path in candidates if path.exists()), candidates[-1])
