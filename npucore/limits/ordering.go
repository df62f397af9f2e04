package limits

import (
	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

// The rules of order, which package order enforces. They hold on every chip.
const (
	StreamRace         = "stream_race"
	MemoryReuse        = "memory_reuse"
	UnwaitedCollective = "unwaited_collective"
	CopyToHost         = "unfinished_copy/to_host"
	CopyToCard         = "unfinished_copy/to_card"
)

const copyKernel = "torch_npu/csrc/aten/ops/op_api/CopyKernelOpApi.cpp"

// waitingWith makes a trial whose two pieces differ by a wait.
func waitingWith(before, wait, after string) Trial {
	return Trial{Breaks: before + "\n" + after, Keeps: before + "\n" + wait + "\n" + after}
}

func (t Trial) onRanks(ranks int) Trial {
	t.Ranks = ranks
	return t
}

func listedOrderRules(chips.Chip, Op) []Rule {
	const onSide = "side = torch.npu.Stream(); x = t(256); torch.npu.synchronize()\nwith torch.npu.stream(side): "
	return []Rule{{
		ID: StreamRace, Kind: findings.StreamRace, Source: "torch_npu/csrc/core/npu/NPUStream.cpp",
		Trial: waitingWith(onSide+"x.neg_()", "torch.npu.current_stream().wait_stream(side)", "x.neg()"),
	}, {
		ID: MemoryReuse, Kind: findings.MemoryReuse, Source: "torch_npu/csrc/core/npu/NPUCachingAllocator.cpp",
		Trial: waitingWith(onSide+"y = x.neg()", "x.record_stream(side)", `del x; torch.zeros(256, device="npu")`),
	}, {
		ID: UnwaitedCollective, Kind: findings.UnwaitedCollective, Source: "torch_npu/csrc/distributed/ProcessGroupHCCL.cpp",
		Trial: waitingWith("x = t(4); work = dist.all_reduce(x, async_op=True)", "work.wait()",
			"try: x.neg()\nfinally: work.wait()").onRanks(2),
	}, {
		ID: CopyToHost, Kind: findings.UnfinishedCopy, Source: copyKernel,
		Trial: waitingWith(`x = t(4).to("cpu", non_blocking=True)`, "torch.npu.synchronize()", "x.tolist()"),
	}, {
		ID: CopyToCard, Kind: findings.UnfinishedCopy, Source: copyKernel,
		Trial: waitingWith(`x = torch.ones(4).pin_memory(); x.to("npu", non_blocking=True)`, "torch.npu.synchronize()", "x.zero_()"),
	}}
}

func orderOfWork() map[string][]string { return map[string][]string{"order": nil} }
