package report

import (
	"cmp"
	"slices"

	"torchnpugo/npucore/findings"
)

// Planned is what a process of a plan has to say beside the rest of its record.
type Planned struct {
	Steps       int
	HostBytes   int64
	Assumptions []Assumption
	Groups      []GroupTraffic
}

// Assumption is a value that a plan invented, or something that it left undone, on one line.
type Assumption struct {
	findings.Site
	Subject string `json:"subject"` // the op or function
	Text    string `json:"text"`    // what was assumed, in the first occurrence's words
	Count   int64  `json:"count"`
}

// AssumptionKey is what the occurrences in an Assumption have in common.
type AssumptionKey struct {
	findings.Site
	Subject string
}

// GroupTraffic is one rank's calls in the last step, or in the whole of a job that took none.
// Groups of the same ranks count as one.
type GroupTraffic struct {
	Rank        int       `json:"rank"`
	Size        int       `json:"size"`
	Members     string    `json:"members"` // as Numbers writes them
	Collectives []Traffic `json:"collectives"`
}

// Plan is the answer of `torch-npu-go plan`.
type Plan struct {
	Ranks int `json:"ranks"`
	// Fits is nil for a job that used no card, or whose records end before it had outgrown one.
	Fits *bool `json:"fits"`
	*Search
	Steps       int            `json:"steps"`      // the most that a rank took
	HostBytes   int64          `json:"host_bytes"` // the most that one rank's large CPU tensors held
	Groups      []GroupTraffic `json:"groups"`
	Assumptions []Assumption   `json:"assumptions"`
	Unknown     []string       `json:"unknown"`
}

// Search is the outcome of `plan --largest`.
type Search struct {
	Name    string `json:"searched"`
	Low     int64  `json:"low"`
	High    int64  `json:"high"`
	Largest *int64 `json:"largest"` // nil if no value fits
}

func mergePlan(records []Record, memory []Memory, job Job) *Plan {
	plan := &Plan{Groups: []GroupTraffic{}}
	assumed := map[AssumptionKey]Assumption{}
	ranks := map[int]bool{}
	for _, record := range records {
		if record.Planned == nil {
			continue
		}
		rank := max(rankOf(record), 0)
		ranks[rank] = true
		plan.Steps = max(plan.Steps, record.Planned.Steps)
		plan.HostBytes = max(plan.HostBytes, record.Planned.HostBytes)
		for _, group := range record.Planned.Groups {
			group.Rank = rank
			plan.Groups = append(plan.Groups, group)
		}
		for _, assumption := range record.Planned.Assumptions {
			key := AssumptionKey{assumption.Site, assumption.Subject}
			if earlier, found := assumed[key]; found {
				assumption.Text, assumption.Count = earlier.Text, earlier.Count+assumption.Count
			}
			assumed[key] = assumption
		}
	}
	plan.Ranks = cmp.Or(job.Plan.Ranks, len(ranks))
	plan.Assumptions = sortedValues(assumed, func(a, b Assumption) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Subject, b.Subject))
	})
	plan.Unknown = plan.unknowns(len(ranks), memory)
	return plan
}

func (p *Plan) unknowns(ranksRun int, memory []Memory) []string {
	unknown := []string{"Kernels' workspaces and the padding of private formats, which come on top.", "How fast it runs."}
	if ranksRun < p.Ranks {
		unknown = append(unknown, "Ranks that did not run. Name one of each pipeline stage with --as.")
	}
	switch p.Steps {
	case 0:
		unknown = append(unknown, "What training would add: no optimizer step was seen.")
	case 1:
		unknown = append(unknown, "The second step, whose activations are the first to meet the optimizer's state.")
	default:
		unknown = append(unknown, "What comes after the last step, such as a longer batch, an evaluation or a checkpoint.")
	}
	if slices.ContainsFunc(memory, func(m Memory) bool { return m.Footprint != nil && m.IsPartial }) {
		unknown = append(unknown, "What became of allocations after the first million, though they count in whether it fits.")
	}
	if slices.ContainsFunc(memory, func(m Memory) bool { return m.Footprint != nil && m.Runtime == 0 }) {
		unknown = append(unknown, "HCCL's buffers and the runtime's own memory, which a card this small is spared.")
	}
	return unknown
}

// memoryByRank is for a plan. Unless a launcher started them all on this machine, ranks may stand on
// different ones, and only the processes of one rank are known to share a card.
func memoryByRank(records []Record, isOneMachine bool) []Memory {
	all := []Memory{}
	for i, record := range records {
		neighbours := slices.DeleteFunc(slices.Concat(records[:i], records[i+1:]), func(other Record) bool {
			return !isOneMachine && rankOf(other) != rankOf(record)
		})
		for _, own := range record.Memory {
			own.Rank = plannedRank(record)
			if others := needBeside(record, neighbours, own.Card); others > 0 && own.Footprint != nil {
				shared := *own.Footprint
				shared.Others, shared.Needed, shared.FitsIfExpandable = others, shared.Needed+others, false
				own.Footprint, own.Overdrawn = &shared, own.Overdrawn || shared.Needed > own.Capacity
			}
			all = append(all, own)
		}
	}
	return all
}

// needBeside is the most that the neighbours need of a card at one time in the life of a process.
func needBeside(own Record, neighbours []Record, card int) (most int64) {
	for _, newcomer := range append([]Record{own}, neighbours...) {
		var together int64
		for _, neighbour := range neighbours {
			for _, memory := range neighbour.Memory {
				if memory.Card == card && own.livedAtStartOf(newcomer) && neighbour.livedAtStartOf(newcomer) {
					together += memory.Need()
				}
			}
		}
		most = max(most, together)
	}
	return most
}

func plannedRank(record Record) *int {
	if record.Planned == nil {
		return nil
	}
	rank := max(rankOf(record), 0)
	return &rank
}

// Need is the capacity that would do. For a process that was killed, it is a guess from below.
func (m Memory) Need() int64 {
	switch {
	case m.Footprint != nil:
		return m.Needed
	case m.Overdrawn:
		return max(m.PeakReserved, m.Capacity+1)
	}
	return m.PeakReserved
}

// Tightest returns the card with the least to spare, or nil.
func (r Report) Tightest() *Memory {
	if len(r.Memory) == 0 {
		return nil
	}
	tightest := slices.MaxFunc(r.Memory, func(a, b Memory) int { return cmp.Compare(a.Need()-a.Capacity, b.Need()-b.Capacity) })
	return &tightest
}
