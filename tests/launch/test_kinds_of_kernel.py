"""Every way into a kernel has the same checks, and keeps its parts to itself."""

import pytest
import torch
import torch.nn.functional as F

import torch_npu_go  # noqa: F401
from support.fresh import fresh

pytestmark = pytest.mark.skipif(
    torch.__version__ < "2.7", reason="the built-in NPU serves torch 2.0 only as far as FSDP needs"
)

strict = fresh(TORCH_NPU_GO_STRICT="1")

_library = torch.library.Library("launch_tests", "DEF")
_library.define("spread(Tensor x) -> Tensor")
_library.impl("spread", lambda x: (x.double() - x.double().mean()).to(x.dtype), "CPU")

# Each has temporaries as large as its input, or larger.
KERNELS = {
    "a CPU kernel": lambda x: torch.add(x.mT, x.view(torch.int16), out=torch.empty_like(x)),
    "a reduction": lambda x: x.mT.softmax(1),
    "a widened kernel": lambda x: x @ x,
    "a whole op": lambda x: F.binary_cross_entropy_with_logits(x, x),
    "a whole op above autograd": lambda x: torch.isclose(x, x),
    "a kernel in Python": lambda x: torch.batch_norm_stats(x, 1e-5)[0],
    "a fused op": lambda x: torch.ops.npu.npu_swiglu(x),
    "the user's op": lambda x: torch.ops.launch_tests.spread(x),
    "dropout": lambda x: torch.native_dropout(x, 0.5, True)[0],
}


def matrix(size=512, dtype=torch.float16):
    return torch.rand(size, size).to(dtype).npu()


def blocks_taken_by(call):
    """The bytes at the peak, and those that are left while the result lives."""
    before = torch.npu.memory_allocated()
    torch.npu.reset_peak_memory_stats()
    result = call()
    return torch.npu.max_memory_allocated() - before, torch.npu.memory_allocated() - before, result


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_card_is_charged_for_results_and_not_for_scratch(kernel):
    # The first call of a form is charged in another way than the later ones.
    for size in (512, 512, 256):
        x = matrix(size)
        peak, kept, result = blocks_taken_by(lambda: KERNELS[kernel](x))  # noqa: B023
        # Two kernels have a second result, of at most the same size.
        assert result.nbytes <= kept <= peak <= 2 * result.nbytes + 2048
        assert kept < result.nbytes + 1024
        assert peak == kept or kernel in ("dropout", "a kernel in Python")


@pytest.mark.filterwarnings("ignore:Sparse .* in beta state", "ignore:The PyTorch API of nested")
@pytest.mark.parametrize(
    "convert",
    [
        torch.Tensor.to_sparse,
        torch.Tensor.to_sparse_csr,
        lambda x: torch._nested_tensor_from_mask(x[None], x[None, :, 0] > 0),
    ],
    ids=["coo", "csr", "nested"],
)
def test_the_card_is_charged_for_a_result_in_another_layout(convert):
    x = matrix() + 1
    for _ in range(2):
        _, kept, result = blocks_taken_by(lambda: convert(x))
        assert kept >= result.values().nbytes == x.nbytes
        del result


def test_calls_of_different_forms_do_not_mislead_each_other():
    x = matrix(dtype=torch.float32)
    others = [x, x.half(), 2, x.int(), x[0, 0], x.mT]
    for other in others * 3:
        peak, kept, result = blocks_taken_by(lambda: x + other)  # noqa: B023
        assert peak == kept >= result.nbytes
        assert torch.equal(result.cpu(), x.cpu() + (other.cpu() if torch.is_tensor(other) else 2))


@fresh(TORCH_NPU_GO_MEMORY="8M")
def test_scratch_may_exceed_the_card_and_a_result_may_not():
    x = matrix(700)  # its float64 copies take more than 8 MiB
    assert torch.ops.launch_tests.spread(x).isfinite().all()
    out = torch.zeros(0, dtype=x.dtype, device="npu")
    for call in (torch.mul, lambda a, b: torch.mul(a, b, out=out), lambda a, b: a @ b):
        for _ in range(2):
            with pytest.raises(torch.OutOfMemoryError, match=r"8\.00 MiB total capacity"):
                call(x.view(-1, 1)[:4000], x.view(1, -1)[:, :4000])
    assert out.shape == (0,)
    with pytest.raises(torch.OutOfMemoryError, match=r"8\.00 MiB total capacity"):
        x.view(-1, 1) - x.view(1, -1)  # more than the host has, too


@strict
def test_the_host_waits_for_an_op_that_falls_back_to_the_cpu():
    x = matrix(8)
    torch.npu.set_sync_debug_mode("error")
    with pytest.raises(RuntimeError, match="synchronizing"):
        KERNELS["the user's op"](x)


@pytest.mark.parametrize("kernel", [name for name in KERNELS if name != "the user's op"])
@strict
def test_a_kernel_never_makes_the_host_wait_and_is_in_its_streams_order(kernel):
    x = matrix(8)
    torch.npu.set_sync_debug_mode("error")
    with torch.npu.stream(torch.npu.Stream()):
        early = x.sin()
        result = KERNELS[kernel](x)
    for touch in (early.clone, result.clone, x.zero_):
        with pytest.raises(RuntimeError, match="may still be"):
            touch()


@fresh(TORCH_NPU_GO_STRICT="1", TORCH_NPU_GO_CHIP="310P3")
def test_a_chip_without_bfloat16_refuses_it_in_every_kernel():
    x, half = matrix(32, torch.bfloat16), matrix(32)
    calls = {name: lambda call=call: call(x) for name, call in KERNELS.items()}
    calls["no rule of its own"] = lambda: x.cumsum(0)
    calls["a factory"] = lambda: torch.arange(4, dtype=torch.bfloat16, device="npu")
    calls["a result's dtype"] = lambda: half.sum(dtype=torch.bfloat16)
    calls.pop("the user's op")()  # a card leaves it to the CPU
    for call in calls.values():
        with pytest.raises(RuntimeError, match="DT_BFLOAT16"):
            call()
    # Moving the bytes needs no arithmetic.
    assert torch.empty_like(x).copy_(x).mT.contiguous().cpu()[0, 1] == x[1, 0].item()
    assert "bfloat16" in repr(x)
    assert x[:0].float().shape == (0, 32)
    with pytest.raises(RuntimeError, match="DT_BFLOAT16"):
        F.scaled_dot_product_attention(*[x[None, None]] * 3)


def test_a_profile_shows_one_kernel():
    x = matrix(8)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.NPU]) as profile:
        torch.empty_like(x)
        x.isfinite()
        torch.batch_norm_stats(x, 1e-5)
    kernels = [event.name for event in profile.events() if event.name.endswith("[npu:0]")]
    assert kernels == ["aten::isfinite [npu:0]", "aten::batch_norm_stats [npu:0]"]


def empty(**options):
    return torch.empty(0, device="npu", **options)


@strict
def test_results_that_an_op_resizes_are_in_its_streams_order():
    x = torch.ones(4, device="npu")
    for make in (
        lambda: torch.arange(4, device="npu"),
        lambda: torch.eye(4, device="npu"),
        lambda: torch.linspace(0, 1, 4, device="npu"),
        lambda: torch.randperm(4, device="npu"),
        lambda: torch.add(x, 1, out=empty()),
        lambda: torch.add(x, 1, out=torch.empty(9, device="npu").resize_(0)),
        lambda: torch.sort(x, out=(empty(), empty(dtype=torch.long)))[1],
        lambda: torch.stack([x, x], out=empty()),
        lambda: torch.mm(x.half()[None], x.half()[:, None], out=empty(dtype=torch.half)),
    ):
        torch.npu.synchronize()
        with torch.npu.stream(torch.npu.Stream()):
            result = make()
        with pytest.raises(RuntimeError, match="may still be writing"):
            result.clone()


@strict
def test_making_a_tensor_like_another_touches_neither():
    x = torch.ones(4, device="npu")
    with torch.npu.stream(torch.npu.Stream()):
        made = torch.empty_like(x), x.new_empty(4)
    for tensor in made:
        assert tensor.fill_(2).tolist() == [2] * 4


WAITS = {
    "a mask": (True, lambda x, n: x[x > 1]),
    "indices on the host": (True, lambda x, n: x[torch.tensor([0, 1])]),
    "indices on the card": (False, lambda x, n: x[n]),
    "counts": (True, lambda x, n: x.repeat_interleave(n)),
    "counts alone": (True, lambda x, n: torch.repeat_interleave(n)),
    "counts with their sum": (False, lambda x, n: x.repeat_interleave(n, output_size=4)),
    "one count": (False, lambda x, n: x.repeat_interleave(2)),
    "classes to be counted": (True, lambda x, n: F.one_hot(n)),
    "a number of classes": (False, lambda x, n: F.one_hot(n, 3)),
    "unique": (True, lambda x, n: n.unique()),
    "unique_consecutive": (True, lambda x, n: n.unique_consecutive()),
    "bincount": (True, lambda x, n: n.bincount()),
    "masked_select": (True, lambda x, n: x.masked_select(x > 1)),
    "masked_fill": (False, lambda x, n: x.masked_fill(x > 1, 0)),
    "a fallback to the CPU": (True, lambda x, n: x.lgamma()),
    "an upload": (True, lambda x, n: torch.ones(2).npu()),
    "a pinned upload": (False, lambda x, n: torch.ones(2).pin_memory().npu(non_blocking=True)),
}


def raises(call, words):
    try:
        call()
    except RuntimeError as error:
        assert words in str(error)
        return True
    return False


@pytest.mark.filterwarnings("ignore::torch_npu_go.AscendWarning")
@strict
def test_the_ordering_check_and_sync_debug_mode_agree_on_who_waits():
    x, n = torch.arange(4.0).npu(), torch.ones(4, dtype=torch.long).npu()
    for name, (waits, call) in WAITS.items():
        torch.npu.synchronize()
        with torch.npu.stream(torch.npu.Stream()):
            early = x.sin()
            call(x, n)
        assert raises(early.cos, "may still be writing") != waits, name
        torch.npu.synchronize()
        torch.npu.set_sync_debug_mode("error")
        assert raises(lambda: call(x, n), "synchronizing") == waits, name  # noqa: B023
        torch.npu.set_sync_debug_mode("default")


@strict
def test_a_whole_op_makes_the_host_wait_for_a_tensor_subclass_too():
    from torch.testing._internal.two_tensor import TwoTensor

    x, n = torch.arange(4.0).npu(), torch.ones(4, dtype=torch.long).npu()
    for name in ("counts", "counts with their sum", "classes to be counted", "one count"):
        waits, call = WAITS[name]
        torch.npu.synchronize()
        with torch.npu.stream(torch.npu.Stream()):
            early = x.sin()
            call(TwoTensor(x, x), TwoTensor(n, n))
        assert raises(early.cos, "may still be writing") != waits, name


def test_an_op_that_is_defined_again_gets_a_new_plan():
    x = torch.ones(2, device="npu")
    for count in (1, 3, 2):
        library = torch.library.Library("launch_tests", "FRAGMENT")
        library.define(f"again({', '.join(f'Tensor x{i}' for i in range(count))}) -> Tensor")
        library.impl("again", lambda *tensors: sum(tensors), "CPU")
        assert torch.ops.launch_tests.again(*[x] * count).tolist() == [count] * 2
        library._destroy()
