"""`check` on the files around the Python, its formats, and its cost."""

import ast
import json
import re
import sys
import warnings
from pathlib import Path

import pytest

from _torch_npu_go.cli import main
from _torch_npu_go.cli.check import rules
from support.processes import run_command, run_ranks

COMMAND = Path(sys.executable).with_name("torch-npu-go")


def checked(capsys, folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    status = main(["check", "--format", "json", str(folder)])
    output = capsys.readouterr()
    return status, json.loads(output.out)["findings"], output.err


# A line that ends in !NAME breaks that rule.
FILES = {
    "launch.sh": """
        torchrun --nproc_per_node $(nvidia-smi -L | wc -l) train.py !nvidia_tool
        N="`/usr/bin/nvidia-smi -L`" !nvidia_tool
        # nvidia-smi
        echo run nvidia-smi, and pip install apex 2>&1
        nvidia-smi | head || true
        nvidia-smi # npu: ignore
        if command -v nvcc >/dev/null; then nvcc -V; fi
        A=1 sudo nsys profile python train.py !nvidia_tool
        python -m pip install numpy \\
            "flash-attn>=2" --no-build-isolation !gpu_requirement
        pip install torch --index-url https://download.example/whl/cu121 !cuda_build
        pip install git+https://github.com/NVIDIA/TransformerEngine.git@stable !gpu_requirement
        pip install ./apex/tools apex-legends
        pip uninstall flash-attn
        docker run --gpus all image !gpu_container
        docker run image
        python train.py --gpus 8
        python train.py --tokens $((1<<20))
        cat <<END-OF-HELP >&2
        dcgmi is not needed
        There are $(nvidia-smi -L) !nvidia_tool
        END-OF-HELP
        cat <<END | sbatch
        dcgmi discovery !nvidia_tool
        END
        cat <<NEVER
        dcgmi discovery !nvidia_tool
    """,
    "job.slurm": """
        module -q load gcc compilers/CUDA/12.1 !nvidia_tool
        ml cuda12.1/toolkit !nvidia_tool
        module load cann barracuda
        module unload cuda
        if command -v nvidia-smi; then module load cuda; fi
    """,
    "probes.py": """
if subprocess.run(["nvidia-smi"]).returncode: exit() !nvidia_tool
try: subprocess.run(["nvidia-smi"])
except (ValueError, FileNotFoundError): pass
try: subprocess.run(["nvidia-smi"]) !nvidia_tool
except subprocess.CalledProcessError: pass
try: subprocess.run(["nvidia-smi"]) !nvidia_tool
except Exception: raise RuntimeError("no GPU")
    """,
    "train.Dockerfile": """
        ARG BASE=nvcr.io/nvidia/pytorch:24.07-py3 !gpu_container
        from pytorch/pytorch:2.3.0-cuda12.1-cudnn8-devel AS build !gpu_container
        FROM python:3.11
        RUN --mount=type=cache,target=/cache pip install \\
            # what the model needs
            cupy-cuda12x && nvcc -V !gpu_requirement !nvidia_tool
        CMD ["nvidia-smi"] !nvidia_tool
    """,
    "requirements/base.txt": """
        Flash_Attn==2.5  # fast !gpu_requirement
        transformer-engine[pytorch] @ git+https://example.org/te !gpu_requirement
        nvidia-ml-py !gpu_requirement
        torch==2.3.0+cu121 !cuda_build
        nvidia-nccl-cu12 !cuda_build
        onnxruntime-gpu>=1.17 !cuda_build
        jax[cuda12] !cuda_build
        jax[cpu]
        xformers; platform_machine == "x86_64"
        # apex
        -r apex.txt
        triton
        deepspeed
    """,
    "environment.yml": """
dependencies:
  - nvidia::pytorch-cuda=12.1 !cuda_build
  - pip:
    - "xformers" !gpu_requirement
    - timm
    """,
    "pyproject.toml": """
        [project]
        description = "apex"
        dependencies = [
          "numpy",
          "apex", !gpu_requirement
        ]
        optional-dependencies.fast = ["flash-attn"]
    """,
    "zero3.json": """{
        "zero_optimization": {"stage": 3}, "bf16": {"enabled": true},
        // "sparse_attention": {},
        "aio": {"use_gds": true}, !deepspeed
        "compile": {"deepcompile": false},
        optimizer: {params: {comm_backend_name: "nccl"}}, !deepspeed
    }""",
    "kernel.cu": """
        #include <cuda.h>
        __global__ void k() {} !kernel
    """,
    "model.py": """
import torch, torch.distributed as dist
x.to(torch.float8_e4m3fn) !dtype/cast
x.cpu().to(torch.float8_e4m3fn)
is_small = x.dtype == torch.float8_e4m3fn or torch.finfo(torch.float8_e5m2)
torch._scaled_mm(a, b, s, s) !chip/scaled_mm
torch.ops.aten._weight_int4pack_mm.default(a, b) !gpu_op
torch._fused_sgd_(weights)
x.is_contiguous(memory_format=torch.channels_last)
dist.all_reduce(torch.zeros(1, dtype=torch.float64))
dist.all_reduce(x.double().float())
dist.all_reduce(x.double().cpu())
dist.all_reduce(x.double().to(y.dtype))
import deep_ep !gpu_package
if not shutil.which("nvidia-smi"): exit()
subprocess.run(["nvidia-smi"])
    """,
}
MARK = re.compile(r" !([a-z_/]+)")


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file(capsys, tmp_path, name):
    lines = enumerate(FILES[name].split("\n"), 1)
    expected = [(number, f"source/{rule}") for number, line in lines for rule in MARK.findall(line)]
    status, found, _ = checked(capsys, tmp_path, {name: MARK.sub("", FILES[name])})
    assert (status, [(f["line"], f["rule"]) for f in found]) == (1, expected)


@pytest.mark.parametrize("indent", [1, None])
def test_a_notebook_is_one_program_with_shell_escapes(capsys, tmp_path, indent):
    cells = [
        ["!pip install \\\n", "  flash-attn\n", "import torch.distributed as d\n", "d.barrier?"],
        "if x:\n    %time f()\n    n = !nvidia-smi -L\nimport cupy  # npu: ignore",
        ["y = (3\n", "     % 2)\n", 'ok = d.get_backend().lower() == "nccl"'],
        ["x = 1\n", "def broken(:"],
        ["%%bash\n", "nvcc -V"],
        ["%%html\n", "<p>import cupy</p>"],
        ["%%time\n", "import cupy"],
        [],
    ]
    book = {"cells": [{"cell_type": "code", "source": source} for source in cells]}
    book["cells"].append({"cell_type": "markdown", "source": ["import cupy"]})
    text = json.dumps(book, indent=indent)
    _, found, errors = checked(capsys, tmp_path, {"a.ipynb": text})
    places = [re.findall(r"cell (\d), line (\d)", f["message"])[0] for f in found]
    assert ["".join(place) for place in places] == ["12", "23", "33", "52", "72"]
    for finding, word in zip(found, ["flash", "nvidia-smi", "nccl", "nvcc", "cupy"], strict=True):
        assert word in text.split("\n")[finding["line"] - 1]
    assert "not checked: cell 4, line 2: syntax error" in errors


@pytest.mark.parametrize(
    "statement",
    [
        'print("%f"\n      % 0.5)',
        "x = [1\n     != 2]",
        "x = 1 \\\n    % 2",
        'x = """(\n!nvidia-smi\n"""',
        "x = '\\'('  # it's (",
        "!echo \"it's (",
        "for x in y:\n    %time # nothing",
        "%timeit -n 3 f(\\\n1)",
    ],
)
def test_an_escape_is_one_only_where_a_statement_may_start(capsys, tmp_path, statement):
    source = f"%matplotlib inline\n{statement}\n%time import cupy"
    book = json.dumps({"cells": [{"cell_type": "code", "source": source}]})
    _, [finding], errors = checked(capsys, tmp_path, {"a.ipynb": book})
    assert "cupy needs" in finding["message"] and "not checked" not in errors
    assert finding["message"].endswith(f"line {len(source.splitlines())}.")


CALLS = [
    "torch.ones(2, 3, 4, 5).cuda().to(memory_format=torch.channels_last)",
    "torch.ones(2).cuda().to(torch.float8_e5m2)",
    "torch.ones(2).cuda().bfloat16()",
    "torch.ops.aten._convert_weight_to_int4pack(torch.ones(8, 64).cuda().byte(), 8)",
    "dist.all_reduce(torch.zeros(1, dtype=torch.float64, device='cuda'))",
    "dist.all_reduce(torch.zeros(1, dtype=torch.int32).cuda())",
    "dist.broadcast(torch.zeros(1, dtype=torch.complex64).cuda(), 0)",
]


def severities_in_a_run(_rank):
    import torch

    import torch_npu_go

    severities = []
    for call in CALLS:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                exec(compile(call, call, "exec"), {"torch": torch, "dist": torch.distributed})
            except RuntimeError:
                severities.append("error")
            else:
                is_noted = any(w.category is torch_npu_go.AscendWarning for w in caught)
                severities.append("note" if is_noted else None)
    return severities


@pytest.mark.parametrize(
    ("chip", "workarounds"), [("Ascend910B3", "1"), ("Ascend910B3", "0"), ("Ascend950PR_9599", "1")]
)
def test_check_says_what_a_strict_run_does(tmp_path, chip, workarounds):
    env = {"TORCH_NPU_GO_CHIP": chip, "TORCH_NPU_GO_WORKAROUNDS": workarounds}
    (tmp_path / "a.py").write_text("\n".join(["import torch.distributed as dist", *CALLS]))
    said = run_command([COMMAND, "check", "--format=json", tmp_path], env=env, check=False).stdout
    by_line = {f["line"] - 2: f["severity"] for f in json.loads(said)["findings"]}
    ran, _ = run_ranks(severities_in_a_run, 2, env=env | {"TORCH_NPU_GO_STRICT": "1"})
    assert [by_line.get(i) for i in range(len(CALLS))] == ran


def test_it_says_what_it_skipped_and_what_is_handled(capsys, tmp_path):
    files = {"a.py": "import flash_attn", "a.json": "[]", "b.md": "", ".github/a.sh": "nvcc"}
    status, [finding], errors = checked(capsys, tmp_path, files)
    assert (status, finding["severity"]) == (0, "note")
    assert "2 files of other kinds: 1 .json, 1 .md" in errors and f"{tmp_path}/.github" in errors
    assert "0 findings in 1 file; 1 more handled" in errors


def test_formats_for_ci_keep_a_files_name_as_text(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a b,c:%\n::error::.py").write_text("\nimport cupy\nimport pynvml")
    Path("broken.py").write_text("(")
    assert main(["check", "--format", "github", "."]) == 1
    error, notice, warning = capsys.readouterr().out.splitlines()
    name = "a b%2Cc%3A%25%0A%3A%3Aerror%3A%3A.py"
    assert error.startswith(f"::error file={name},line=2,title=source/gpu_package::cupy needs")
    assert notice.startswith("::notice ") and warning.startswith("::warning::./broken.py:1: not")

    assert main(["check", "--format", "sarif", "."]) == 1
    [run] = json.loads(capsys.readouterr().out)["runs"]
    assert [result["level"] for result in run["results"]] == ["error", "note"]
    assert run["results"][0]["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "./a%20b,c:%25%0A::error::.py"},
        "region": {"startLine": 2},
    }
    assert not run["invocations"][0]["executionSuccessful"]


def repeated(line, count):
    return "".join(line.format(i) for i in range(count))


SHAPES = {
    "lookups": lambda n: "T = {" + repeated("'k{}': 1,", n) + "}\n" + repeated("T['k{}']\n", n),
    "branches": lambda n: "if a: pass\n" + repeated("elif str(device) == 'cuda:{}': x = y\n", n),
    "imports": lambda n: repeated("import apex; apex.optimizers.FusedAdam\n", n),
    "activations": lambda n: repeated("import torch_npu_go\n", n),
    "commands": lambda n: "c = [" + "'a'," * n + "]\n" + repeated("subprocess.run(c)\n", n),
    "attributes": lambda n: "x" + ".y" * n,
    "sums": lambda n: "x = " + "self.a + " * n + "1",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_ten_times_the_source_takes_ten_times_the_calls(shape):
    def calls(size):
        tree, events = ast.parse(SHAPES[shape](size)), []
        sys.setprofile(lambda *_: events.append(None))
        try:
            rules.findings(tree)
        finally:
            sys.setprofile(None)
        return len(events)

    calls(1)
    assert calls(600) < 14 * calls(60)


@pytest.mark.parametrize(
    ("source", "limit", "cause"),
    [
        ("x = torch.version.cuda" + "()" * 20_000, "unlimited", "nested too deeply"),
        ("x = " + "-" * 100_000 + "1", 4_000_000, "nested too deeply"),
        ("x = [" + "1," * 3_000_000 + "]", 2_000_000, "too little memory"),
        ("x = 1" + " " * (8 << 20), "unlimited", "larger than 8 MiB"),
        ("x = 1", 500_000, "`ulimit -v` allows"),
    ],
    ids=["calls", "signs", "list", "spaces", "start"],
)
def test_too_deep_or_too_large_is_named_with_its_cause(tmp_path, source, limit, cause):
    (tmp_path / "a.py").write_text(source)
    limited = ["sh", "-c", f'ulimit -v {limit}; exec "$@"', "sh", COMMAND, "check", tmp_path]
    done = run_command(limited, check=False)
    assert done.returncode == 2 and cause in done.stderr and "Traceback" not in done.stderr
