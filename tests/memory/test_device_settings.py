"""Settings as a Python user meets them. npucore/settings tests every spelling."""

import os

import pytest
import torch

import torch_npu_go
from support.fresh import fresh


@fresh()
def test_a_bad_setting_is_named_and_can_be_mended():
    for name, value, accepted in [
        ("TORCH_NPU_GO_DEVICES", "two", "a whole number from 0 to 64"),
        ("TORCH_NPU_GO_CHIP", "H100", "one of .*Ascend910B3"),
        ("TORCH_NPU_GO_MEMORY", "8", "8GiB"),
        ("PYTORCH_NPU_ALLOC_CONF", "max_split_size_mb:1", "20 or more"),
    ]:
        os.environ[name] = value
        with pytest.raises(ValueError, match=f'{name}="{value}" is not valid: .*{accepted}'):
            torch.ones(1, device="npu")
        del os.environ[name]
    assert torch.ones(1, device="npu").item() == 1


@fresh(TORCH_NPU_GO_CHIP=" 910b4 ", TORCH_NPU_GO_DEVICES="4")
def test_settings_follow_the_environment_until_start_up():
    assert torch.npu.device_count() == 4
    os.environ["ASCEND_RT_VISIBLE_DEVICES"] = "1,3"
    assert torch.npu.device_count() == 2
    assert torch.npu.get_device_name() == "Ascend910B4"
    assert torch.npu.mem_get_info()[1] == 29.5 * 2**30
    os.environ["ASCEND_RT_VISIBLE_DEVICES"] = "1"
    assert torch.npu.device_count() == 2


@fresh(ASCEND_RT_VISIBLE_DEVICES="1,0")
def test_descending_ids_give_no_devices_and_a_warning():
    with pytest.warns(UserWarning, match="must ascend"):
        assert torch.npu.device_count() == 0


PAIR = "max_split_size_mb:256,expandable_segments:True"
BOTH_NAMED = "`max_split_size_mb` cannot be enabled with `expandable_segments`"


@fresh(TORCH_NPU_GO_STRICT="1", PYTORCH_NPU_ALLOC_CONF=PAIR)
def test_strict_mode_refuses_the_allocator_options_that_a_card_refuses():
    with pytest.raises(RuntimeError, match=BOTH_NAMED):
        torch.ones(1).npu()
    os.environ["PYTORCH_NPU_ALLOC_CONF"] = "max_split_size_mb:256"
    assert torch.ones(1).npu().item() == 1
    with pytest.raises(RuntimeError, match=BOTH_NAMED):
        torch.npu.memory._set_allocator_settings("expandable_segments:True")
    torch.npu.memory._set_allocator_settings("max_split_size_mb:128")  # the refusal changed nothing


@fresh(TORCH_NPU_GO_STRICT="0", PYTORCH_NPU_ALLOC_CONF=PAIR)
def test_by_default_those_options_are_a_finding():
    with pytest.warns(torch_npu_go.AscendWarning, match=BOTH_NAMED) as caught:
        assert torch.ones(1).npu().item() == 1
    assert [warning.filename for warning in caught] == [__file__]
