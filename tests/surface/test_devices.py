import io
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import torch_npu_go  # noqa: F401
from support.processes import run_fresh, run_python


def two_devices_in_one_process():
    x = torch.arange(4.0)
    torch.npu.set_device("npu:1")
    first, second = x.to("npu:0"), x.to("npu:1")
    places = [first.device, second.device, x.to("npu").device, x.npu().device]
    torch.npu.set_device("npu:0")
    places += [x.to("npu:1").device, x.to("npu").device, second.to("npu:0").device]
    with pytest.raises(
        RuntimeError, match="Expected all tensors to be on the same device"
    ) as error:
        first + second
    return [str(place) for place in places], str(error.value), (first + second.to("npu:0")).tolist()


@pytest.mark.founding
def test_an_explicit_index_wins_over_the_current_device():
    places, message, total = run_fresh(two_devices_in_one_process)
    assert places == ["npu:0", "npu:1", "npu:1", "npu:1", "npu:1", "npu:0", "npu:0"]
    assert "npu:0" in message and "npu:1" in message
    assert total == [0, 2, 4, 6]


def test_import_is_light_silent_and_starts_nothing():
    result = run_python("""
        import sys, warnings, torch
        warnings.simplefilter("error")
        import torch_npu_go, torch_npu
        torch.manual_seed(1)
        assert torch.npu.is_available() and torch.npu.device_count() == 8
        assert not torch.npu.is_initialized() and torch.npu.default_generators == ()
        heavy = ("torch._dynamo", "torch._inductor", "torch.distributed.fsdp", "torch_npu.testing")
        print([name for name in heavy if name in sys.modules])
    """)
    assert result.stdout.strip() == "[]"


@pytest.mark.parametrize("name", [2, "npu:2", torch.device("npu", 2)])
def test_device_context_selects_and_restores(name):
    before = torch.npu.current_device()
    with pytest.raises(KeyError), torch.npu.device(name):
        assert torch.empty(1, device="npu").device.index == torch.npu.current_device() == 2
        torch.npu.set_device(-1)
        with torch.npu.device(-1), torch.npu.device_of(torch.ones(1)):
            assert torch.npu.current_device() == 2
        with torch.npu.device_of(torch.ones(1, device="npu:3")):
            assert torch.npu.current_device() == 3
        raise KeyError
    assert torch.npu.current_device() == before


def test_bad_devices_get_the_vendors_errors():
    with pytest.raises(ValueError, match=r"(?s)Expected a npu device, but got: cpu.*ERR00003"):
        torch.npu.set_device("cpu")
    with pytest.raises(RuntimeError):
        torch.npu.set_device(8)
    with pytest.raises(ValueError, match="or an integer"):
        torch.npu.set_device(1.5)
    for query in (
        torch.npu.get_device_name,
        torch.npu.get_device_properties,
        torch.npu.utilization,
    ):
        with pytest.raises(AssertionError, match="Invalid device id"):
            query(8)


def test_properties_and_capability(monkeypatch):
    properties = torch.npu.get_device_properties(0)
    assert properties.name == torch.npu.get_device_name() == "Ascend910B3"
    assert properties.multi_processor_count == properties.vector_core_num
    assert properties.major is None
    assert properties.uuid != torch.npu.get_device_properties(1).uuid
    assert torch.npu.utils.get_soc_version() == 223
    assert torch.npu.can_device_access_peer(0, 1)
    assert 0 <= torch.npu.utilization() <= 100
    for setting, expected in (("", None), ("nine", None), (" 8.6", (8, 6))):
        monkeypatch.setenv("TORCH_NPU_DEVICE_CAPABILITY", setting)
        with pytest.warns(UserWarning, match="compatibility"):
            assert torch.npu.get_device_capability() == expected


def in_forked_child(function):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(function()))
    child.start()
    sender.close()
    try:
        assert receiver.poll(100)
        result = receiver.recv()
        child.join(100)
        assert child.exitcode == 0
    finally:
        child.kill()
    return result


def fork_before_start():
    def draw():
        return torch.rand(4, device="npu").tolist()

    # A run_fresh process may have children, and these two calls leave it unstarted.
    assert torch.npu.is_available()
    torch.manual_seed(7)
    return in_forked_child(draw), torch.npu.is_initialized(), draw()


def test_a_child_forked_before_start_uses_the_device():
    in_child, parent_started, in_parent = run_fresh(fork_before_start)
    assert in_child == in_parent
    assert not parent_started


def fork_after_start():
    held = [torch.ones(1000, device="npu"), torch.npu.current_stream().record_event()]
    file = io.BytesIO()
    torch.save(held[0], file)

    def child():
        messages = []
        for use in (torch.npu.init, lambda: torch.ones(1).npu(), lambda: held[0] + 1):
            with pytest.raises(RuntimeError) as error:
                use()
            messages.append(str(error.value))
        del error
        held.clear()
        torch.manual_seed(3)
        loaded = torch.load(io.BytesIO(file.getvalue()), map_location="cpu")
        return (
            messages,
            torch.npu._is_in_bad_fork(),
            torch.npu.is_initialized(),
            loaded.sum().item(),
        )

    return *in_forked_child(child), held[0].sum().item()


def test_a_child_forked_after_start_is_refused_but_lives():
    messages, is_bad, is_initialized, loaded, in_parent = run_fresh(fork_after_start)
    for message in messages:
        assert "Cannot re-initialize NPU in forked subprocess" in message and "spawn" in message
    assert (is_bad, is_initialized, loaded, in_parent) == (True, False, 1000, 1000)


def fit(index, device):
    generator = torch.Generator().manual_seed(index)
    x, y, *weights = (torch.randn(16, 16, generator=generator).to(device) for _ in range(4))
    optimizer = torch.optim.AdamW([w.requires_grad_() for w in weights], lr=0.01)
    for _ in range(20):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss((x @ weights[0]).tanh() @ weights[1], y).backward()
        optimizer.step()
    return weights[0].detach()


def eight_threads_train():
    sys.setswitchinterval(1e-4)
    together = threading.Barrier(8)

    def train(index):
        # They also race to start the device. Each card is shared by two of them.
        together.wait(60)
        torch.npu.set_device(index % 4)
        with torch.npu.stream(torch.npu.Stream()):
            weights = fit(index, "npu")
            return weights.device.index, weights.cpu()

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(train, range(8)))


def test_eight_threads_train_at_once():
    for index, (device, weights) in enumerate(run_fresh(eight_threads_train)):
        assert device == index % 4
        torch.testing.assert_close(weights, fit(index, "cpu"))


def queued_seeds():
    for seed in range(1000):
        torch.npu.manual_seed(seed)
    torch.npu.manual_seed_all(5)
    torch.npu.manual_seed(6)
    torch.npu.set_rng_state(torch.zeros(3, dtype=torch.uint8), 2)
    torch.npu._set_rng_state_offset(8, 1)
    with pytest.raises(Exception, match="failed lazily"):
        torch.npu.init()
    torch.npu.init()
    return [
        g.initial_seed() for g in torch.npu.default_generators[:2]
    ], torch.npu._get_rng_state_offset(1)


def test_queued_calls_run_in_order_and_outlive_a_bad_one():
    assert run_fresh(queued_seeds) == ([6, 5], 8)


def test_rng_states_replay_each_device_and_leave_the_cpu_alone():
    torch.npu.seed_all()
    assert len({g.initial_seed() for g in torch.npu.default_generators}) == 1
    states, cpu_state = torch.npu.get_rng_state_all(), torch.get_rng_state()
    first, second = torch.rand(8, device="npu:1"), torch.rand(8, device="npu:1")
    torch.npu.set_rng_state_all(states)
    assert torch.equal(torch.rand(8, device="npu:1"), first) and not torch.equal(first, second)
    assert torch.equal(torch.get_rng_state(), cpu_state)
