"""The vendor numbers each release after the torch that it serves."""

import torch

__version__ = str(torch.__version__).partition("+")[0]
