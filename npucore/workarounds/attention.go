package workarounds

import (
	"slices"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
	"torchnpugo/npucore/limits"
)

// ChooseForAttention is Choose for scaled_dot_product_attention. All that a card refuses in it, its
// own function or its fused kernel refuses, and PyTorch's composition of ops passes both by.
func ChooseForAttention(chip chips.Chip, call limits.SDPA) []Plan {
	// A derivative is asked for too late, or where Python does not see it.
	if call.HasTangents || call.IsDifferentiatedAgain {
		return nil
	}
	_, judgement := call.Judge(chip)
	if !slices.ContainsFunc(judgement.Findings, fails) {
		return nil
	}
	return withFindings([]Plan{{Way: Plain}}, judgement.Findings)
}

// MarkForAttention is Mark for scaled_dot_product_attention.
func MarkForAttention(chip chips.Chip, call limits.SDPA, found []findings.Finding) {
	if slices.ContainsFunc(found, fails) {
		mark(ChooseForAttention(chip, call), found)
	}
}
