"""Runs a whole test in a process whose device has not started."""

import functools
import importlib

from .processes import run_fresh


def fresh(**env):
    """Decorate a test, which then sees these variables. Its parameters must pickle."""

    def decorate(test):
        @functools.wraps(test)
        def launch(**parameters):
            run_fresh(_run, test.__module__, test.__name__, parameters, env=env)

        return launch

    return decorate


def _run(module, name, parameters):
    getattr(importlib.import_module(module), name).__wrapped__(**parameters)
