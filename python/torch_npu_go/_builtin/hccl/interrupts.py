"""Lets signals end a blocked collective. shim/hccl/python.cpp calls these."""

import signal


def run_signal_handlers() -> None:
    """Entering any Python function on the main thread runs them, and they may raise."""


def heeds_interrupt(presses: int) -> bool:
    """Say whether Ctrl-C should end a wait on a thread other than the main one.

    A program with its own handler may mean to finish the step first, so it takes two presses.
    """
    return presses >= 2 or signal.getsignal(signal.SIGINT) is signal.default_int_handler
