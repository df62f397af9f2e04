"""Jobs under torchrun: across network namespaces, and through a restart."""

import re
import shutil
import sys
from pathlib import Path

import pytest
import resumable_fsdp
import torch

import torch_npu_go  # noqa: F401  # isort: skip
from support.processes import run_command
from torch_npu_go._builtin.hccl.gloo import choose_interface

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2"]
UNSHARE = ["unshare", "--user", "--map-root-user", "--net", "--mount"]

# Runs in namespaces of its own, which vanish with it. The arguments are one node's command.
TWO_HOSTS = """
mount -t tmpfs -o size=64m tmpfs /dev/shm
mount -t tmpfs tmpfs /run
ip netns add far
ip link add near0 type veth peer name far0 netns far
ip address add 192.0.2.1/24 dev near0
ip -n far address add 192.0.2.2/24 dev far0
for link in lo near0; do ip link set $link up; done
for link in lo far0; do ip -n far link set $link up; done
[ $# = 0 ] && exit
PET_NODE_RANK=1 ip netns exec far "$@" &
PET_NODE_RANK=0 "$@" &
trap "kill $(jobs -p | xargs) || true" EXIT
until [ $(ls "$REPORTS" | grep -c error) = 4 ]; do
  [ $(jobs -rp | wc -l) = 2 ]
  sleep 0.2
done
"""


def assert_trained_as_on_the_cpu(folder):
    model = resumable_fsdp.network()
    for step in range(resumable_fsdp.STEPS):
        resumable_fsdp.train_step(model, step)
    weights, steps = torch.load(folder / "checkpoint")
    assert steps == resumable_fsdp.STEPS
    torch.testing.assert_close(weights, dict(model.state_dict()))


def test_fsdp_trains_across_namespaces_and_a_cut_link_names_the_far_ranks(tmp_path):
    shell = [*UNSHARE, "bash", "-ec", TWO_HOSTS, "hosts"]
    if not all(map(shutil.which, ["unshare", "ip"])) or run_command(shell, check=False).returncode:
        pytest.skip("needs unshare, iproute2, and permission to make network namespaces")
    node = [*TORCHRUN, "--nnodes=2", "--master_addr=192.0.2.1", "--master_port=29500"]
    job = [resumable_fsdp.__file__, tmp_path, "--cut=near0"]
    run_command([*shell, *node, *job], env={"REPORTS": str(tmp_path)}, timeout=550)

    assert_trained_as_on_the_cpu(tmp_path)
    for rank in range(4):
        error = Path(tmp_path, f"error{rank}").read_text()
        named = re.search(r"nothing has come from (.*) for 5s", error)
        assert named, error
        assert set(named[1].split(", ")) <= (
            {"rank 2", "rank 3"} if rank < 2 else {"rank 0", "rank 1"}
        )


def test_a_job_whose_rank_is_killed_resumes_from_its_checkpoint(tmp_path):
    rendezvous = ["--rdzv_backend=c10d", "--rdzv_endpoint=127.0.0.1:0", "--local_addr=127.0.0.1"]
    job = [resumable_fsdp.__file__, tmp_path, "--kill-at=2"]
    output = run_command([*TORCHRUN, *rendezvous, "--max-restarts=1", *job], timeout=550).stdout
    assert "rank 1 starts at step 0" in output and "rank 1 starts at step 2" in output
    assert_trained_as_on_the_cpu(tmp_path)


@pytest.mark.parametrize(
    ("pattern", "chosen"),
    [
        ("eth", "eth0"),
        ("=eth10", "eth10"),
        ("ib, lo", "ib0"),
        ("^eth,ib", "docker0"),
        ("^=eth0", "eth1"),
    ],
)
def test_hccl_socket_ifname_as_the_vendor_reads_it(pattern, chosen):
    assert choose_interface(pattern, ["lo", "docker0", "eth10", "eth1", "eth0", "ib0"]) == chosen


def test_an_interface_that_is_not_there_is_named():
    with pytest.raises(ValueError, match="'=eth' matches none of lo, eth0"):
        choose_interface("=eth", ["lo", "eth0"])
