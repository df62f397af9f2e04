"""Attention over a prompt."""

from collections.abc import Iterator

from ..base import Arguments, Random, Sample, sample
from ._attention_inference import (
    QUANTISATION,
    Inference,
    Request,
    with_heads,
)
from ._attention_mask import Masking, triangle


class PromptFlashAttention(Inference):
    """Attention for prefill."""

    schema = (
        "npu_prompt_flash_attention(Tensor query, Tensor key, Tensor value, *,"
        " Tensor? padding_mask=None, Tensor? atten_mask=None, Tensor? pse_shift=None,"
        " int[]? actual_seq_lengths=None, Tensor? deq_scale1=None, Tensor? quant_scale1=None,"
        " Tensor? deq_scale2=None, Tensor? quant_scale2=None, Tensor? quant_offset2=None,"
        " int num_heads=1, float scale_value=1.0, int pre_tokens=2147483647, int next_tokens=0,"
        ' str input_layout="BSH", int num_key_value_heads=0, int[]? actual_seq_lengths_kv=None,'
        " int sparse_mode=0) -> Tensor"
    )
    unsupported = ("padding_mask", "deq_scale1", "deq_scale2", *QUANTISATION)
    layouts = (*Inference.layouts, "BNSD_BSND", "TND")

    def request(self, a: Arguments) -> Request:
        masking = Masking(with_heads(a.atten_mask), a.sparse_mode, a.pre_tokens, a.next_tokens)
        return Request(a, a.scale_value, masking, a.actual_seq_lengths, a.actual_seq_lengths_kv)

    def samples(self, rand: Random) -> Iterator[Sample]:
        qkv = rand(2, 2, 3, 4), rand(2, 2, 5, 4), rand(2, 2, 5, 4)
        yield sample(*qkv, num_heads=2, input_layout="BNSD")
        yield sample(*qkv, num_heads=2, input_layout="BNSD", atten_mask=triangle(), sparse_mode=3)
