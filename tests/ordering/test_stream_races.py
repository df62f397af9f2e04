"""Races between streams are reported, and each way of ordering them is understood."""

import warnings

import pytest
import torch

import torch_npu_go
from support.fresh import fresh

# isort: split
import torch_npu

strict = fresh(TORCH_NPU_GO_STRICT="1")


def ones(*shape, device="npu"):
    return torch.ones(*shape, device=device)


@strict
def test_a_missing_wait_names_both_ops_and_both_streams():
    x = ones(4).sin()  # before anything hints at a second stream
    side = torch.npu.Stream()
    expected = (
        f"aten::cos on stream {side.stream_id} of npu:0 reads a tensor that "
        "aten::sin on the default stream of npu:0 may still be writing"
    )
    with torch.npu.stream(side):
        with pytest.raises(RuntimeError, match=expected):
            x.cos()
        side.wait_stream(torch.npu.default_stream())
        y = x.cos()
    with pytest.raises(RuntimeError, match=r"aten::copy_ .* reads .* aten::cos .* writing"):
        y.cpu()
    with pytest.raises(RuntimeError, match=r"writes .* aten::cos .* reading"):
        x.zero_()
    torch.npu.current_stream().wait_stream(side)
    torch.testing.assert_close((x + y).cpu(), torch.ones(4).sin() + torch.ones(4).sin().cos())


@fresh()
def test_by_default_a_race_warns_once_at_the_users_line():
    x = ones(4)
    with warnings.catch_warnings(record=True) as caught, torch.npu.stream(torch.npu.Stream()):
        warnings.simplefilter("always")
        doubled = [x * 2 for _ in range(3)]
    (warning,) = caught
    assert (warning.category, warning.filename) == (torch_npu_go.AscendWarning, __file__)
    assert "wait_stream" in str(warning.message)
    torch.npu.synchronize()
    assert doubled[-1].tolist() == [2] * 4


def by_event(x, side):
    side.wait_event(torch.npu.current_stream().record_event())


def by_third_stream(x, side):
    third = torch.npu.Stream()
    third.wait_stream(torch.npu.current_stream())
    side.wait_stream(third)


def by_timing(x, side):
    start, end = (torch.npu.Event(enable_timing=True) for _ in range(2))
    start.record()
    end.record()
    start.elapsed_time(end)


WAITS = {
    "event": by_event,
    "third stream": by_third_stream,
    "elapsed time": by_timing,
    "device": lambda x, side: torch.npu.synchronize(),
    "stream": lambda x, side: torch.npu.current_stream().synchronize(),
    "query": lambda x, side: torch.npu.current_stream().record_event().query(),
    "empty_cache": lambda x, side: torch.npu.empty_cache(),
    "item": lambda x, side: x[0].item(),
    "download": lambda x, side: x.cpu(),
    "upload": lambda x, side: torch.ones(2).npu(),
    "nonzero": lambda x, side: x.nonzero(),
    "mask": lambda x, side: x[x > 0],
    "equal": lambda x, side: torch.equal(x, x + 1),
}


@pytest.mark.parametrize("wait", WAITS)
@strict
def test_every_kind_of_wait_orders_the_streams(wait):
    side = torch.npu.Stream()
    for _ in range(2):  # before a second stream has been in use, and after
        x = ones(4)
        WAITS[wait](x, side)
        with torch.npu.stream(side):
            assert (x * 2).tolist() == [2] * 4


@strict
def test_an_event_orders_only_what_came_before_it():
    side, early = torch.npu.Stream(), ones(4)
    event = torch.npu.current_stream().record_event()
    late = ones(4)
    side.wait_event(event)
    with torch.npu.stream(side):
        early.neg_()
        with pytest.raises(RuntimeError, match="aten::fill_"):
            late.neg_()


@strict
def test_an_asynchronous_upload_needs_a_wait():
    side, pinned = torch.npu.Stream(), torch.ones(4).pin_memory()
    with torch.npu.stream(side):
        x = pinned.to("npu", non_blocking=True)
    with pytest.raises(RuntimeError, match="aten::copy_ on stream"):
        x.sum()


@strict
def test_shared_reads_and_disjoint_writes_do_not_race():
    ones(4, 4)  # leaves a write behind in memory that is reused next
    by_rows, by_columns, by_index = (torch.empty(4, 4, device="npu") for _ in range(3))
    streams = [torch.npu.Stream() for _ in range(4)]
    for i, stream in enumerate(streams):
        with torch.npu.stream(stream):
            by_rows[i] = i
            by_columns[:, i] = i
            by_index.index_fill_(0, torch.full((1,), i, device="npu"), i)
    with pytest.raises(RuntimeError, match="may still be writing"):
        by_columns.sum()
    torch.npu.synchronize()
    sums = []
    for stream in streams:
        with torch.npu.stream(stream):
            sums.append((by_rows + by_columns + by_index).sum())
    torch.npu.synchronize()
    assert [total.item() for total in sums] == [72] * 4


@pytest.mark.parametrize("remedy", [None, "record_stream", "wait", "erase_stream"])
@strict
def test_reuse_of_memory_that_another_stream_still_reads(remedy):
    side, x = torch.npu.Stream(), ones(4)
    side.wait_stream(torch.npu.current_stream())
    with torch.npu.stream(side):
        x.exp()
    if remedy in ("record_stream", "erase_stream"):
        x.record_stream(side)
    if remedy == "erase_stream":
        torch_npu.erase_stream(x, side)
    address = x.data_ptr()
    del x
    if remedy == "wait":
        torch.npu.current_stream().wait_stream(side)
    reused = torch.empty(4, device="npu")
    assert reused.data_ptr() == address
    if remedy in ("record_stream", "wait"):
        reused.fill_(2)
    else:
        with pytest.raises(RuntimeError, match=r"(?s)fill_ .* reused .* aten::exp .*record_stream"):
            reused.fill_(2)


@strict
def test_copies_between_devices_order_both_sides():
    side = torch.npu.Stream("npu:1")
    x = ones(4, device="npu:0")
    with torch.npu.stream(side):
        y = x.to("npu:1") * 2
        x.zero_()
        assert y.to("npu:0").tolist() == [2] * 4


@strict
def test_autograd_hands_gradients_between_streams():
    torch.manual_seed(0)
    first, second = (torch.nn.Linear(8, 8).npu() for _ in range(2))
    parameters = [*first.parameters(), *second.parameters()]
    optimizer = torch.optim.SGD(parameters, lr=0.1)
    main, sides = torch.npu.current_stream(), [torch.npu.Stream(), torch.npu.Stream()]
    losses = []
    for _ in range(4):
        x = ones(2, 8).requires_grad_() * 2
        branches = []
        for side, layer in zip(sides, (first, second), strict=True):
            side.wait_stream(main)
            with torch.npu.stream(side):
                branches.append(layer(x).tanh())
            x.record_stream(side)
        for side in sides:
            main.wait_stream(side)
        loss = (branches[0] - branches[1]).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    assert losses[-1] < losses[0]
