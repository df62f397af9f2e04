"""Forked ranks would all draw the same numbers, which hides a missing broadcast or reduction."""

import importlib
import sys
from collections.abc import Callable

Reseed = Callable[[], object]


class Seeds:
    """Notes the host's generators before collection, which may seed them on purpose."""

    def __init__(self) -> None:
        self._before = _fingerprints()

    def unseeded(self) -> list[Reseed]:
        """How to give a new seed to each generator that has been left as it was."""
        return [seed for seed, now in _fingerprints().items() if self._before.get(seed) == now]


def _fingerprints() -> dict[Reseed, object]:
    generator = sys.modules["torch"].default_generator
    found: dict[Reseed, object] = {generator.seed: generator.initial_seed()}
    if "numpy" in sys.modules:
        random = importlib.import_module("numpy.random")
        found[random.seed] = random.get_state()[1].tobytes()
    return found
