"""Attention for one new token of each sequence."""

from collections.abc import Iterator

import torch

from ..base import Arguments, Random, Sample, require, sample
from ._attention_inference import (
    ANTIQUANTISATION,
    QUANTISATION,
    Inference,
    Request,
    decoding_mask,
)


class IncreFlashAttention(Inference):
    """Attention for decoding."""

    schema = (
        "npu_incre_flash_attention(Tensor query, Tensor key, Tensor value, *,"
        " Tensor? padding_mask=None, Tensor? atten_mask=None, Tensor? pse_shift=None,"
        " SymInt[]? actual_seq_lengths=None, Tensor? antiquant_scale=None,"
        " Tensor? antiquant_offset=None, Tensor? block_table=None, Tensor? dequant_scale1=None,"
        " Tensor? quant_scale1=None, Tensor? dequant_scale2=None, Tensor? quant_scale2=None,"
        " Tensor? quant_offset2=None, Tensor? kv_padding_size=None, int num_heads=1,"
        ' float scale_value=1.0, str input_layout="BSH", int num_key_value_heads=0,'
        " int block_size=0, int inner_precise=1) -> Tensor"
    )
    unsupported = ("padding_mask", "kv_padding_size", *QUANTISATION, *ANTIQUANTISATION)

    def request(self, a: Arguments) -> Request:
        masking = decoding_mask(a.atten_mask)
        return Request(a, a.scale_value, masking, None, a.actual_seq_lengths, a.block_table)

    def check(self, a: Arguments) -> None:
        super().check(a)
        queries = self.request(a).sizes.queries
        require(queries == 1, f"query must hold one token for each sequence, not {queries}")

    def samples(self, rand: Random) -> Iterator[Sample]:
        qkv = rand(2, 2, 1, 4), rand(2, 2, 5, 4), rand(2, 2, 5, 4)
        options = {"num_heads": 2, "input_layout": "BNSD", "actual_seq_lengths": [5, 2]}
        yield sample(*qkv, **options)
        yield sample(*qkv, block_table=torch.tensor([[1], [0]]).int(), block_size=5, **options)
