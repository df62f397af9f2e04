package limits

import (
	"fmt"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

// Case is a call that ran into a limit, or an ordering fault.
type Case struct {
	Kind   findings.Kind
	Op     string
	Detail string // the argument at fault, a collective's reduction, or a finished message
	DType  DTypes
	// TORCH_NPU_FALLBACK_CPU_DISABLE is on.
	FallbackDisabled bool
}

// Explain words a case as a card would, so that a search for the text finds others' reports.
func Explain(chip chips.Chip, c Case) (findings.Finding, error) {
	switch c.Kind {
	case findings.DType:
		return explainDType(chip, c), nil
	case findings.Float64:
		return findings.New(findings.Float64, downcastMessage), nil
	case findings.Complex:
		return explainComplex(chip, c), nil
	case findings.BFloat16:
		return explainBFloat16(chip, c), nil
	case findings.MemoryFormat:
		return explainMemoryFormat(c), nil
	case findings.CPUFallback:
		return explainFallback(c), nil
	case findings.Collective:
		return explainCollective(chip, c), nil
	case findings.Shape, findings.StreamRace, findings.MemoryReuse, findings.UnwaitedCollective:
		return findings.New(c.Kind, c.Detail), nil
	default:
		return findings.Finding{}, fmt.Errorf("internal error in torch_npu_go: no finding is of the kind %q", c.Kind)
	}
}
