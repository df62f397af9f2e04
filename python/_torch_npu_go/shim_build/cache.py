"""The folder that holds compiled files, which nobody but this user and root can change.

Files reach their names in it only by a rename, so a build that is killed
leaves nothing that a later one would trust.
"""

import contextlib
import fcntl
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import trust


class ExposedError(Exception):
    """Others could replace the cache's files; the message says how."""


def usual_root() -> Path:
    base = os.environ.get("XDG_CACHE_HOME", "").strip() or "~/.cache"
    return Path(os.path.expanduser(base), "torch_npu_go")


def spare_root() -> Path:
    return Path(tempfile.gettempdir(), f"torch_npu_go-{os.geteuid()}")


class Cache:
    def __init__(self, root: Path, name: str) -> None:
        """Makes the folders that are missing, each only once the one above has been checked."""
        # With links resolved, the path that is checked is the path that is used.
        self.folder = Path(os.path.realpath(root / name))
        own = (root.name, name)
        for path in (*reversed(self.folder.parents), self.folder):
            if not os.path.lexists(path):
                path.mkdir(0o755, exist_ok=True)
            is_own = path in (self.folder, self.folder.parent) and path.name in own
            fault = trust.fault_of_folder(path, may_be_sticky=not is_own)
            if fault and not (is_own and _close_to_others(path)):
                raise ExposedError(fault)

    def holds(self, name: str, *, explain: bool = False) -> bool:
        """Whether the file is there, whole, and safe from others."""
        try:
            fault = trust.fault_of_file(self.folder / name)
        except OSError:
            return False
        if fault and explain:
            say(f"the adapter has to be compiled again, because {fault}")
        return fault is None

    def publish(self, finished: Path, name: str) -> None:
        trust.seal(finished, name)
        finished.replace(self.folder / name)

    @contextlib.contextmanager
    def sole_builder(self, name: str) -> Iterator[Path]:
        """Hold the file's lock, which dies with its holder, and give an empty folder."""
        target = self.folder / name
        with open(target.with_suffix(".lock"), "a", opener=_open_privately) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            work = target.with_suffix(".work")
            work.mkdir(0o700, exist_ok=True)
            if fault := trust.fault_of_folder(work, may_be_sticky=False):
                raise ExposedError(fault)
            try:
                # A killed build's compilers may still be writing to its folder.
                yield Path(tempfile.mkdtemp(dir=work))
            finally:
                shutil.rmtree(work, ignore_errors=True)


def say(message: str) -> None:
    print(f"torch_npu_go: {message}", file=sys.stderr, flush=True)


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)


def _close_to_others(folder: Path) -> bool:
    """Earlier releases made their folders by the umask. Each file in them is checked by itself."""
    status = folder.lstat()
    if status.st_uid != os.geteuid():
        return False
    with contextlib.suppress(OSError):
        folder.chmod(status.st_mode & 0o7777 & ~trust.OTHERS_WRITE)
    # Some file systems take any mode and keep none.
    if trust.fault_of_folder(folder, may_be_sticky=False):
        return False
    say(f"others could write to {folder}, which holds the adapter; now they cannot")
    return True
