package limits

import (
	"fmt"
	"slices"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

// sdpaRefusal is a call that PyTorch computes and a card does not.
type sdpaRefusal struct {
	Rule
	isTheKernels bool // the plain path takes the call
	breach       func(*SDPA) string
}

func (r Rule) finding(op, message string) findings.Finding {
	finding := findings.New(r.Kind, op, r.ID, message)
	finding.Remedy = r.remedy
	return finding
}

func sdpaTrial(breaks, keeps string) Trial {
	const start = "q = t(2, 2, 4, 16, dtype=float16); F.scaled_dot_product_attention("
	return Trial{Breaks: start + breaks + ")", Keeps: start + keeps + ")"}
}

const (
	askForMath = "Call torch.npu.use_compatible_impl(True) at the start, and attend inside sdpa_kernel(SDPBackend.MATH)."
	underMath  = "q = t(1, 1, 4, 16); attend = lambda q: F.scaled_dot_product_attention(q, q, q)\n" +
		"with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH): "
	gradientOfQ = "torch.autograd.grad(attend(q.requires_grad_()).sum(), q, create_graph=True)[0]"
)

var sdpaRefusals = []sdpaRefusal{
	{Rule{
		ID: "sdpa/mask_dtype", Kind: findings.DType, Source: sdpaSource,
		Trial:  sdpaTrial("q, q, q, t(4, 4)", "q, q, q, t(4, 4, dtype=float16)"),
		remedy: "Cast the mask to the query's dtype, or make it boolean, which also keeps the fused kernel.",
	}, false, func(a *SDPA) string {
		if a.Mask.DType&^(Bool|a.Query.DType) == 0 {
			return ""
		}
		return fmt.Sprintf("Expected attn_mask dtype to be bool or to match query dtype, but the mask is %s and the query %s.", a.Mask.DType, a.Query.DType)
	}},
	{Rule{
		ID: "sdpa/mask_and_is_causal", Kind: findings.Argument, Source: sdpaSource,
		Trial:  sdpaTrial("q, q, q, t(4, 4, dtype=torch.bool), is_causal=True", "q, q, q, is_causal=True"),
		remedy: "Fold the causal pattern into the mask, and leave is_causal out.",
	}, false, func(a *SDPA) string {
		return saying(a.IsCausal && a.hasMask(), "The attn_mask should be none when is_causal is true.")
	}},
	{Rule{
		ID: "sdpa/mask_rank", Kind: findings.Shape, Source: trainingKernel,
		Trial:  sdpaTrial("q, q, q, t(4, dtype=torch.bool), 0.1", "q, q, q, t(1, 4, dtype=torch.bool), 0.1"),
		remedy: "Give the mask two dimensions at least.",
	}, true, func(a *SDPA) string {
		return saying(a.hasMask() && len(a.Mask.Shape) < 2, "aclnnFlashAttentionScore: atten mask dim should be 2 or 4, but got %d.", len(a.Mask.Shape))
	}},
	{Rule{
		ID: "sdpa/broadcast", Kind: findings.Shape, Source: trainingKernel,
		Trial:  sdpaTrial("q, q[:1], q[:1]", "q, q[:1].expand_as(q), q[:1].expand_as(q)"),
		remedy: "Expand them to one batch size, and key and value to one number of heads.",
	}, true, func(a *SDPA) string {
		query, key, value := a.Query.Shape, a.Key.Shape, a.Value.Shape
		if mayEqual(query[dimB], key[dimB]) && slices.EqualFunc(key[:dimS], value[:dimS], mayEqual) {
			return ""
		}
		return fmt.Sprintf("aclnnFlashAttentionScore does not broadcast, but query is %v, key %v and value %v.", query, key, value)
	}},
	{Rule{
		ID: "sdpa/value_head_size", Kind: findings.Shape, Source: trainingKernel + ", and the page of npu_fusion_attention",
		Trial:  sdpaTrial("q, q, t(2, 2, 4, 32, dtype=float16)", "q, q, t(2, 2, 4, 16, dtype=float16)"),
		remedy: "Pad query and key with zeros to the value's head size, and pass the scale.",
	}, true, func(a *SDPA) string {
		key, value := a.Key.Shape[dimD], a.Value.Shape[dimD]
		return saying(key != Symbolic && value > key, "aclnnFlashAttentionScore: only support kD >= vD, but got kD=%d vD=%d.", key, value)
	}},
	{Rule{
		ID: "sdpa/dropout_of_one", Kind: findings.Argument, Source: "op_plugin/ops/opapi/FlashAttentionKernelNpuOpApi.cpp",
		Trial:  sdpaTrial("q, q, q, dropout_p=1.0", "q, q, q, dropout_p=0.5"),
		remedy: "Use zeros in place of the attention.",
	}, true, func(a *SDPA) string {
		return saying(a.Dropout == 1, "dropout_p is 1. The keep_prob value must be in range of (0, 1].")
	}},
	{Rule{
		ID: "sdpa/forward_mode", Kind: findings.Argument, Source: sdpaSource + ", and op_plugin/config/derivatives.yaml",
		Trial:  Trial{Breaks: underMath + "\n with torch.autograd.forward_ad.dual_level(): attend(torch.autograd.forward_ad.make_dual(q, q.cos()))", Keeps: underMath + "attend(q)"},
		remedy: askForMath,
	}, true, func(a *SDPA) string {
		return saying(a.HasTangents, "The fused attention has no forward-mode derivative, and sdpa_kernel does not keep a card from it.")
	}},
	{Rule{
		ID: "sdpa/second_derivative", Kind: findings.Argument, Source: sdpaSource + ", and op_plugin/config/derivatives.yaml",
		Trial:  Trial{Breaks: underMath + "assert torch.autograd.grad(" + gradientOfQ + ".square().sum(), q)[0].any()", Keeps: underMath + gradientOfQ},
		remedy: askForMath,
	}, true, func(a *SDPA) string {
		return saying(a.IsDifferentiatedAgain, "The fused attention has no second derivative, and sdpa_kernel does not keep a card from it.")
	}},
}

// detour is a cause for which a card leaves the fused kernel aside. The first that applies is told.
type detour struct {
	id, cause, remedy string
	trial             Trial
	applies           func(*SDPA, chips.Chip) bool
}

// Scores that take less than this are not worth a warning.
const notableScoreBytes = 16 << 20

func detourTrial(breaks, keeps string) Trial {
	const start = "q = lambda *shape, dtype=float16: [t(*shape, dtype=dtype)] * 3; F.scaled_dot_product_attention("
	return Trial{Breaks: start + breaks + ")", Keeps: start + keeps + ")"}
}

func hasFusedAttention(chip chips.Chip) bool {
	return chip.Family != chips.Ascend910 && chip.Family != chips.Ascend310P
}

func (a *SDPA) anyHeadSize(holds func(int64) bool) bool {
	return holds(a.Query.Shape[dimD]) || holds(a.Key.Shape[dimD]) || holds(a.Value.Shape[dimD])
}

var detours = []detour{
	{
		"sdpa/plain_on_this_chip", "this chip has no fused kernel for it", "Attend to a part of the queries at a time.",
		detourTrial("*q(1, 1, 2048, 16)", "*q(1, 1, 32, 16)"),
		func(_ *SDPA, chip chips.Chip) bool { return !hasFusedAttention(chip) },
	},
	{
		"sdpa/plain_for_rank", "the fused kernel takes only tensors of four dimensions", "Reshape query, key and value to [batch, heads, tokens, size].",
		detourTrial("*q(1, 2048, 16)", "*q(1, 1, 2048, 16)"),
		func(a *SDPA, _ chips.Chip) bool {
			return len(a.Query.Shape) != 4 || len(a.Key.Shape) != 4 || len(a.Value.Shape) != 4
		},
	},
	{
		"sdpa/plain_for_additive_mask", "the fused kernel takes only a boolean mask",
		"Pass a boolean mask or is_causal. Give a true bias to torch_npu.npu_fusion_attention, as pse.",
		detourTrial("*q(1, 1, 2048, 16), t(1, 2048, dtype=float16)", "*q(1, 1, 2048, 16), t(1, 2048, dtype=torch.bool)"),
		func(a *SDPA, _ chips.Chip) bool { return a.Mask.DType&^Bool != 0 },
	},
	{
		"sdpa/plain_for_float32_head_size", "in float32 the fused kernel takes only head sizes that are multiples of 4",
		"Use a 16-bit dtype, or pad the heads with zeros and pass the scale.",
		detourTrial("*q(1, 1, 2048, 6, dtype=float32)", "*q(1, 1, 2048, 8, dtype=float32)"),
		func(a *SDPA, _ chips.Chip) bool {
			return a.Query.DType == Float32 && a.anyHeadSize(func(size int64) bool { return size%4 > 0 })
		},
	},
	{
		"sdpa/plain_for_head_size", "the fused kernel is used only for head sizes up to 512, or 256 with use_compatible_impl",
		"Call torch_npu.npu_fusion_attention, which takes up to 768, or attend to a part of the queries at a time.",
		detourTrial("*q(1, 4, 1024, 528)", "*q(1, 4, 1024, 64)"),
		func(a *SDPA, _ chips.Chip) bool {
			return a.Query.Shape[dimD] > 512 || a.Compatible && a.anyHeadSize(func(size int64) bool { return size > 256 })
		},
	},
	{
		"sdpa/plain_for_head_count", "the fused kernel is used only for up to 2048 heads", "Move a factor of the heads into the batch.",
		detourTrial("*q(1, 4096, 32, 16)", "*q(64, 64, 32, 16)"),
		func(a *SDPA, _ chips.Chip) bool { return max(a.Query.Shape[dimN], a.Key.Shape[dimN]) > 2048 },
	},
}

func (d *detour) rule() Rule {
	return Rule{ID: d.id, Kind: findings.Unfused, Source: sdpaSource, Trial: d.trial, remedy: d.remedy}
}

// cost returns a finding if the scores are large. The plain path holds them in float32.
func (d *detour) cost(a *SDPA) []findings.Finding {
	bytes := 4.0
	for _, size := range a.scores() {
		bytes *= float64(max(size, 1))
	}
	if bytes < notableScoreBytes {
		return nil
	}
	message := fmt.Sprintf("scaled_dot_product_attention makes all %.0f MiB of its scores, and keeps them for a backward pass, since %s.", bytes/(1<<20), d.cause)
	return []findings.Finding{d.rule().finding(sdpaOp, message)}
}

func sdpaName() map[string][]string { return map[string][]string{"sdpa": nil} }

// sdpaRules lists what SDPA.Judge enforces.
func sdpaRules(chip chips.Chip, _ Op) (rules []Rule) {
	for _, refusal := range sdpaRefusals {
		if hasFusedAttention(chip) || !refusal.isTheKernels {
			rules = append(rules, refusal.Rule)
		}
	}
	if !hasFusedAttention(chip) {
		return append(rules, detours[0].rule())
	}
	for _, detour := range detours[1:] {
		rules = append(rules, detour.rule())
	}
	return rules
}
