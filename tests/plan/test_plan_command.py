"""`torch-npu-go plan`: its options, its ranks, where it stops, and its search."""

import sys
from pathlib import Path

import pytest

from support.libraries import free_port
from support.planning import answer, plan_source

JOB = Path(__file__).with_name("absent_ranks_job.py")


@pytest.mark.parametrize(
    ("options", "command", "complaint"),
    [
        ("--ranks 0", "python x.py", "--ranks needs a whole number from 1 to 4096"),
        ("--ranks 4097", "python x.py", "from 1 to 4096"),
        ("--ranks many", "python x.py", "not 'many'"),
        ("--ranks 8 --as 0,8", "python x.py", "--as needs a whole number from 0 to 7"),
        ("--as 1", "python x.py", "needs --ranks"),
        ("--steps 0", "python x.py", "--steps needs"),
        ("--ranks 8", "torchrun x.py", "--ranks takes the place of torchrun"),
        ("--ranks 8", "env A=1 python3 -m torch.distributed.run x.py", "leave --ranks out"),
        ("--ranks 8", "/opt/bin/accelerate launch x.py", "place of accelerate"),
        ("--largest batch", "python x.py {batch}", "NAME=LOW..HIGH"),
        ("--largest batch=9..1", "python x.py {batch}", "empty range"),
        ("--largest batch=1..9", "python x.py {size}", "needs {batch} in the command"),
        ("--ranks 8", "", "no command was given"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(tmp_path, options, command, complaint):
    refused = answer(tmp_path, options, command.split(), check=False)
    assert refused.status == 2 and complaint in refused.stderr


def test_an_argument_that_names_a_launcher_is_no_launcher(tmp_path):
    shown = "import os; print(os.environ['LOCAL_RANK'], os.environ['LOCAL_WORLD_SIZE'])"
    command = [sys.executable, "-c", shown, "deepspeed"]
    assert answer(tmp_path, "--ranks 44 --as 41 --chip 910_9391", command).stdout == "9 12\n"


def test_an_interruption_that_the_script_catches_gives_no_answer_and_ends_the_search(tmp_path):
    source = """
        import os, signal, time, torch
        torch.ones(1).cuda()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            os.kill(os.getppid(), signal.SIGINT)
            time.sleep(100)
        except KeyboardInterrupt:
            print("caught")
    """
    planned = plan_source(tmp_path, "--largest n=1..9", source, "{n}", check=False)
    assert (planned.status, planned.report["plan"]["fits"]) == (130, None)
    assert planned.stdout == "caught\n"


def test_a_failing_rank_ends_the_others_and_gives_its_status(tmp_path):
    script = 'if [ "$RANK" = 1 ]; then exit 7; fi; exec sleep 600'
    assert answer(tmp_path, "--ranks 4 --as 0,1", ["sh", "-c", script], check=False).status == 7


@pytest.mark.parametrize(
    ("ranks", "present", "places"),
    [(4096, "0", ["0 0 0 8"]), (24, "3,4,11", ["11 3 1 8", "3 3 0 8", "4 4 0 8"])],
)
def test_absent_ranks_mirror_those_that_run(tmp_path, ranks, present, places):
    command = [sys.executable, JOB, present, free_port()]
    planned = answer(tmp_path, f"--strict --ranks {ranks} --as {present}", command)
    assert sorted(planned.stdout.splitlines()) == places
    assert planned.report["plan"]["ranks"] == ranks
    assert planned.assumed >= {"init_process_group", "hccl:recv", "broadcast_object_list"}


def test_rules_and_the_ordering_check_apply_with_absent_ranks(tmp_path):
    planned = plan_source(
        tmp_path,
        "--ranks 64 --no-workarounds",
        """
        import pytest, torch, torch.distributed as dist
        with pytest.raises(RuntimeError, match="Leave --ranks out"):
            dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=2)
        dist.init_process_group("nccl")
        dist.all_reduce(torch.ones(2, dtype=torch.complex64, device="cuda"), dist.ReduceOp.AVG)
        dist.all_reduce(torch.ones(2, dtype=torch.float64, device="cuda"))
        x = torch.ones(1 << 20, device="cuda")
        work = dist.all_reduce(x, async_op=True)
        x.mul_(2)
        work.wait()
        """,
    )
    assert {"collective", "unwaited_collective"} <= {
        finding["kind"] for finding in planned.report["findings"]
    }


def test_two_optimizers_make_one_step_and_a_caught_exit_still_ends_the_job(tmp_path):
    planned = plan_source(
        tmp_path,
        "--steps 2",
        """
        import torch
        layer = torch.nn.Linear(4, 4).cuda()
        optimizers = [torch.optim.SGD([one], lr=1) for one in layer.parameters()]
        while True:
            layer(torch.ones(4).cuda()).sum().backward()
            try:
                for name, optimizer in zip("ab", optimizers):
                    print(name, end="")
                    optimizer.step()
            except BaseException:
                print("!", end="")
        """,
    )
    assert planned.stdout == "abab!a" and planned.report["plan"]["steps"] == 2


def test_a_loop_with_no_optimizer_ends(tmp_path):
    source = """
        import torch
        weight = torch.ones(4, device="cuda", requires_grad=True)
        while True:
            weight.sum().backward()
            weight.data -= weight.grad
    """
    planned = plan_source(tmp_path, "", source)
    assert planned.report["plan"]["fits"] and "backward" in planned.assumed


def test_making_an_optimizers_state_is_no_step_and_a_long_accumulation_goes_on(tmp_path):
    source = """
        import torch
        from torch.distributed.checkpoint.state_dict import get_state_dict
        layer = torch.nn.Linear(4, 4).cuda()
        optimizer = torch.optim.Adam(layer.parameters())
        get_state_dict(layer, optimizer)
        for _ in range(130):
            layer.bias.sum().backward()
        print("accumulated")
        optimizer.step()
    """
    planned = plan_source(tmp_path, "--steps 1", source)
    assert planned.stdout == "accumulated\n" and "The plan goes on" in planned.stderr


@pytest.mark.parametrize(("span", "largest", "status"), [("2..5", 3, 0), ("4..4", None, 3)])
def test_the_search_finds_the_largest_value_that_fits(tmp_path, span, largest, status):
    source = "import sys, torch; torch.empty(int(sys.argv[1]), 30 << 18, device='cuda')"
    planned = plan_source(
        tmp_path, f"--memory 100MiB --largest n={span}", source, "{n}", check=False
    )
    assert (planned.status, planned.report["plan"]["largest"]) == (status, largest)
    assert planned.report["command"][-1] == str(largest or 4)


def test_a_failing_command_ends_the_search(tmp_path):
    planned = answer(tmp_path, "--largest n=1..9", ["sh", "-c", "exit {n}"], check=False)
    assert planned.status == 5 and "n=5 gave no answer" in planned.stderr
