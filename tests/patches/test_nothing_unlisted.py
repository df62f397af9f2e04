"""Activation changes nothing in torch but through a row of the tables or one of torch's hooks."""

import json
import re
from pathlib import Path

from support.processes import run_python

# What may be left, by its cause. Any other change needs a row, whose revert leaves no trace.
LEFT = {
    "rename_privateuse1_backend": r"_privateuse1_backend_name|(DeviceType|ProfilerActivity)\.\w+",
    "_register_device_module, generate_methods_for_privateuse1_backend": r"(is_)?npu",
    "add_safe_globals": r"_marked_safe_globals_set",
    "register_package": r"_package_registry",
    "torch.library.Library": r"library\._(defs|impls)",
    "Backend.register_backend": r"distributed_c10d\.Backend\.(HCCL|_plugins|\w*backend_\w+)",
    "register_rendezvous_handler": r"_rendezvous_handlers",
    "DefaultDeviceType.set_device_type": r"_default_device_type",
    "register_flop_formula": r"flop_registry",
    "register_op_impl, for fake tensors": r"op_implementations_dict",
    "dynamo's register_backend": r"backends\.registry\.\w+",
    "dynamo's register_interface_for_device": r"device_interfaces",
    "dynamo's trace_rules.add": r"SKIP_DIRS(_RE)?",
    "TorchScript fills it when it is first read": r"_builtin_table",
    "rows of `cuda`, for values that outlive them": r"common_constant_types|constant_fold_\w+",
}


def test_reverting_every_group_leaves_only_what_went_through_torchs_hooks():
    script = Path(__file__).with_name("changes_to_torch.py").read_text()
    done = run_python(script, env={"TORCH_NPU_GO": "0"})
    while_on, left = json.loads(done.stdout)

    # The comparison sees an attribute, a table's content and a default, in early and late modules.
    assert {
        "torch.nn.modules.module.Module.cast_weight",
        "torch._storage_classes",
        "torch._dynamo.variables.user_defined.UserDefinedClassVariable.call_function",
        "torch.distributed.fsdp.sharded_grad_scaler.ShardedGradScaler.__init__",
    } <= set(while_on)
    expected = re.compile(rf".*\.({'|'.join(LEFT.values())})")
    assert [name for name in left if not expected.fullmatch(name)] == []
