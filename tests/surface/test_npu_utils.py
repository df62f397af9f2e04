"""The vendor's helpers for threads, files and plans."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import torch_npu_go  # noqa: F401

# isort: split
from torch_npu.utils import reset_thread_affinity, set_thread_affinity
from torch_npu.utils._path_manager import PathManager


def test_affinity_binds_one_thread_and_is_undone():
    allowed = os.sched_getaffinity(0)
    last = max(allowed)

    with ThreadPoolExecutor(1) as thread:
        for core_range in ([last, last], [[last, last], [10**6, 10**9]]):
            thread.submit(set_thread_affinity, core_range).result()
            assert thread.submit(os.sched_getaffinity, 0).result() == {last}
        assert os.sched_getaffinity(0) == allowed
        thread.submit(reset_thread_affinity).result()
        assert thread.submit(os.sched_getaffinity, 0).result() == allowed


@pytest.mark.parametrize("core_range", [[], [1], (0, 1), [1, 0], [-1, 0], [[10**6, 10**6]]])
def test_a_bad_core_range_is_refused(core_range):
    with pytest.raises(ValueError, match="Invalid core range"):
        set_thread_affinity(core_range)


def test_path_manager_makes_and_removes_but_follows_no_link(tmp_path):
    folder, link = tmp_path / "a/b", tmp_path / "link"
    PathManager.make_dir_safety(str(folder))
    PathManager.create_file_safety(str(folder / "file"))
    link.symlink_to(folder)
    with pytest.raises(RuntimeError, match="Failed to remove path"):
        PathManager.remove_path_safety(str(link))
    assert (folder / "file").is_file()
    for _ in range(2):
        PathManager.remove_path_safety(str(folder))
    with pytest.raises(RuntimeError, match="does not exist"):
        PathManager.check_directory_path_readable(str(folder))


def test_plan_cache_remembers_its_capacity(monkeypatch):
    cache = torch.npu.backends.fft_plan_cache
    monkeypatch.setattr(cache, "max_size", 3)
    with pytest.raises(RuntimeError, match="positive whole number"):
        cache.max_size = 0
    assert cache.max_size == 3
