"""Fetches the vendor's wheels, once, into the user's cache."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from .processes import run_command


def vendor_wheel(release, python="3.11"):
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "torch_npu_go-tests")
    wheel = cache / f"torch_npu-{release}-py{python}.whl"
    if not wheel.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            which = ["--no-deps", "--only-binary=:all:", f"--python-version={python}"]
            download = [sys.executable, "-m", "pip", "download", *which, f"--dest={folder}"]
            run_command([*download, f"torch-npu=={release}"], timeout=500)
            shutil.move(next(Path(folder).glob("*.whl")), wheel)
    return wheel
