"""Go inside a Python process: forks, signals and errors."""

import ctypes
import functools
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import torch_npu_go  # noqa: F401
from _torch_npu_go import core
from support.processes import run_fresh, run_python

SA_ONSTACK = 0x08000000


def exit_code_in_fork(function):
    child = os.fork()
    if child == 0:
        signal.alarm(60)
        try:
            os._exit(function())
        finally:
            os._exit(99)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def call_go_down_generations(remaining):
    assert core.call("visible_devices")["count"] == 8
    if remaining == 0:
        return int(torch.full((3,), 2, device="npu").sum())
    return exit_code_in_fork(lambda: call_go_down_generations(remaining - 1))


def test_each_generation_of_forks_gets_a_working_runtime():
    assert run_fresh(call_go_down_generations, 4) == 6


def fork_as_a_daemon(remaining):
    os.closerange(3, 1024)
    with open(os.devnull):
        # Starting fixes the count, so an ancestor's runtime would give the ancestor's.
        os.environ["TORCH_NPU_GO_DEVICES"] = str(remaining + 1)
        core.call("device_properties", device=0)
        core.call("memory_empty_cache")
        assert core.call("visible_devices")["count"] == remaining + 1
        return remaining and exit_code_in_fork(lambda: fork_as_a_daemon(remaining - 1))


def test_forks_that_close_every_descriptor_get_a_runtime_of_their_own():
    assert run_fresh(exit_code_in_fork, functools.partial(fork_as_a_daemon, 3)) == 0


def fork_while_threads_are_in_go():
    held = [torch.ones(1000, device="npu"), torch.ones(10).pin_memory(), torch.npu.Event()]
    held[2].record()
    done = threading.Event()

    def churn():
        while not done.is_set():
            torch.empty(1 << 16, device="npu").fill_(1)

    def free_and_call_go():
        held.clear()
        return core.call("visible_devices")["count"]

    threads = [threading.Thread(target=churn) for _ in range(2)]
    for thread in threads:
        thread.start()
    codes = {exit_code_in_fork(free_and_call_go) for _ in range(30)}
    done.set()
    for thread in threads:
        thread.join()
    return codes


def test_a_child_never_hangs_on_its_parents_runtime():
    assert run_fresh(fork_while_threads_are_in_go) == {8}


class SigAction(ctypes.Structure):
    _fields_ = (
        ("handler", ctypes.c_void_p),
        ("mask", ctypes.c_ubyte * 128),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


def flags_of_a_foreign_handler():
    libc, action = ctypes.CDLL(None), SigAction()
    libc.signal(signal.SIGUSR2, ctypes.cast(libc.getpid, ctypes.c_void_p))
    libc.sigaction(signal.SIGUSR2, None, ctypes.byref(action))
    before = action.flags
    time.sleep(0.2)
    torch.ones(1, device="npu")
    libc.sigaction(signal.SIGUSR2, None, ctypes.byref(action))
    return before, action.flags


def test_foreign_signal_handlers_are_moved_off_goroutine_stacks():
    before, after = run_fresh(flags_of_a_foreign_handler)
    assert not before & SA_ONSTACK
    assert after & SA_ONSTACK


def test_arguments_that_go_cannot_read_are_an_error():
    with pytest.raises(ValueError, match="bad argument to device_properties"):
        core.call("device_properties", device="first")


def test_exit_waits_for_the_autograd_thread_to_tidy_up():
    # Whichever thread lets go of a backward pass last frees the objects that it captured.
    result = run_python("""
        import os, threading, time
        import torch, torch_npu_go

        main, tidying = threading.get_ident(), threading.Event()

        class Captured:
            def __del__(self):
                if threading.get_ident() != main:
                    tidying.set()
                    time.sleep(0.5)
                    os.write(1, b"tidied")

        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        x = torch.ones(4, device="npu:1", requires_grad=True)
        while not tidying.wait(0.01):
            torch._C._stash_obj_in_tls("captured", Captured())
            x.sum().backward()
            torch._C._stash_obj_in_tls("captured", None)
    """)
    assert result.stdout == "tidied"


def ask_while_the_environment_changes():
    done, answers = threading.Event(), set()

    def keep_asking():
        while not done.is_set():
            answers.add(core.call("visible_devices")["count"])

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(keep_asking)
        for index in range(3000):
            os.environ[f"V{index}"] = "1"
            if index % 4 == 0:
                del os.environ[f"V{index // 2}"]
            time.sleep(0)
        done.set()
    asking.result()
    assert answers == {8}
    # This starts the device from C++, with the GIL released and no call from Python before it.
    os.environ["TORCH_NPU_GO_DEVICES"] = "3"
    torch.ops.aten._pin_memory(torch.ones(1))
    del os.environ["TORCH_NPU_GO_DEVICES"]
    return torch.npu.device_count()


def test_another_thread_may_change_the_environment():
    script = """
        from startup import test_gate as t
        print(t.exit_code_in_fork(t.ask_while_the_environment_changes))
        print(t.ask_while_the_environment_changes())
    """
    tests = os.path.dirname(os.path.dirname(__file__))
    path = os.pathsep.join([tests, *sys.path])
    assert run_python(script, env={"PYTHONPATH": path}).stdout.split() == ["3", "3"]
