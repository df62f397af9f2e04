from pathlib import Path

import public_surface

from support.processes import run_fresh


def test_the_public_surface_is_as_recorded():
    recorded = set(Path(__file__).with_name("public_surface.txt").read_text().splitlines())
    present = set(run_fresh(public_surface.lines))
    assert recorded - present == set(), "users rely on these; put them back"
    assert present - recorded == set(), "if these are meant to be public, record them"
