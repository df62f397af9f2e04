"""A non-blocking copy uses its pinned tensor until the host has waited, and no longer."""

import contextlib
import copy
import io
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist

import torch_npu_go
from support.fresh import fresh

strict = fresh(TORCH_NPU_GO_STRICT="1")
VALUES = torch.arange(6.0).view(2, 3)


def unfinished(does, doing):
    return pytest.raises(
        RuntimeError, match=f"CPU {does} a pinned tensor that a non-blocking copy .* be {doing}"
    )


def download():
    return VALUES.npu().to("cpu", non_blocking=True)


def saved(tensor):
    torch.save(tensor, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


def in_a_thread(tensor):
    with ThreadPoolExecutor() as pool:
        return pool.submit(torch.neg, tensor).result()


def all_reduced(tensor):
    dist.all_reduce(tensor)
    return tensor


READS = [
    *(torch.sum, torch.clone, torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.half),
    *(repr, copy.deepcopy, saved, in_a_thread, all_reduced, torch.inference_mode()(torch.exp)),
    lambda x: x + x,
    lambda x: x @ x.T,
    lambda x: x[1, 2].item(),
    lambda x: bool(x.data[0, 1]),
    lambda x: x[torch.tensor([1])],
    lambda x: torch.cat([VALUES, x.detach()]),
    lambda x: torch.equal(x, VALUES),
    lambda x: pickle.loads(pickle.dumps(x)),
    lambda x: torch.empty(2, 3).copy_(x),
    lambda x: (torch.ones((), device="npu") * x[1, 1]).cpu(),
    # A card packs or casts these on the host, before it waits.
    lambda x: x[:, ::2].to("npu", non_blocking=True).cpu(),
    lambda x: x.to("npu", torch.float16).cpu(),
]


@strict
def test_every_read_of_a_download_needs_a_wait():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    for read in READS:
        host = download()
        with unfinished("reads", "writing"):
            read(host)
        torch.npu.synchronize()
        assert str(read(host)) == str(read(VALUES.clone()))


def by_another_stream():
    side = torch.npu.Stream()
    side.wait_stream(torch.npu.current_stream())
    side.synchronize()


WAITS = [
    torch.npu.synchronize,
    torch.npu.empty_cache,
    lambda: torch.npu.current_stream().synchronize(),
    lambda: torch.npu.current_stream().query(),
    lambda: torch.npu.current_stream().record_event().synchronize(),
    lambda: torch.npu.current_stream().record_event().query(),
    lambda: torch.ones(1, device="npu").item(),
    lambda: torch.ones(1, device="npu").nonzero(),
    lambda: torch.ones(1, device="npu").to("npu:1").cpu(),
    lambda: torch.ones(1).to("npu", non_blocking=True),  # from pageable memory
    by_another_stream,
]


@strict
def test_each_wait_finishes_a_copy_and_nothing_else_does():
    for wait in WAITS:
        host = download()
        wait()
        assert host.tolist() == VALUES.tolist()

    earlier, side = torch.npu.current_stream().record_event(), torch.npu.Stream()
    host = download()
    earlier.synchronize()
    side.synchronize()
    side.wait_stream(torch.npu.current_stream())
    torch.npu.synchronize(1)
    with unfinished("reads", "writing"):
        host.sum()

    # The stream itself needs no wait, and another does.
    back = host.to("npu", non_blocking=True)
    with (
        torch.npu.stream(torch.npu.Stream()),
        pytest.raises(RuntimeError, match="wait_stream"),
    ):
        host.to("npu", non_blocking=True)
    assert torch.equal(host.npu().cpu(), VALUES)
    assert torch.equal(back.cpu(), VALUES)


@strict
def test_only_what_a_card_leaves_running_is_unfinished():
    source = VALUES.npu()

    def pinned(*shape, **options):
        return torch.zeros(*shape, **options, pin_memory=True)

    for target in (torch.zeros(2, 3), pinned(3, 2).T, pinned(2, 6)[:, ::2]):
        assert torch.equal(target.copy_(source, non_blocking=True), VALUES)
    assert torch.equal(source.T.to("cpu", non_blocking=True), VALUES.T)
    assert torch.equal(pinned(2, 3).copy_(source), VALUES)
    for target in (pinned(2, 3, dtype=torch.float16), pinned(4, 2, 3)):
        target.copy_(source, non_blocking=True)
        with unfinished("reads", "writing"):
            target.sum()

    # Only the bytes of the copy, through any view of them.
    buffer = pinned(2, 2, 3)
    first, second = buffer
    buffer.data[0].copy_(source, non_blocking=True)
    assert second.add_(1).sum() == 6
    assert buffer[torch.tensor([1])].sum() == saved(second).sum() == 6
    with unfinished("writes", "writing"):
        first.zero_()

    # The source of an upload may be read, or dropped, but not written.
    staging = VALUES.pin_memory()
    uploaded = staging.to("npu", non_blocking=True)
    assert staging.tolist() == saved(staging).tolist() == VALUES.tolist()
    for write in (torch.Tensor.zero_, lambda x: x.copy_(VALUES), lambda x: x.__setitem__(0, 1)):
        with unfinished("writes", "reading"):
            write(staging)
    with unfinished("writes", "reading"):
        torch.neg(VALUES, out=staging)
    assert torch.equal(staging, VALUES)
    address = staging.data_ptr()
    del staging
    assert pinned(2, 3).data_ptr() == address
    assert torch.equal(uploaded.cpu(), VALUES)
    for staging in (VALUES.clone(), pinned(3, 2).T, pinned(3)):  # pageable, packed, repeated
        uploaded.copy_(staging, non_blocking=True)
        assert staging.zero_().sum() == 0


@strict
def test_the_source_of_a_download_matters_only_while_its_target_can_be_read():
    side = torch.npu.Stream()

    def overwrite(sources):
        sources[0].zero_()

    def reuse(sources):
        address = sources.pop().data_ptr()
        assert torch.zeros(2, 3, device="npu").data_ptr() == address

    def free_it_first(sources, targets):
        held = sources[0].data_ptr()
        sources.clear()
        targets.clear()
        sources.append(torch.empty(2, 3, device="npu"))
        assert sources[0].data_ptr() == held

    def upload(_, targets):
        with torch.npu.stream(side):
            targets.pop().to("npu", non_blocking=True)

    fates = {
        (lambda _, targets: None): True,
        (lambda _, targets: targets.clear()): False,
        free_it_first: False,
        upload: True,
    }
    for fate, is_race in fates.items():
        for change in (overwrite, reuse):
            torch.npu.synchronize()
            sources = [VALUES.npu()]
            with torch.npu.stream(side):
                targets = [sources[0].to("cpu", non_blocking=True)]
            fate(sources, targets)
            racing = pytest.raises(RuntimeError, match=r"copy_ on stream .* still be reading")
            with racing if is_race else contextlib.nullcontext():
                change(sources)
            del sources, targets, racing


@strict
def test_an_unfinished_tensor_is_an_ordinary_one_in_every_other_way():
    compiled = torch.compile(torch.neg, backend="eager")
    compiled(VALUES)
    host = download()
    assert (type(host), host.type(), host.is_pinned()) == (torch.Tensor, "torch.FloatTensor", True)
    assert torch._C._dispatch_keys(host) == torch._C._dispatch_keys(VALUES)
    for view in (host.view(6), host.T, host.detach(), host.cpu(), host.contiguous(), *host):
        assert view.untyped_storage().data_ptr() == host.data_ptr()
    for made in (torch.zeros_like(host), host.new_zeros(3), host.new([0]), host.new_tensor(0)):
        assert made.sum() == 0
    assert VALUES.int().type_as(host).expand_as(host).sum() == 15
    parameter = torch.nn.Parameter(torch.zeros(2, 3))
    parameter.data, parameter.grad = host, host
    with torch.compiler.set_stance("fail_on_recompile"):
        assert torch.equal(compiled(VALUES), -VALUES)
    with unfinished("reads", "writing"):
        parameter.sum()


@strict
def test_a_copy_in_a_backward_hook_is_unfinished_after_the_pass():
    x, gradients = VALUES.npu().requires_grad_(), []
    x.register_hook(lambda grad: gradients.append(grad.to("cpu", non_blocking=True)))
    x.square().sum().backward()
    with unfinished("reads", "writing"):
        gradients[0].norm()
    torch.npu.synchronize()
    assert torch.equal(gradients[0], 2 * VALUES)


@strict
def test_pinned_batches_and_offloaded_activations_raise_no_alarm():
    def train(device, offload):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
        optimizer = torch.optim.SGD(model.to(device).parameters(), lr=0.01)
        for batch in torch.utils.data.DataLoader(torch.randn(16, 3), 4, pin_memory=True):
            with offload:
                loss = model(batch.to(device, non_blocking=True)).square().mean()
            loss.backward()
            optimizer.step()
        return model[0].weight.cpu()

    offload = torch.autograd.graph.save_on_cpu(pin_memory=True, device_type="npu")
    torch.testing.assert_close(train("npu", offload), train("cpu", contextlib.nullcontext()))


@strict
def test_distributed_checkpoints_raise_no_alarm(tmp_path):
    from torch.distributed import checkpoint

    dist.init_process_group("cpu:gloo,npu:hccl", store=dist.HashStore(), rank=0, world_size=1)
    state = {"whole": VALUES.npu(), "part": VALUES.npu()[1]}
    checkpoint.save(state, checkpoint_id=tmp_path / "0")
    checkpoint.async_save(state, checkpoint_id=tmp_path / "1").result()
    staging = checkpoint.FileSystemWriter(tmp_path / "2", cache_staged_state_dict=True)
    checkpoint.async_save(state, storage_writer=staging).result()
    for folder in "012":
        loaded = {name: torch.zeros_like(tensor) for name, tensor in state.items()}
        checkpoint.load(loaded, checkpoint_id=tmp_path / folder)
        assert (loaded["whole"].tolist(), loaded["part"].tolist()) == (VALUES.tolist(), [3, 4, 5])


@fresh()
def test_by_default_an_early_read_warns_once_and_gives_the_values():
    host = download()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        means = [host.mean() for _ in range(3)]
    (warning,) = caught
    assert (warning.category, warning.filename) == (torch_npu_go.AscendWarning, __file__)
    assert "non_blocking" in str(warning.message)
    assert means == [2.5] * 3
