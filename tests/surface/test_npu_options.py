import inspect

import pytest
import torch

import torch_npu_go  # noqa: F401
from support.processes import run_fresh


def read_options():
    npu = torch.npu
    return [
        npu.is_jit_compile_false(),
        npu.get_mm_bmm_format_nd(),
        npu.config.allow_internal_format,
        npu.matmul.allow_hf32,
        npu.conv.allow_hf32,
        npu.are_compatible_impl_enabled(),
        npu.matmul.cube_math_type,
        npu.get_task_queue_enable(),
    ]


def change_options():
    before = read_options()
    torch.npu.set_compile_mode(jit_compile=True)
    torch.npu.set_option({"MM_BMM_ND_ENABLE": "disable", "ACL_AICORE_NUM": 8})
    torch.npu.config.allow_internal_format = torch.npu.matmul.allow_hf32 = True
    torch.npu.conv.allow_hf32 = False
    torch.npu.use_compatible_impl(True)
    torch.npu.matmul.cube_math_type = torch.npu.CubeMathType.USE_FP16
    torch.npu.set_task_queue_enable(2)
    return before, read_options()


def test_options_are_remembered():
    before, after = run_fresh(change_options)
    assert before == [True, True, False, False, True, False, None, 1]
    assert after == [False, False, True, True, False, True, 2, 2]


def test_the_task_queues_variable_may_be_blank_but_not_wrong(monkeypatch):
    monkeypatch.setenv("TASK_QUEUE_ENABLE", " ")
    assert torch.npu.get_task_queue_enable() == 1
    monkeypatch.setenv("TASK_QUEUE_ENABLE", "on")
    with pytest.raises(ValueError, match='TASK_QUEUE_ENABLE="on" is not valid'):
        torch.npu.get_task_queue_enable()


def test_first_generation_chips_have_their_own_defaults():
    assert run_fresh(read_options, env={"TORCH_NPU_GO_CHIP": "Ascend910A"})[:3] == [
        False,
        True,
        True,
    ]


def test_aclnn_flags_are_the_convolution_switch():
    with torch.npu.aclnn.flags(allow_hf32=False):
        assert not torch.npu.conv.allow_hf32 and not torch.npu.aclnn.allow_hf32
    assert torch.npu.aclnn.allow_hf32


def test_bad_options_are_refused():
    with pytest.raises(ValueError, match="value of ACL_PRECISION_MODE should be in"):
        torch.npu.set_option({"ACL_PRECISION_MODE": "fast"})
    with pytest.raises(TypeError, match="must be a dict"):
        torch.npu.set_option("jitCompile")
    with pytest.raises(TypeError, match="must be a bool"):
        torch.npu.conv.allow_hf32 = 1
    with pytest.raises(RuntimeError, match="0/1/2/3"):
        torch.npu.set_deterministic_level(4)


def limit_cores():
    stream = torch.npu.Stream(1)
    torch.npu.set_device_limit(1, cube_num=12, vector_num=24)
    with pytest.raises(RuntimeError, match="once"):
        torch.npu.set_device_limit(0, 1)
    torch.npu.set_stream_limit(stream, vector_num=4)
    limited = torch.npu.get_stream_limit(stream)
    torch.npu.reset_stream_limit(stream)
    return limited, torch.npu.get_stream_limit(stream), torch.npu.get_device_limit(1)


def test_core_quotas_are_remembered():
    limited, reset, device = run_fresh(limit_cores)
    assert limited == {"cube_core_num": 12, "vector_core_num": 4}
    assert reset == device == {"cube_core_num": 12, "vector_core_num": 24}


def test_a_deterministic_stretch_covers_both_passes():
    seen = []

    def note(*_):
        seen.append(torch.are_deterministic_algorithms_enabled())

    x = torch.ones(2, device="npu", requires_grad=True)
    inside = torch.npu.enable_deterministic_with_backward(x) * 3
    inside.register_hook(note)
    note()
    outside = torch.npu.disable_deterministic_with_backward(inside)
    note()
    outside.sum().backward()
    note()
    assert seen == [True, False, True, False]
    assert x.grad.tolist() == [3, 3]


def test_what_needs_a_card_says_so():
    from torch_npu.npu._unsupported import REASONS

    names = [name.removeprefix("torch.npu.") for name in REASONS]
    for name in [name for name in names if name.isidentifier() and "overflow" not in name]:
        function = getattr(torch.npu, name)
        needed = [
            p for p in inspect.signature(function).parameters.values() if p.default is p.empty
        ]
        with pytest.raises(NotImplementedError, match=f"{name} is not supported by the built-in"):
            function(*[0] * len(needed))
    assert not torch.npu.is_current_stream_capturing()


def test_overflow_is_found_by_value():
    assert torch.npu.utils.npu_check_overflow(torch.full((2,), 6e4, device="npu").half() * 2)
    assert not torch.npu.utils.npu_check_overflow(torch.full((2,), 6e4, device="npu").half())
    with pytest.raises(RuntimeError, match="use npu_check_overflow"):
        torch.npu.get_npu_overflow_flag()
