"""Finds the files of a repository, and tells of what kind each is."""

import collections
import os
import re
from collections.abc import Callable, Iterable, Iterator

_OTHERS_CODE = frozenset({"node_modules", "site-packages", "dist-packages"})
_CACHES = re.compile(r"__pycache__|\.(git|hg|svn|\w+_cache|ipynb_checkpoints)")
# By the last folder and the name, in lower case. The first that matches counts.
_KINDS = {
    "python": r".*\.py",
    "notebook": r".*\.ipynb",
    "shell": r".*\.(sh|bash|zsh|slurm|sbatch|sub|pbs)",
    "cuda": r".*\.cu",
    "json": r".*\.json",
    "pyproject": r".*/pyproject\.toml",
    "requirements": r".*(requirements|constraints).*\.(txt|in)",
    "conda": r".*/(.*[-_.])?(environment|env|conda)([-_.].*)?\.ya?ml",
    "dockerfile": r".*[/.](docker|container)file([-_.](?!.*(md|ignore)$).*)?",
}
FOR_INSTALL = frozenset({"pyproject", "requirements", "conda", "dockerfile"})
MENTIONABLE = FOR_INSTALL | {"shell", "json"}
_KIND = re.compile("|".join(f"(?P<{kind}>{form})" for kind, form in _KINDS.items()), re.DOTALL)


class Skipped:
    """What a walk passes over."""

    def __init__(self) -> None:
        self.folders: list[str] = []
        self.endings = collections.Counter[str]()

    def add_file(self, path: str) -> None:
        self.endings[os.path.splitext(path)[1].lower() or "no ending"] += 1


def files(
    paths: Iterable[str], skipped: Skipped, on_error: Callable[[OSError], None]
) -> Iterator[tuple[str, str]]:
    """Each file once, with its kind. One that is named, and is of no known kind, is Python."""
    seen = set()
    for root in paths:
        is_folder = os.path.isdir(root)
        for path in _walk(root, skipped, on_error) if is_folder else [root]:
            if (identity := os.path.realpath(path)) in seen:
                continue
            if kind := _kind_of(path) or (None if is_folder else _kind_of_script(path)):
                seen.add(identity)
                yield path, kind
            else:
                skipped.add_file(path)


def _kind_of(path: str) -> str | None:
    folder, name = os.path.split(os.path.abspath(path).lower())
    # A repository's own folder may have any name.
    kept = os.path.basename(folder) if folder.endswith("/requirements") else ""
    match = _KIND.fullmatch(f"{kept}/{name}")
    return match.lastgroup if match else None


def _kind_of_script(path: str) -> str:
    if os.path.isfile(path) and os.access(path, os.R_OK):
        with open(path, "rb") as file:
            if re.match(rb"#!.*\b(ba|z|da)?sh\b", file.readline(200)):
                return "shell"
    return "python"


def _walk(root: str, skipped: Skipped, on_error: Callable[[OSError], None]) -> Iterator[str]:
    for folder, subfolders, names in os.walk(root, onerror=on_error):
        present = sorted(name for name in subfolders if not _CACHES.fullmatch(name))
        subfolders.clear()
        for name in present:
            if _is_users(path := os.path.join(folder, name)):
                subfolders.append(name)
            else:
                skipped.folders.append(path)
        paths = (os.path.join(folder, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(os.path.isfile, paths)


def _is_users(folder: str) -> bool:
    name = os.path.basename(folder)
    is_environment = any(os.path.exists(f"{folder}/{m}") for m in ("pyvenv.cfg", "conda-meta"))
    return not (name[0] == "." or name in _OTHERS_CODE or is_environment or os.path.islink(folder))
