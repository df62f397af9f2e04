"""DataParallel: one process, and a thread for each card."""

import copy
import warnings

import pytest
import torch
from torch import nn

from support.fresh import fresh
from torch_npu_go import patches

pytestmark = [
    pytest.mark.founding,
    pytest.mark.skipif(torch.__version__ < "2.7", reason="torch 2.0 is served only for FSDP"),
]


class Probe(nn.Linear):
    def forward(self, x):
        cards = [x.device.index, torch.npu.current_device()]
        return super().forward(x), torch.tensor([cards], device=x.device)


@pytest.mark.parametrize("mapping", [patches.apply, patches.revert], ids=["mapped", "unmapped"])
@fresh(TORCH_NPU_GO_STRICT="1")
def test_three_cards_give_the_cpus_gradients(mapping):
    mapping("cuda")
    model, x = Probe(3, 2), torch.randn(7, 3)
    parallel = nn.DataParallel(copy.deepcopy(model).npu(), device_ids=[0, 1, 2])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for batch in (x, x.npu()):
            output, cards = parallel(batch)
            output.square().sum().backward()
            nn.Linear.forward(model, x).square().sum().backward()
    assert cards.tolist() == [[0, 0], [1, 1], [2, 2]]
    torch.testing.assert_close(parallel.module.weight.grad.cpu(), model.weight.grad)
    with torch.autocast("npu"):
        assert parallel(x)[0].dtype == torch.float16
    devices = [torch.device("npu:0")]
    assert nn.parallel.parallel_apply([parallel.module], [x.npu()], devices=devices)[0][0].is_npu
