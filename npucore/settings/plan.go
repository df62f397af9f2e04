package settings

import (
	"encoding/json"
	"fmt"
	"slices"
)

// planVariable is how `torch-npu-go plan` tells the processes below it.
const planVariable = "_TORCH_NPU_GO_PLAN"

const defaultPlanRAM = 4 << 30

// MaxPlannedRanks is the largest job that can be planned.
const MaxPlannedRanks = 4096

// Plan describes a job that runs with hollow tensors, to learn what it would need.
type Plan struct {
	// Ranks is the size of the job. It is 0 where the command's own launcher starts every rank.
	Ranks int `json:"ranks"`
	// Present lists the ranks that run as processes, in order. It is empty where Ranks is 0.
	Present []int `json:"present"`
	// PerMachine is the number of ranks on each machine, where Ranks is not 0.
	PerMachine int `json:"per_machine"`
	// Rank is the one of Present that this process runs.
	Rank int `json:"rank"`
	// Steps is the number of optimizer steps after which the job stops.
	Steps int `json:"steps"`
	// RAM is the most real memory that one process may take, in bytes.
	RAM int64 `json:"-"`
}

// IsAbsent reports whether no process runs this rank of the job. The plan may be nil.
func (p *Plan) IsAbsent(rank int) bool {
	return p != nil && p.Ranks > 0 && !slices.Contains(p.Present, rank)
}

// SpansMachines reports whether the present ranks stand for ranks of several machines.
func (p *Plan) SpansMachines() bool { return HCCL{RanksPerHost: p.PerMachine}.SpansHosts(p.Present) }

// ParsePlan returns nil for a process that is not part of a plan.
func ParsePlan(environment map[string]string) (*Plan, error) {
	r := reader{environment: environment}
	plan := r.plan()
	return plan, r.err
}

func (r *reader) plan() (plan *Plan) {
	read(r, planVariable, &plan, func(text string) (*Plan, bool) {
		p := Plan{Present: []int{}}
		err := json.Unmarshal([]byte(text), &p)
		return &p, err == nil && p.Steps > 0 && 0 <= p.Ranks && p.Ranks <= MaxPlannedRanks
	}, fmt.Sprintf("what `torch-npu-go plan` sets, for at most %d ranks", MaxPlannedRanks))
	if plan != nil {
		plan.RAM = defaultPlanRAM
		read(r, "TORCH_NPU_GO_PLAN_RAM", &plan.RAM, func(text string) (int64, bool) {
			bytes, ok := parseSize(text)
			return bytes, ok && bytes > 0
		}, "a size, such as 8GiB")
	}
	return plan
}
