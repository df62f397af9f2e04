"""Runs every benchmark, each in a process of its own."""

import subprocess
import sys

for part in ("collectives", "open_mpi", "fsdp", "device", "mapping", "processes"):
    subprocess.run([sys.executable, "-m", f"bench.{part}"], check=True)
