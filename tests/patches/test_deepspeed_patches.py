"""DeepSpeed finds the NPU, and its releases 0.17.3 to 0.17.5 start."""

import importlib.metadata
import importlib.util
import os

import pytest
import torch
import torch.distributed as dist

from support.processes import run_fresh, run_ranks
from torch_npu_go import patches

if importlib.util.find_spec("deepspeed") is None:
    pytest.skip("DeepSpeed is not installed", allow_module_level=True)

FAULTY = importlib.metadata.version("deepspeed") in ("0.17.3", "0.17.4", "0.17.5")
FIX = "deepspeed.accelerator.npu_accelerator.NPU_Accelerator.device"

pytestmark = pytest.mark.founding


def launch(function, *arguments):
    """Run two ranks with the variables that torchrun would give them."""
    store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    env = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(store.port), "WORLD_SIZE": "2"}
    env |= {"TORCHELASTIC_USE_AGENT_STORE": "True", "TORCHELASTIC_RESTART_COUNT": "0"}
    return run_ranks(as_rank, 2, function, arguments, backend=None, env=env, timeout=400)


def as_rank(rank, function, arguments):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
    return function(rank, *arguments)


def start_directly(rank):
    import deepspeed

    accelerator = deepspeed.get_accelerator()
    if FAULTY:
        stand_in = os.environ["ASCEND_HOME_PATH"]
        patches.revert("deepspeed")
        os.environ["ASCEND_HOME_PATH"] = stand_in  # as on a machine with CANN
        with pytest.raises(AttributeError, match=r"'device' object has no attribute 'index'"):
            deepspeed.init_distributed()
        assert not dist.is_initialized()
        patches.apply("deepspeed")
    deepspeed.init_distributed()
    total = torch.tensor([rank + 1.0], device=accelerator.device(rank))
    deepspeed.comm.all_reduce(total)
    state = next(row["state"] for row in patches.status() if row["name"] == FIX)
    return dist.get_backend(), str(total.device), total.item(), state


def test_init_distributed_works_and_only_faulty_releases_are_patched():
    state = "applied" if FAULTY else "unneeded"
    assert launch(start_directly) == [("hccl", "npu:0", 3, state), ("hccl", "npu:1", 3, state)]


def start_through_training_arguments(rank, folder):
    from transformers import TrainingArguments

    config = {"zero_optimization": {"stage": 2}, "train_micro_batch_size_per_gpu": "auto"}
    arguments = TrainingArguments(output_dir=folder, deepspeed=config, report_to=[])
    kind = arguments.distributed_state.distributed_type.value
    return kind, dist.get_backend(), str(arguments.device)


@pytest.mark.skipif(not FAULTY, reason="needs DeepSpeed 0.17.3 to 0.17.5")
def test_training_arguments_start_it(tmp_path):
    pytest.importorskip("transformers")
    assert launch(start_through_training_arguments, str(tmp_path)) == [
        ("DEEPSPEED", "hccl", "npu:0"),
        ("DEEPSPEED", "hccl", "npu:1"),
    ]


def choose_the_cpu_before_the_patches():
    patches.revert("deepspeed")
    os.environ["DS_ACCELERATOR"] = "cpu"
    import deepspeed  # noqa: F401

    del os.environ["DS_ACCELERATOR"]
    with pytest.warns(RuntimeWarning) as caught:
        patches.apply("deepspeed")
    return str(caught[0].message)


@pytest.mark.skipif(not FAULTY, reason="one release is enough, and importing DeepSpeed is slow")
def test_importing_deepspeed_too_early_is_reported():
    assert "Import torch_npu_go before deepspeed" in run_fresh(choose_the_cpu_before_the_patches)
