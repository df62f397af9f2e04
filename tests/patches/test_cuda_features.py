"""Nothing that says CUDA is switched off: mixed precision, checkpoints, compilers, profilers."""

import io
from unittest import mock

import pytest
import torch
from torch.profiler import ProfilerActivity
from torch.utils.checkpoint import checkpoint

import torch_npu_go  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "error:.*Disabling")


def ones():
    return torch.ones(2, 2, device="cuda")


AUTOCASTS = {
    "by position": lambda: torch.autocast("cuda", torch.bfloat16),
    "by keyword": lambda: torch.amp.autocast(device_type="cuda", dtype=torch.bfloat16),
    "from a device": lambda: torch.autocast(torch.device("cuda").type, torch.bfloat16),
    "legacy": lambda: torch.cuda.amp.autocast(True, torch.bfloat16),
    "submodule": lambda: torch.cuda.amp.autocast_mode.autocast(dtype=torch.bfloat16),
}


@pytest.mark.parametrize("autocast", AUTOCASTS.values(), ids=AUTOCASTS)
def test_autocast_is_really_on(autocast):
    with autocast():
        assert (ones() @ ones()).dtype == torch.bfloat16
        assert torch.is_autocast_enabled() and torch.is_autocast_enabled("cuda")
        assert not torch.is_autocast_enabled("cpu")
        assert torch.get_autocast_gpu_dtype() == torch.get_autocast_dtype("cuda") == torch.bfloat16
    assert not torch.is_autocast_enabled()
    assert (ones() @ ones()).dtype == torch.float32


def test_autocast_setters_without_a_device():
    with torch.autocast("cuda", enabled=False):
        torch.set_autocast_enabled(True)
        torch.set_autocast_gpu_dtype(torch.bfloat16)
        assert (ones() @ ones()).dtype == torch.bfloat16
        torch.set_autocast_enabled("cuda", False)
        assert (ones() @ ones()).dtype == torch.float32


def test_custom_functions_get_their_inputs_cast():
    seen = []

    class Probe(torch.autograd.Function):
        @staticmethod
        @torch.cuda.amp.custom_fwd(cast_inputs=torch.float32)
        def forward(ctx, x):
            seen.append((x.dtype, torch.is_autocast_enabled()))
            return x * 2

    with torch.autocast("cuda"):
        Probe.apply(ones().half())
    assert seen == [(torch.float32, False)]


SCALERS = {
    "default": lambda: torch.amp.GradScaler(init_scale=8),
    "named": lambda: torch.GradScaler("cuda", 8),
    "legacy": lambda: torch.cuda.amp.GradScaler(8, 2.0, 0.5, 2000, True),
    "submodule": lambda: torch.cuda.amp.grad_scaler.GradScaler(8),
}


@pytest.mark.parametrize("make", SCALERS.values(), ids=SCALERS)
def test_grad_scaler_scales_and_skips_an_overflow(make):
    scaler, weight = make(), torch.ones(1, device="cuda", requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=0.5)
    for factor in (1.0, float("inf")):
        optimizer.zero_grad()
        scaler.scale(weight.sum() * factor).backward()
        assert weight.grad.item() == 8 * factor
        scaler.step(optimizer)
        scaler.update()
    assert (weight.item(), scaler.get_scale()) == (0.5, 4)


def test_grad_scalers_fifth_argument_is_still_enabled():
    assert not torch.cuda.amp.GradScaler(8, 2.0, 0.5, 2000, False).is_enabled()
    assert not torch.cuda.amp.common.amp_definitely_not_available()


def save_tagged(tag, path, **options):
    """Write what a GPU would: the tag is all that a file says of its device."""
    with mock.patch("torch.serialization._package_registry", [(0, lambda _: tag, None)]):
        torch.save({"cuda": torch.arange(3.0)}, path, **options)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    ("tag", "map_location", "expected"),
    [
        ("cuda:3", None, "npu:3"),
        ("cuda:3", "cpu", "cpu"),
        ("cuda:3", "cuda:1", "npu:1"),
        ("cpu", "cuda", "npu:0"),
        ("cuda:0", {"cuda:0": "cuda:2"}, "npu:2"),
        ("npu:0", {"cuda:0": "cuda:2"}, "npu:2"),
        ("cuda:0", {"npu:0": "npu:2"}, "npu:2"),
        ("npu:0", {"cuda:0": "cuda:2", "npu:0": "npu:4"}, "npu:4"),
        ("cuda:3", lambda storage, tag: storage.cuda(1), "npu:1"),
    ],
)
def test_checkpoints_land_on_the_right_npu(tmp_path, tag, map_location, expected, zipped):
    path = tmp_path / "runs/cuda/model.pt"
    path.parent.mkdir(parents=True)
    save_tagged(tag, path, _use_new_zipfile_serialization=zipped)
    loaded = torch.load(str(path), map_location, weights_only=zipped)["cuda"]
    assert (str(loaded.device), loaded.tolist()) == (expected, [0, 1, 2])


def test_a_checkpoint_from_a_card_that_is_not_there_points_to_map_location(tmp_path):
    save_tagged("cuda:63", tmp_path / "model.pt")
    with pytest.raises(RuntimeError, match=r"NPU device 63.*map_location"):
        torch.load(tmp_path / "model.pt")


def shifted(x: torch.Tensor) -> torch.Tensor:
    with torch.autocast("cpu", enabled=False):
        one = torch.ones(2, device="cuda:1")
    return x if torch.is_autocast_enabled() else x.to("cuda:1") + one


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_compiles_saves_and_loads():
    # The newest releases keep TorchScript under these names only.
    from torch.jit._script import script
    from torch.jit._serialization import load, save

    scripted = script(shifted)
    assert isinstance(scripted, torch._C.ScriptFunction)
    result = scripted(torch.ones(2))
    assert (str(result.device), result.tolist()) == ("npu:1", [2, 2])

    file = io.BytesIO()
    save(script(torch.nn.Linear(2, 2)), file)
    loaded = load(io.BytesIO(file.getvalue()), map_location="cuda:1")
    assert str(loaded(result).device) == "npu:1"


def guarded_autocast(x):
    if x.device.type == "cuda":
        with torch.autocast("cuda", torch.bfloat16):
            return x @ x
    return x @ x


def legacy_autocast(x):
    with torch.cuda.amp.autocast():
        return x @ x * torch.is_autocast_enabled()


def moves(x):
    return x.cpu().cuda() + torch.ones(2, device="cuda") + x.cpu().to(0)


def converts(x):
    return x.cpu().type(torch.cuda.HalfTensor) + torch.cuda.HalfTensor([1, 2])


def asks_the_device(x):
    recent = torch.cuda.get_device_capability() >= (8, 0) and torch.cuda.is_bf16_supported()
    return x * recent + torch.cuda.get_device_properties(0).major + torch.cuda.device_count()


def selects(x):
    with torch.cuda.device(1):
        y = torch.ones(2, device="cuda") * torch.cuda.current_device()
    torch.cuda.synchronize()
    return y


def uses_a_stream(x):
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        y = x + 1
    torch.cuda.current_stream().wait_stream(stream)
    return y


def enters_a_stream_context(x):
    with torch.cuda.StreamContext(torch.cuda.current_stream()):
        return x + 1


@pytest.mark.parametrize(
    ("function", "fullgraph"),
    [
        (guarded_autocast, True),
        (legacy_autocast, True),
        (moves, True),
        (asks_the_device, False),
        (converts, False),
        (selects, False),
        (uses_a_stream, False),
        (enters_a_stream_context, True),
    ],
)
def test_compiled_equals_eager(function, fullgraph):
    compiled = torch.compile(function, backend="eager", fullgraph=fullgraph)
    torch.testing.assert_close(compiled(ones()), function(ones()))


def test_activation_checkpointing_replays_autocast_and_dropout():
    def gradient(run):
        torch.cuda.manual_seed(1)
        x = torch.rand(8, 8, device="cuda", requires_grad=True)
        with torch.autocast("cuda"):
            y = run(lambda x: torch.dropout(x @ x, 0.5, True) @ x, x)
        return torch.autograd.grad(y.sum(), x)[0]

    replayed = gradient(lambda function, x: checkpoint(function, x, use_reentrant=False))
    assert torch.equal(replayed, gradient(lambda function, x: function(x)))


def test_the_profiler_records_the_npu_and_nvtx_ranges():
    traces = []
    with torch.profiler.profile(
        activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA],
        schedule=torch.profiler.schedule(wait=0, warmup=1, active=1),
        on_trace_ready=lambda done: traces.append(done.key_averages()),
    ) as profiler:
        for _ in range(2):
            with torch.cuda.nvtx.range("outer {}", 1):
                assert torch.cuda.nvtx.range_push("inner") == 1
                ones() @ ones()
                assert torch.cuda.nvtx.range_pop() == 1
            torch.cuda.nvtx.range_end(torch.cuda.nvtx.range_start("loose"))
            torch.cuda.nvtx.mark("mark")
            profiler.step()
    events = {event.key: event for event in traces[0]}
    assert {"outer 1", "inner", "loose", "mark"} <= events.keys()
    assert events["aten::mm"].device_time_total > 0
    assert "aten::mm" in traces[0].table(sort_by="cuda_time_total")


@pytest.mark.parametrize("options", [{"use_device": "cuda"}, {"use_cuda": True}])
def test_the_autograd_profiler(options):
    with torch.autograd.profiler.profile(**options) as profiler:
        ones() @ ones()
    assert sum(event.device_time_total for event in profiler.function_events) > 0


def test_extension_paths_need_no_cuda_toolkit():
    from torch.utils import cpp_extension

    assert cpp_extension.include_paths(device_type="cuda") == cpp_extension.include_paths("cpu")


def test_bracketing_an_outside_profiler_leaves_marks():
    with torch.profiler.profile() as profiler:
        with torch.cuda.profiler.profile():
            torch.cuda.check_error(torch.cuda.cudart().cudaProfilerStart())
        assert torch.cuda.cudart().cudaProfilerStop() == 0
    counts = {event.key: event.count for event in profiler.key_averages()}
    assert (counts["cudaProfilerStart"], counts["cudaProfilerStop"]) == (2, 2)
    with pytest.raises(AttributeError, match="cudaHostRegister is unsupported on an NPU"):
        torch.cuda.cudart().cudaHostRegister(0, 0, 0)
