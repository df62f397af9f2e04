import math

import pytest
import torch
from torch.nn import functional

import torch_npu_go  # noqa: F401

COUNT = 40_000


def blank(device):
    return torch.empty(COUNT, device=device)


def ones(device, *shape):
    return torch.ones(*shape or (COUNT,), device=device)


DRAWS = {
    "rand": lambda d: torch.rand(COUNT, device=d),
    "randn": lambda d: torch.randn(COUNT, device=d),
    "randint": lambda d: torch.randint(3, 50, (COUNT,), device=d),
    "rand_like": lambda d: torch.rand_like(blank(d)),
    "randn_like": lambda d: torch.randn_like(blank(d)),
    "randint_like": lambda d: torch.randint_like(blank(d), 9),
    "randperm": lambda d: torch.randperm(COUNT, device=d).diff(),
    "normal": lambda d: torch.normal(ones(d), 3),
    "uniform": lambda d: blank(d).uniform_(-2, 5),
    "cauchy": lambda d: blank(d).cauchy_(),
    "exponential": lambda d: blank(d).exponential_(2),
    "geometric": lambda d: blank(d).geometric_(0.2),
    "log_normal": lambda d: blank(d).log_normal_(),
    "bernoulli": lambda d: torch.bernoulli(ones(d) * 0.3),
    "poisson": lambda d: torch.poisson(ones(d) * 4),
    "gamma": lambda d: torch._standard_gamma(ones(d) * 2),
    "multinomial": lambda d: torch.multinomial(torch.arange(9.0, device=d), COUNT, True),
    "rrelu": lambda d: functional.rrelu(-ones(d), training=True),
    "dropout": lambda d: functional.dropout(ones(d), 0.75),
    "dropout2d": lambda d: functional.dropout2d(ones(d, 2, COUNT // 2, 1, 1), 0.75),
    "dropout3d": lambda d: functional.dropout3d(ones(d, 2, COUNT // 2, 1, 1, 1), 0.75),
    "alpha_dropout": lambda d: functional.alpha_dropout(ones(d), 0.3, training=True),
    "feature_alpha_dropout": lambda d: functional.feature_alpha_dropout(
        ones(d, 2, COUNT // 2, 1), 0.3, training=True
    ),
    "fractional_max_pool": lambda d: functional.fractional_max_pool2d(
        torch.arange(81.0, device=d).reshape(9, 9).repeat(COUNT // 9, 1, 1), 2, output_size=3
    ),
}


@pytest.mark.parametrize("name", DRAWS)
def test_the_distribution_is_the_cpus_and_the_stream_is_its_own(name):
    torch.manual_seed(0)
    cpu_state = torch.get_rng_state()
    sample = DRAWS[name]("npu:1").cpu()
    assert torch.equal(torch.get_rng_state(), cpu_state)
    assert not torch.equal(DRAWS[name]("npu:1").cpu(), sample)
    torch.manual_seed(0)
    assert torch.equal(DRAWS[name]("npu:1").cpu(), sample)

    # Two-sample Kolmogorov-Smirnov, at a significance of one in a million.
    ours, theirs = (x.flatten().float().sort().values for x in (sample, DRAWS[name]("cpu")))
    points = torch.cat([ours, theirs]) + 1e-5
    gap = (torch.searchsorted(ours, points) - torch.searchsorted(theirs, points)).abs().max()
    assert gap / len(ours) < math.sqrt(-math.log(1e-6 / 2) / len(ours))


def test_seeds_that_differ_only_above_32_bits_give_different_numbers():
    low, high = (torch.Generator("npu").manual_seed(seed) for seed in (1, 1 + 2**32))
    assert not torch.equal(*(torch.rand(8, device="npu", generator=g) for g in (low, high)))


def test_the_state_is_a_seed_and_an_offset():
    generator = torch.Generator("npu").manual_seed(7)
    torch.rand(3, device="npu", generator=generator)
    state = generator.get_state()
    assert state.view(torch.int64).tolist() == [7, generator.get_offset()]
    expected = torch.rand(3, device="npu", generator=generator)
    restored = torch.Generator("npu").set_state(state)
    assert torch.equal(torch.rand(3, device="npu", generator=restored), expected)
    with pytest.raises(RuntimeError, match="multiple of 4"):
        generator.set_offset(3)
    with pytest.raises(RuntimeError, match="wrong size"):
        generator.set_state(torch.get_rng_state())


@pytest.mark.parametrize(("device", "other"), [("npu", "cpu"), ("cpu", "npu")])
def test_a_generator_of_another_device_is_refused(device, other):
    with pytest.raises(RuntimeError, match=f"Expected a '{device}' device type for generator"):
        torch.rand(2, device=device, generator=torch.Generator(other))
