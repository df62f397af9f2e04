"""`torch-npu-go patches`."""

import argparse
import collections

from .errors import CommandError


def main(_: argparse.Namespace) -> int:
    try:
        from torch_npu_go import patches
    except (ImportError, ValueError, RuntimeError) as error:
        raise CommandError(error, status=1) from None

    entries = patches.status()
    rows = [("GROUP", "STATE", "NAME", "REASON")]
    for entry in entries:
        detail = f" ({entry['detail']})" if entry["detail"] else ""
        rows.append((entry["group"], entry["state"], entry["name"], entry["reason"] + detail))
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    for *cells, reason in rows:
        print(*map(str.ljust, cells, widths), reason, sep="  ")
    states = collections.Counter(entry["state"] for entry in entries)
    print(f"\n{len(entries)} patches:", ", ".join(f"{n} {state}" for state, n in states.items()))
    return 1 if states["failed"] else 0
