"""Lets signals end a blocked collective. shim/hccl/python.cpp calls these."""

import signal

import torch.distributed as dist


def run_signal_handlers() -> None:
    """Entering any Python function on the main thread runs them, and they may raise."""


def heeds_interrupt(presses: int) -> bool:
    """Say whether Ctrl-C should end a wait on a thread other than the main one.

    A program with its own handler may mean to finish the step first, so it takes two presses.
    """
    if presses < 2 and signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return False
    # The wait ends in a DistBackendError, which reaches the main thread while the signal is still
    # pending there. Making the error in Python code runs the handler first, so the caller sees one
    # KeyboardInterrupt, instead of the error and then a KeyboardInterrupt in its `except` block.
    dist.DistBackendError.__init__ = _initialise_error  # type: ignore[method-assign, assignment]
    return True


def _initialise_error(self: RuntimeError, *arguments: object) -> None:
    RuntimeError.__init__(self, *arguments)
