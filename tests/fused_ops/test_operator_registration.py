"""What holds for every fused operator: its registration, tracing and missing gradients."""

import pytest
import torch
from torch.utils.checkpoint import checkpoint

import torch_npu
from support.fused import assert_matches, randn, triangle

pytestmark = pytest.mark.founding


def indices(*values):
    return torch.tensor(values, device="npu")


def qkv(queries=3, **options):
    return [randn(2, 2, tokens, 4, **options) for tokens in (queries, 5, 5)]


def attention_grad():
    q, k, v = qkv()
    out, row_max, row_sum, *_ = torch_npu.npu_fusion_attention(q, k, v, 2, "BNSD")
    results = {"attention_in": out, "softmax_max": row_max, "softmax_sum": row_sum}
    return (q, k, v, randn(2, 2, 3, 4), 2, "BNSD"), results


def attention():
    options = {"atten_mask": triangle(), "sparse_mode": 3, "pse": randn(1, 2, 3, 5, grad=True)}
    return (*qkv(grad=True), 2, "BNSD"), options


def adam_state():
    return {"out": [randn(4), randn(4), randn(4).abs()]}


INFERENCE = {"num_heads": 2, "input_layout": "BNSD"}
SAMPLES = {
    **dict.fromkeys(
        ["fast_gelu", "npu_fast_gelu", "npu_gelu", "npu_mish", "npu_silu"],
        lambda: ((randn(3, grad=True),), {}),
    ),
    "npu_confusion_transpose": lambda: ((randn(2, 3, grad=True), [1, 0], [6], True), {}),
    "npu_cross_entropy_loss": lambda: ((randn(2, 3, grad=True), indices(2, 0)), {}),
    "npu_dtype_cast": lambda: ((randn(3, grad=True), torch.float16), {}),
    "npu_linear": lambda: ((randn(2, 3, grad=True), randn(4, 3)), {}),
    "npu_scaled_masked_softmax": lambda: ((randn(2, 3, grad=True), randn(3) > 0), {}),
    "npu_transpose": lambda: ((randn(2, 3), [1, 0]), {}),
    "npu_add_rms_norm": lambda: ((randn(3, 4), randn(3, 4), randn(4)), {}),
    "npu_apply_adam.out": lambda: (
        (0.9, 0.9, 0.1, 0.9, 0.9, 1e-3, randn(4), False, False),
        adam_state(),
    ),
    "npu_apply_adam_w.out": lambda: (
        (1, 1, 0.1, 0.1, 0.9, 0.9, 1e-3, randn(4), None, False, False),
        adam_state(),
    ),
    "npu_fused_infer_attention_score": lambda: (qkv(), INFERENCE | {"softmax_lse_flag": True}),
    "npu_fusion_attention": attention,
    "npu_fusion_attention_grad": attention_grad,
    "npu_fusion_attention_grad_v3": attention_grad,
    "npu_fusion_attention_v3": attention,
    "npu_grouped_matmul": lambda: (
        ([randn(5, 4)], [randn(2, 4, 3)]),
        {"group_list": indices(2, 5), "group_type": 0, "split_item": 2},
    ),
    "npu_grouped_matmul.List": lambda: (
        ([randn(5, 4)], [randn(4, 3), randn(4, 2)]),
        {"group_list": [2, 5]},
    ),
    "npu_incre_flash_attention": lambda: (qkv(1), INFERENCE | {"actual_seq_lengths": [5, 2]}),
    "npu_moe_init_routing_v2": lambda: ((randn(2, 4), indices([1, 0], [2, 1])), {"expert_num": 3}),
    "npu_moe_token_permute": lambda: ((randn(2, 4, grad=True), indices([1, 0], [2, 1])), {}),
    "npu_moe_token_permute_grad_v2": lambda: (
        (randn(2, 4), indices(1, 0), 1, torch.float32, 2),
        {},
    ),
    "npu_moe_token_unpermute": lambda: (
        (randn(4, 3, grad=True), indices(1, 0, 3, 2), randn(2, 2, grad=True)),
        {},
    ),
    "npu_moe_token_unpermute_grad": lambda: ((randn(2, 4), randn(2, 4), indices(1, 0)), {}),
    "npu_prompt_flash_attention": lambda: (qkv(), INFERENCE),
    "npu_rms_norm": lambda: ((randn(4, 3, grad=True).T, randn(4, grad=True)), {}),
    "npu_rms_norm_backward": lambda: ((randn(3, 4), randn(3, 4), randn(4), randn(3, 1)), {}),
    "npu_rotary_mul": lambda: ([randn(3, heads, 4, grad=True) for heads in (2, 1, 1)], {}),
    "npu_rotary_mul_backward": lambda: ([randn(3, heads, 4) for heads in (2, 2, 1, 1)], {}),
    "npu_sign_bits_pack": lambda: ((randn(30), 2), {}),
    "npu_sign_bits_unpack": lambda: ((indices(7, 200).byte(), 2, torch.float16), {}),
    "npu_swiglu": lambda: ((randn(3, 4, grad=True),), {}),
    "npu_swiglu_backward": lambda: ((randn(3, 2), randn(3, 4)), {}),
}


def test_every_operator_is_exported_and_has_a_sample():
    names = {name.partition(".")[0] for name in SAMPLES}
    assert names == set(torch_npu._fused_operators)
    for name in names:
        assert getattr(torch_npu, name) is getattr(torch.ops.npu, name)


@pytest.mark.parametrize("name", SAMPLES)
def test_opcheck(name):
    packet, _, overload = name.partition(".")
    operator = getattr(getattr(torch.ops.npu, packet), overload or "default")
    args, kwargs = SAMPLES[name]()
    # The fourth check, of autograd's registration, refuses any device outside PyTorch's own tree.
    checks = ("test_schema", "test_faketensor", "test_aot_dispatch_dynamic")
    results = torch.library.opcheck(operator, tuple(args), kwargs, test_utils=checks)
    assert results == dict.fromkeys(checks, "SUCCESS")
    keys = ("Autograd", "CompositeImplicitAutograd")
    assert any(torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), key) for key in keys)


def block(x, gamma, cos, sin):
    q = torch_npu.npu_rotary_mul(torch_npu.npu_rms_norm(x, gamma)[0], cos, sin)
    return torch_npu.npu_swiglu(torch_npu.npu_fusion_attention(q, q, x, 2, "BNSD", scale=0.3)[0])


def plain_block(x, gamma, cos, sin):
    y = torch.nn.functional.rms_norm(x, (4,), gamma, 1e-6)
    q = y * cos + torch.cat((-y[..., 2:], y[..., :2]), -1) * sin
    out = (0.3 * q @ q.mT).softmax(-1) @ x
    return torch.nn.functional.silu(out[..., :2]) * out[..., 2:]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda f: torch.compile(f, backend="aot_eager", fullgraph=True),
        lambda f: lambda *inputs: checkpoint(f, *inputs, use_reentrant=False),
    ],
    ids=["compiled", "checkpointed"],
)
def test_a_block_of_operators_under_a_transform(wrap):
    tables = randn(1, 1, 3, 4), randn(1, 1, 3, 4)
    assert_matches(
        wrap(block), plain_block, randn(2, 2, 3, 4, grad=True), randn(4, grad=True), *tables
    )


def test_a_missing_gradient_raises_instead_of_being_zero():
    x = randn(3, 4, grad=True)
    outputs = {
        "npu_add_rms_norm": torch_npu.npu_add_rms_norm(x, x, randn(4))[2],
        "npu_grouped_matmul": torch_npu.npu_grouped_matmul([x], [randn(4, 2)], group_type=-1)[0],
        "npu_swiglu_backward": torch.autograd.grad(
            torch_npu.npu_swiglu(x).sum(), x, create_graph=True
        )[0],
    }
    for name, output in outputs.items():
        with pytest.raises(RuntimeError, match=f"{name} has no gradient"):
            output.sum().backward()


def test_a_missing_operator_is_named():
    with pytest.raises(AttributeError, match="npu_quant_matmul"):
        torch_npu.npu_quant_matmul  # noqa: B018
