"""Which results are contiguous when the input is transposed. The vendor's wheels must agree."""

import torch
import torch.nn.functional as F

_CONTIGUOUS = {
    "add": lambda x: x + x,
    "scale": lambda x: x * 2,
    "exp": torch.exp,
    "abs": torch.abs,
    "silu": F.silu,
    "compare": lambda x: x > 0,
    "logical_not": torch.logical_not,
    "flip": lambda x: x.flip(0),
}
_STRIDED = {"gelu": F.gelu}

ON_A_CARD = dict.fromkeys(_CONTIGUOUS, True) | dict.fromkeys(_STRIDED, False)


def contiguous_results(device):
    x = torch.ones(4, 6).to(device).t()
    return {name: op(x).is_contiguous() for name, op in (_CONTIGUOUS | _STRIDED).items()}
