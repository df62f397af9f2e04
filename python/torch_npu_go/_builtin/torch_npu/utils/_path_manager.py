"""The file helpers with which Ascend projects' tests make and clear their output folders."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from .._error_code import ErrCode, pta_error

__all__ = ["PathManager"]


@contextlib.contextmanager
def _failing_to(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Failed to {action}: {path} ({error.strerror or error})"
        raise RuntimeError(message + pta_error(ErrCode.SYSCALL)) from error


def _require(path: str, access: int) -> None:
    if not os.path.exists(path):
        raise RuntimeError(f"The path does not exist: {path}")
    if not os.access(path, access):
        raise RuntimeError(f"The path permission check failed: {path}")


class PathManager:
    DATA_FILE_AUTHORITY = 0o640
    DATA_DIR_AUTHORITY = 0o750

    @classmethod
    def check_directory_path_readable(cls, path: str) -> None:
        _require(path, os.R_OK)

    @classmethod
    def check_directory_path_writeable(cls, path: str) -> None:
        _require(path, os.W_OK)

    @classmethod
    def make_dir_safety(cls, path: str) -> None:
        with _failing_to("make directory", path):
            os.makedirs(path, cls.DATA_DIR_AUTHORITY, exist_ok=True)

    @classmethod
    def create_file_safety(cls, path: str) -> None:
        with _failing_to("create file", path):
            Path(path).touch(cls.DATA_FILE_AUTHORITY)

    @classmethod
    def remove_path_safety(cls, path: str) -> None:
        with _failing_to("remove path", path), contextlib.suppress(FileNotFoundError):
            shutil.rmtree(path)

    @classmethod
    def remove_file_safety(cls, file: str) -> None:
        with _failing_to("remove file", file):
            Path(file).unlink(missing_ok=True)
