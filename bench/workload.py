"""A GPT-like training step."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Shape(NamedTuple):
    layers: int
    width: int
    rows: int
    length: int


TINY = Shape(layers=2, width=32, rows=4, length=16)
MID = Shape(layers=4, width=384, rows=4, length=128)
_VOCABULARY = 1024


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.project = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, 4, -1)).permute(2, 0, 3, 1, 4)
        heads = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.project(heads.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def build(shape: Shape, device: str) -> nn.Sequential:
    blocks = [Block(shape.width) for _ in range(shape.layers)]
    ends = nn.Embedding(_VOCABULARY, shape.width), nn.Linear(shape.width, _VOCABULARY)
    return nn.Sequential(ends[0], *blocks, ends[1]).to(device)


def training_step(
    model: nn.Module,
    shape: Shape,
    device: str,
    autocast: torch.dtype | None = None,
    foreach: bool | None = None,
) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, foreach=foreach)
    tokens = torch.randint(_VOCABULARY, (shape.rows, shape.length), device=device)

    def step() -> None:
        with torch.autocast(device, autocast, enabled=autocast is not None):
            loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step
