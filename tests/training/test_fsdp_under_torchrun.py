import json

import fsdp_two_layers as job
import pytest

from support.processes import torchrun


@pytest.mark.founding
@pytest.mark.parametrize("mapping", ["0", "1"])
def test_each_rank_has_the_cpus_five_losses(tmp_path, mapping):
    torchrun(job.__file__, tmp_path, env={"TORCH_NPU_GO_CUDA": mapping})
    expected = job.losses_of(job.build(), "cpu")
    for rank in range(2):
        losses = json.loads((tmp_path / f"{rank}.json").read_text())
        assert losses == pytest.approx(expected, rel=1e-5)
