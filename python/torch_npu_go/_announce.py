"""Says a line once for a whole job."""

import os
import sys

# These import torch themselves, and then start a rank 0 that will speak.
_LAUNCHERS = {
    *("torchrun", "torch.distributed.run", "torch.distributed.launch"),
    *("accelerate", "deepspeed", "deepspeed.launcher.launch"),
}


def announce(message: str) -> None:
    if os.environ.get("RANK", "0").strip() == "0" and not _is_worker() and not _is_launcher():
        print(f"torch_npu_go: {message}", file=sys.stderr)


def _is_worker() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and multiprocessing.current_process().name != "MainProcess"


def _is_launcher() -> bool:
    # sys.argv does not name a module while `python -m` is still importing its package.
    program = next((word for word in sys.orig_argv[1:] if not word.startswith("-")), "")
    return os.path.basename(program) in _LAUNCHERS
