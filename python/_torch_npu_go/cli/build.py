"""`torch-npu-go build`."""

import argparse
import os

from .. import shim_build
from .errors import CommandError


def main(_: argparse.Namespace) -> int:
    # Only torch's headers are needed, and activating would start a build of its own.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = os.environ["TORCH_NPU_GO"] = "0"
    try:
        print(shim_build.build())
    except ImportError as error:
        raise CommandError(error, status=1) from None
    return 0
