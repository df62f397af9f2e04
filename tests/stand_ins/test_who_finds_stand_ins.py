"""When a stand-in is supplied, and to whom."""

import importlib
import importlib.metadata
import pickle
import sys

import pytest
import torch

from _torch_npu_go import core
from _torch_npu_go.boot import sitecustomize
from support.fresh import fresh
from support.processes import run_command, run_python
from torch_npu_go import patches

PACKAGES = "apex", "flash_attn", "xformers", "pynvml"
PROBES = """
import importlib, importlib.metadata, importlib.util, sys

def succeeds(probe):
    try:
        return bool(probe())
    except ImportError:  # also the base of PackageNotFoundError
        return False

found = {
    succeeds(lambda: importlib.util.find_spec(name)),
    succeeds(lambda: importlib.metadata.version(name)),
    succeeds(lambda: __import__(name)),
    succeeds(lambda: importlib.import_module(name)),
    succeeds(lambda: name in sys.modules),
    succeeds(lambda: sys.modules.get(name)),
    succeeds(lambda: name in list(sys.modules)),
}
"""


def found_by(module, name):
    exec(PROBES, scope := {"__name__": module, "name": name})
    (found,) = scope["found"]
    return found


def states():
    return {row["name"]: row["state"] for row in patches.status() if row["action"] == "supply"}


@fresh()
def test_only_the_users_code_finds_them_and_only_under_the_mapping():
    assert not [name for name in sys.modules if name.startswith("torch_npu_go._stand_ins")]
    assert states() == dict.fromkeys(PACKAGES, "applied")
    aware = (
        "transformers.utils",
        "diffusers",
        "accelerate",
        "deepspeed.runtime",
        "torch.cuda",
        "ray",
    )
    for name in PACKAGES * 2:
        assert not any(found_by(module, name) for module in aware)
        assert found_by("__main__", name) and found_by("transformers_modules.a.modeling", name)
    listed = {distribution.name for distribution in importlib.metadata.distributions()}
    assert listed.isdisjoint({"apex", "flash-attn", "xformers", "nvidia-ml-py"})
    assert "apex" in pickle.loads(pickle.dumps(list(sys.modules)))

    patches.revert("cuda")
    assert states() == dict.fromkeys(PACKAGES, "off")
    assert not any(found_by("__main__", name) for name in PACKAGES)
    patches.apply("cuda")
    assert all(found_by("__main__", name) for name in PACKAGES)


def test_every_name_in_the_table_is_there():
    tables = [row["stand_in"]["modules"] for row in core.call("packages") if row["stand_in"]]
    assert len(tables) == len(PACKAGES)
    for name, attributes in (item for table in tables for item in table.items()):
        exec(f"from {name} import *", scope := {"__name__": "user"})
        assert scope.keys() >= attributes.keys()


def test_what_is_lacking_is_named():
    import apex

    assert importlib.util.find_spec("apex.amp") is None and not hasattr(apex, "amp")
    for statement, lacking in [
        ("from apex import amp", "apex.amp"),
        ("import apex.contrib.layer_norm", "apex.contrib"),
        ("from apex.optimizers import FusedLAMB", "apex.optimizers.FusedLAMB"),
    ]:
        with pytest.raises(ModuleNotFoundError, match=f"stand-in for apex has no {lacking},"):
            exec(statement)
    with pytest.raises(AttributeError, match=r"has no apex\.parallel, .* Use torch\.amp"):
        apex.parallel.DistributedDataParallel  # noqa: B018


def test_a_real_package_and_the_setting_come_first(tmp_path):
    (tmp_path / "apex").mkdir()
    (tmp_path / "apex/__init__.py").write_text("IS_REAL = True")
    script = f"""
        import importlib.util, sys
        sys.path.append({str(tmp_path)!r})
        import torch_npu_go, apex, flash_attn
        assert apex.IS_REAL
        assert not any(map(importlib.util.find_spec, ["amp_C", "apex.optimizers", "pynvml"]))
        print(*(r["detail"] for r in torch_npu_go.patches.status() if r["action"] == "supply"))
        """
    done = run_python(script, env={"TORCH_NPU_GO_STAND_INS": "apex,flash_attn"})
    assert done.stdout.startswith("apex is installed  left out by TORCH_NPU_GO_STAND_INS")
    assert done.stderr.count("using a stand-in") == done.stderr.count("for flash_attn") == 1


def test_under_the_launcher_one_may_be_imported_before_torch(tmp_path):
    tables = [row["stand_in"]["modules"] for row in core.call("packages") if row["stand_in"]]
    assert set(sitecustomize._STAND_INS) == {m for t in tables for m in t if "." not in m}

    (script := tmp_path / "script.py").write_text(
        f"""
from flash_attn.bert_padding import pad_input
for __name__ in "transformers", "__main__":
    name = "flash_attn"
    exec({PROBES!r})
    print(found)
"""
    )
    done = run_command(
        [sys.executable, "-m", "_torch_npu_go.cli", "run", "--", sys.executable, script]
    )
    assert done.stdout.split() == ["{False}", "{True}"]


def test_a_model_that_was_pickled_with_apex_loads(tmp_path):
    from apex.normalization import FusedLayerNorm

    path = tmp_path / "model.pt"
    torch.save(FusedLayerNorm(4), path, _use_new_zipfile_serialization=False)
    ours, apexs = FusedLayerNorm.__module__.encode(), b"apex.normalization.fused_layer_norm"
    assert ours in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(ours, apexs))
    assert type(torch.load(path, weights_only=False)) is FusedLayerNorm


@fresh(TORCH_NPU_GO_STRICT="1")
def test_transformers_keeps_its_npu_branch_and_remote_code_gets_the_stand_in(tmp_path):
    for name in PACKAGES:
        importlib.import_module(name)
    import transformers
    from transformers import dynamic_module_utils, modeling_flash_attention_utils, utils

    assert not (utils.is_flash_attn_2_available() or utils.is_apex_available())
    config = transformers.LlamaConfig(
        vocab_size=32,
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    model = transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation="flash_attention_2", dtype=torch.float16
    ).cuda()
    tokens = torch.randint(32, (2, 6), device="cuda")
    logits = model(tokens).logits
    (function, *_), _ = modeling_flash_attention_utils.lazy_import_flash_attention(
        "flash_attention_2"
    )
    assert function.__module__ == "transformers.integrations.npu_flash_attention"
    model.set_attn_implementation("eager")
    torch.testing.assert_close(logits, model(tokens).logits, atol=2e-3, rtol=0)

    # It refuses a file whose imports it cannot find itself.
    (tmp_path / "modeling.py").write_text("from flash_attn import flash_attn_func")
    assert dynamic_module_utils.check_imports(tmp_path / "modeling.py") == []
