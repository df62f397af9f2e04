package footprint

import (
	"slices"
	"strings"
)

// Role is what memory is used for. The values appear in reports.
type Role string

// The roles.
const (
	Parameters     Role = "parameters"
	Gathered       Role = "gathered_parameters" // whole copies of sharded ones
	Gradients      Role = "gradients"           // and the buffers in which they are reduced
	OptimizerState Role = "optimizer_state"     // and master copies of the parameters
	Lasting        Role = "other_lasting"       // modules' buffers, and all else that outlives a step
	Activations    Role = "activations"
	Temporaries    Role = "temporaries"
)

// Roles is their order in a report, and their precedence for memory that has several.
var Roles = []Role{Parameters, Gathered, Gradients, OptimizerState, Lasting, Activations, Temporaries}

// Words names the role for a person.
func (r Role) Words() string {
	switch r {
	case OptimizerState:
		return "optimizer state"
	case Lasting:
		return "other lasting tensors"
	}
	return strings.ReplaceAll(string(r), "_", " ")
}

// Call is one frame of a Python stack.
type Call struct{ Module, Function string }

// makers are the functions that allocate what no parameter or optimizer refers to at a step.
// Modules and functions are matched by how they start. No role stops the search.
var makers = []struct {
	module, functions string
	role              Role
}{
	{"torch.distributed.fsdp", "unshard _unshard pre_unshard wait_for_unshard foreach_all_gather to_sharded_post_forward", Gathered},
	{"torch.distributed.fsdp", "foreach_reduce _reduce_grad to_accumulated_grad", Gradients},
	{"torch.nn.parallel.distributed", "_ddp_init_helper _pre_forward", Gradients},
	{"torch.nn.parallel.distributed", "_sync_buffers", ""},
	{"torch.distributed.utils", "_to_kwargs", ""},
	{"deepspeed.runtime.zero.partition_parameters", "all_gather _all_gather _allgather wait", Gathered},
	{"deepspeed.runtime.zero.stage3", "_setup_for_real_optimizer __avg_scatter partition_grads _prepare_fp32_grad", Gradients},
	{"deepspeed.runtime.zero.stage_1_and_2", `setup_buckets reduce_gradients copy_grads_in_partition get_flat_partition
		_get_flat_partition _build_compact_grad_partition`, Gradients},
	{"deepspeed.runtime.comm.coalesced_collectives", "reduce_scatter_coalesced", Gradients},
}

// RoleOf takes the calls that led to an allocation, innermost first. Most tell no role.
func RoleOf(calls []Call) Role {
	for _, call := range calls {
		starts := func(function string) bool { return strings.HasPrefix(call.Function, function) }
		for _, maker := range makers {
			if strings.HasPrefix(call.Module, maker.module) && slices.ContainsFunc(strings.Fields(maker.functions), starts) {
				return maker.role
			}
		}
	}
	return ""
}
