package limits

import (
	"slices"

	"torchnpugo/npucore/chips"
)

// op-plugin replaces scaled_dot_product_attention with a function of its own, which this follows.
// Its branch for npu_fused_infer_attention_score is never reached: the one before takes all its calls.
const (
	sdpaOp     = Aten + "scaled_dot_product_attention"
	sdpaSource = "op_plugin/ops/opapi/ScaledDotProductAttentionKernelNpuOpApi.cpp"
)

// Symbolic stands for a size that a tracer has not fixed, and so is neither 0 nor 1.
// It is taken to be within every limit.
const Symbolic = -1

// SDPA is one call of scaled_dot_product_attention, on dense tensors.
type SDPA struct {
	Query, Key, Value Tensor
	Mask              Tensor // its DType is empty if there is none
	Dropout           float64
	IsCausal          bool
	// Compatible is torch.npu.use_compatible_impl. Without it, a card ignores OnlyMath.
	Compatible bool
	// OnlyMath says that sdpa_kernel allows the plain path and not flash attention.
	OnlyMath bool
	// HasTangents says that forward mode follows the call.
	HasTangents bool
	// IsDifferentiatedAgain says that this is no new call, but a backward pass through its gradients.
	IsDifferentiatedAgain bool
}

// AttentionPath is a way to compute attention.
type AttentionPath uint8

// The paths.
const (
	// NoPath is for a call that a card cannot compute. It is left to PyTorch.
	NoPath AttentionPath = iota
	// PlainPath is PyTorch's composition of ops, which keeps the scores.
	PlainPath
	// FusedPath is npu_fusion_attention.
	FusedPath
	// FusedPathExpandingMask first gives the mask an element for each score.
	FusedPathExpandingMask
)

// The dimensions of the layout BNSD.
const (
	dimB = iota
	dimN
	dimS
	dimD
)

func (a *SDPA) hasMask() bool { return a.Mask.DType != 0 }

// isWellFormed is false where PyTorch has an error to give, or an empty result.
func (a *SDPA) isWellFormed() bool {
	for _, t := range []*Tensor{&a.Query, &a.Key, &a.Value} {
		if t.DType != a.Query.DType || len(t.Shape) < 2 || t.isEmpty() {
			return false
		}
	}
	return a.Mask.DType&^(Bool|Float32|a.Query.DType) == 0 && a.Dropout >= 0 && a.Dropout <= 1
}

// choose says which of its two paths a card starts on. For the plain one it may name a detour.
func (a *SDPA) choose(chip chips.Chip) (isFused bool, taken *detour) {
	if a.Query.DType&floats == 0 || a.Compatible && a.OnlyMath {
		return false, nil
	}
	for i := range detours {
		if detours[i].applies(a, chip) {
			return false, &detours[i]
		}
	}
	heads, keyHeads := a.Query.Shape[dimN], a.Key.Shape[dimN]
	return heads == Symbolic || keyHeads == Symbolic || heads%keyHeads == 0, nil
}

// fitsFusedKernel is true if the sizes agree as the kernel needs.
func (a *SDPA) fitsFusedKernel() bool {
	query, key, scores := a.Query.Shape, a.Key.Shape, a.scores()
	if !mayEqual(query[dimD], key[dimD]) || !mayEqual(query[dimB], key[dimB]) ||
		!slices.EqualFunc(key[:dimD], a.Value.Shape[:dimD], mayEqual) || len(a.Mask.Shape) > len(scores) {
		return false
	}
	return slices.EqualFunc(a.Mask.Shape, scores[len(scores)-len(a.Mask.Shape):], func(have, want int64) bool {
		return have == 1 || mayEqual(have, want)
	})
}

func (a *SDPA) scores() []int64 {
	rank := len(a.Query.Shape)
	return append(a.Query.Shape[:rank-1:rank-1], a.Key.Shape[len(a.Key.Shape)-2])
}

func mayEqual(a, b int64) bool { return a == b || min(a, b) == Symbolic && max(a, b) > 1 }

// Judge returns the path that a chip takes, and what it has to say of the call.
func (a *SDPA) Judge(chip chips.Chip) (path AttentionPath, judgement Judgement) {
	if !a.isWellFormed() {
		return NoPath, judgement
	}
	isFused, taken := a.choose(chip)
	switch {
	case !isFused:
		path = PlainPath
	case !a.fitsFusedKernel():
		path = NoPath
	case a.hasMask() && !isTrainingMask(a.Mask.Shape, a.scores()):
		path = FusedPathExpandingMask
	default:
		path = FusedPath
	}
	for i := range sdpaRefusals {
		refusal := &sdpaRefusals[i]
		if isFused || !refusal.isTheKernels {
			if message := refusal.breach(a); message != "" {
				path = NoPath
				judgement.Findings = append(judgement.Findings, refusal.finding(sdpaOp, message))
			}
		}
	}
	if taken != nil && path == PlainPath {
		judgement.Findings = taken.cost(a)
	}
	return path, judgement
}
