"""The vendor's fused ops beside PyTorch's own for the CPU."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch.nn import functional

from torch_npu_go import patches

from . import ratios
from .ratios import Ratio
from .sixteen_bits import has_native_bfloat16

_HEAD_SIZE = 64
_CAUSAL = 2  # the vendor's sparse_mode


def _timed(
    subject: str, peer: str, ours: Callable[[], object], theirs: Callable[[], object], repeats: int
) -> Ratio:
    """The workarounds slow the CPU's attention and `pow` too, so the peer runs without them."""

    def turn(switch: Callable[[str], None], action: Callable[[], object]) -> float:
        switch("workarounds")
        action()
        return ratios.seconds_each(action, repeats)

    sides = partial(turn, patches.apply, ours), partial(turn, patches.revert, theirs)
    return Ratio(subject, peer, "s", *ratios.in_turn(*sides, rounds=15))


def _attention(heads: int, tokens: int, dtype: torch.dtype, repeats: int) -> Ratio:
    qkv = [torch.randn(1, heads, tokens, _HEAD_SIZE, dtype=dtype) for _ in range(3)]
    triangle = torch.ones(2048, 2048, dtype=torch.bool, device="npu").triu(1)
    ours = partial(
        torch.ops.npu.npu_fusion_attention,
        *(tensor.to("npu") for tensor in qkv),
        heads,
        "BNSD",
        atten_mask=triangle,
        scale=_HEAD_SIZE**-0.5,
        sparse_mode=_CAUSAL,
    )
    theirs = partial(functional.scaled_dot_product_attention, *qkv, is_causal=True)
    subject = f"causal `npu_fusion_attention`, {heads} heads of {tokens:,} tokens, {_name(dtype)}"
    return _timed(subject, "CPU's SDPA", ours, theirs, repeats)


def _rms_norm(dtype: torch.dtype) -> Ratio:
    x, gamma = torch.randn(16, 64, dtype=dtype), torch.randn(64, dtype=dtype)
    ours = partial(torch.ops.npu.npu_rms_norm, x.to("npu"), gamma.to("npu"))
    theirs = partial(functional.rms_norm, x, gamma.shape, gamma, 1e-6)
    return _timed(
        f"`npu_rms_norm` on 16 x 64, {_name(dtype)}", "CPU's `rms_norm`", ours, theirs, 500
    )


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def measure() -> Iterator[Ratio]:
    for dtype in (torch.float32, torch.bfloat16) if has_native_bfloat16() else (torch.float32,):
        yield _attention(8, 1024, dtype, 2)
        yield _attention(2, 16, dtype, 200)
        yield _rms_norm(dtype)


def main() -> None:
    torch.set_num_threads(1)
    ratios.print_table("Fused op", measure())


if __name__ == "__main__":
    main()
