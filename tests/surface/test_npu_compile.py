import pytest
import torch

import torch_npu_go  # noqa: F401

QUERIES = {
    "is_available": lambda: torch.npu.is_available(),
    "is_initialized": lambda: torch.npu.is_initialized(),
    "device_count": lambda: torch.npu.device_count(),
    "current_device": lambda: torch.npu.current_device(),
    "is_bf16_supported": lambda: torch.npu.is_bf16_supported(),
    "get_device_name": lambda: len(torch.npu.get_device_name(0)),
    "get_device_properties": lambda: torch.npu.get_device_properties(0).multi_processor_count,
    "is_autocast_enabled": lambda: torch.npu.is_autocast_enabled(),
    "get_autocast_dtype": lambda: torch.npu.get_autocast_dtype() == torch.float16,
    "is_current_stream_capturing": lambda: torch.npu.is_current_stream_capturing(),
    "is_jit_compile_false": lambda: torch.npu.is_jit_compile_false(),
    "current_stream": lambda: torch.npu.current_stream().device.index,
}


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


@pytest.mark.parametrize("name", QUERIES)
def test_queries_give_their_eager_answers(name):
    if name == "current_stream" and torch.__version__ < "2.8":
        pytest.skip("this dynamo cannot read any stream's device")
    query, x = QUERIES[name], torch.zeros(1, device="npu")
    assert compiled(lambda x: x + int(query()))(x).item() == query()


def test_a_change_of_device_is_noticed():
    function, x = compiled(lambda x: x + torch.npu.current_device()), torch.zeros(1)
    for index in (1, 2):
        with torch.npu.device(index):
            assert function(x).item() == index


def test_autocast_compiles():
    def square(x):
        with torch.npu.amp.autocast(dtype=torch.bfloat16):
            return x @ x

    assert compiled(square)(torch.ones(2, 2, device="npu")).dtype == torch.bfloat16


def test_streams_and_events_compile():
    def on_a_side_stream(x):
        side = torch.npu.Stream()
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            y = x * 2
        done = torch.npu.Event()
        done.record(side)
        torch.npu.current_stream().wait_event(done)
        return y + 1

    torch.compiler.reset()
    function = torch.compile(on_a_side_stream, fullgraph=True, backend="eager")
    assert function(torch.ones(2, device="npu")).tolist() == [3, 3]
    assert torch.npu.current_stream() == torch.npu.default_stream()


@pytest.mark.parametrize("backend", ["npu", "npugraph_ex", "npugraphs"])
def test_the_vendors_backends_compile(backend):
    x = torch.tensor([3.0], device="npu", requires_grad=True)
    torch.compile(lambda x: x * x, backend=backend, options={"clone_input": False})(x).backward()
    assert x.grad.item() == 6
