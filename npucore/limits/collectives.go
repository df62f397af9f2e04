package limits

import (
	"fmt"
	"slices"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

// A collective has its name in torch.distributed, and these arguments:
//
//	inputs, outputs  tensors, all of one dtype
//	reduce_op        a reduce.Op, or None if the call only moves data
//	form             a Form
//	tensor_factor    1 if the factor of PREMUL_SUM is a tensor
//	ranks_on_host    the size of the group, or 0 if it spans hosts
var collectiveArguments = []string{"inputs", "outputs", "reduce_op", "form", "tensor_factor", "ranks_on_host"}

// Form tells apart the methods of a process group that share a collective's name.
type Form uint8

// The forms.
const (
	SingleForm         Form = iota
	ListForm                // one side is a list with a tensor for each rank
	CoalescedListsForm      // all_gather_coalesced
	BatchedForm             // a send or recv in a coalescing block
	OwnRankForm             // a send or recv outside one, whose peer is the caller
)

const (
	processGroupSource = "torch_npu/csrc/distributed/ProcessGroupHCCL.cpp"
	hcclPagesSource    = "docs/zh/api_ref/comm_op_interface in hicann/hccl at 09300b70"
)

func collectivesWithRules() map[string][]string {
	named := map[string][]string{}
	for _, name := range []string{
		"all_reduce", "reduce", "broadcast", "all_gather", "reduce_scatter", "gather", "scatter", "all_to_all", "send", "recv",
	} {
		named[name] = collectiveArguments
	}
	return named
}

func collectiveRules(chip chips.Chip, op Op) []Rule {
	return slices.Concat(missingCallRules(chip, op), collectiveLayoutRules(chip, op), collectiveDTypeRules(chip, op))
}

func formOf(call Call) Form { return Form(call.Get("form").Integer()) }

func suspectingForm(form Form) map[string]Values { return suspecting(Values(1)<<form, "form") }

func isTransfer(op Op) bool { return op.Name == "send" || op.Name == "recv" }

func onTwoRanks(breaks, keeps string) Trial { return Trial{Breaks: breaks, Keeps: keeps, Ranks: 2} }

func missingCallRules(chip chips.Chip, op Op) (rules []Rule) {
	// torch_npu makes a gather of a broadcast and an all_gather.
	if chip.Family == chips.Ascend310P && (isTransfer(op) || slices.Contains([]string{"broadcast", "reduce", "scatter", "gather"}, op.Name)) {
		rules = append(rules, Rule{
			ID: "collective/call", Kind: findings.Collective, Source: hcclPagesSource,
			Trial:  onTwoRanks("x = t(2) * rank; dist.broadcast(x, 1); assert x.cpu().all()", "dist.all_gather([t(2), t(2)], t(2))"),
			remedy: "Use all_gather, all_reduce, reduce_scatter or all_to_all, or a gloo group.",
			breach: func(_ chips.Target, call Call) string {
				if call.Get("ranks_on_host").Integer() == 1 {
					return ""
				}
				return fmt.Sprintf("HCCL does not support %s on %s.", op.Name, chip.Name)
			},
		})
	}
	if chip.Family == chips.Ascend910 {
		rules = append(rules, groupSizeRule(chip, op))
	}
	if op.Name == "all_gather" {
		rules = append(rules, Rule{
			ID: "collective/all_gather_coalesced", Kind: findings.Collective, Source: processGroupSource,
			Suspects: suspectingForm(CoalescedListsForm),
			Trial:    onTwoRanks("dist.all_gather_coalesced([[t(2)], [t(2)]], [t(2)])", "dist.all_gather([t(2), t(2)], t(2))"),
			remedy:   "Call all_gather or all_gather_into_tensor for each tensor.",
			breach:   inForm(CoalescedListsForm, "Backend hccl does not support allgather_coalesced."),
		})
	}
	if isTransfer(op) && chip.Family != chips.Ascend310P {
		rules = append(rules, Rule{
			ID: "collective/own_rank", Kind: findings.Collective, Source: "src/ops/send/send_op.cc in hicann/hccl at 09300b70",
			Suspects: suspectingForm(OwnRankForm),
			Trial: onTwoRanks("dist.group.WORLD.send([t(2)], rank, 0); dist.group.WORLD.recv([t(2)], rank, 0).wait()",
				"dist.recv(t(2), 0) if rank else dist.send(t(2), 1)"),
			remedy: "Copy the tensor instead.",
			breach: inForm(OwnRankForm, "HCCL "+op.Name+": the other rank cannot be equal to self."),
		})
	}
	return rules
}

func inForm(form Form, message string) func(chips.Target, Call) string {
	return func(_ chips.Target, call Call) string {
		if formOf(call) != form {
			return ""
		}
		return message
	}
}

func groupSizeRule(chip chips.Chip, op Op) Rule {
	const refused Values = 1<<3 | 1<<5 | 1<<6 | 1<<7
	return Rule{
		ID: "collective/group_size", Kind: findings.Collective, Source: "docs/zh/user_guide/constraints.md in hicann/hccl at 09300b70",
		Suspects: suspecting(refused, "ranks_on_host"),
		Trial: Trial{
			Breaks: "dist.all_reduce(t(2))",
			Keeps:  "pair = dist.new_group([0, 1]); rank == 2 or dist.all_reduce(t(2), group=pair)",
			Ranks:  3,
		},
		remedy: "Use a group of one of those sizes.",
		breach: func(_ chips.Target, call Call) string {
			// A plain send has a communicator for its two ranks alone.
			ranks := call.Get("ranks_on_host")
			if ranks.values()&refused == 0 || isTransfer(op) && formOf(call) != BatchedForm {
				return ""
			}
			return fmt.Sprintf("HCCL on %s takes 1, 2, 4 or 8 cards of a host, and this group has %d.", chip.Name, ranks.Integer())
		},
	}
}

// Package collective enforces the order of sends and receives.
func transferOrders() map[string][]string { return map[string][]string{"transfers": nil} }

func transferOrderRules(chip chips.Chip, op Op) []Rule {
	if op.Name != "transfers" || chip.Family == chips.Ascend310P {
		return nil
	}
	// A hang ends its group, so each piece makes one. The timeout is for a card.
	const (
		source = processGroupSource + ", and HcclSend.md in " + hcclPagesSource
		group  = "import datetime; g = dist.new_group(timeout=datetime.timedelta(seconds=30)); dist.barrier(g); "
		batch  = "dist.batch_isend_irecv([dist.P2POp(dist.%s, t(2), 1 - rank, g)])[0].wait()"
	)
	return []Rule{{
		ID: "collective/order", Kind: findings.Collective, Source: source,
		Trial: onTwoRanks(group+"[w.wait() for w in [f(t(2), 1 - rank, g) for f in (dist.isend, dist.irecv)]]",
			group+"[w.wait() for w in [f(t(2), 1 - rank, g) for f in (dist.isend, dist.irecv)[:: 1 - 2 * rank]]]"),
	}, {
		ID: "collective/order_of_batch", Kind: findings.Collective, Source: source,
		Trial: onTwoRanks(group+"dist.recv(t(2), 0, g) if rank else "+fmt.Sprintf(batch, "isend"),
			group+fmt.Sprintf(batch, "irecv")+" if rank else "+fmt.Sprintf(batch, "isend")),
	}}
}
