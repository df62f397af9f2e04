package limits

import (
	"fmt"
	"slices"
	"strings"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
	"torchnpugo/npucore/reduce"
)

const (
	hcclFloat8 = Float8E5M2 | Float8E4M3
	hcclMapped = floats | Float64 | integers | Bool | Uint16 | Uint32 | Uint64 | hcclFloat8
	// What torch_npu lets through to a reduction before the 950, even of an empty tensor.
	hcclReducible = floats | Int8 | Int16 | Int32 | Int64
	// all_reduce and reduce do these in int32; reduce_scatter does not.
	hcclWidened = Bool | Uint8
)

// hcclSupport is what HCCL's pages give for a family.
type hcclSupport struct {
	moves, sums DTypes
	// An uneven reduce_scatter is an op of its own. Without it, torch_npu makes a reduce for each rank.
	sumsUneven    DTypes
	lacksUneven   Values // of reduce.Op
	lacksForInt16 Values
}

const (
	productOp  Values = 1 << reduce.Product
	extremeOps Values = 1<<reduce.Min | 1<<reduce.Max
)

func hcclSupportOf(chip chips.Chip) hcclSupport {
	const moved = hcclMapped &^ hcclFloat8
	switch chip.Family {
	case chips.Ascend910:
		const sums = hcclReducible &^ (BFloat16 | Int16)
		return hcclSupport{moved &^ BFloat16, sums, sums | hcclWidened, 0, productOp}
	case chips.Ascend310P:
		const sums = hcclReducible &^ (BFloat16 | Int64)
		return hcclSupport{moved &^ BFloat16, sums, sums &^ (Int8 | Int32), productOp | extremeOps, productOp | extremeOps}
	case chips.A3:
		return hcclSupport{moved, hcclReducible, hcclReducible, productOp, productOp}
	case chips.A5:
		// The page of the uneven op omits the last two, but its code takes them.
		const sums = hcclReducible | Float64 | Uint64
		return hcclSupport{hcclMapped, sums, sums, 0, productOp}
	}
	return hcclSupport{moved, hcclReducible, hcclReducible &^ Int64, productOp, productOp}
}

func collectiveDTypeRules(chip chips.Chip, op Op) []Rule {
	const gathered = "dist.all_gather_into_tensor(t(4, dtype=uint8).view(%[1]s), t(2, dtype=uint8).view(%[1]s))"
	rules := []Rule{{
		ID: "collective/unmapped", Kind: findings.Collective, Source: "torch_npu/csrc/distributed/HCCLUtils.cpp",
		Suspects: suspecting(^hcclMapped, AnyTensor),
		Trial:    onTwoRanks(fmt.Sprintf(gathered, "torch.float8_e4m3fnuz"), fmt.Sprintf(gathered, "int8")),
		remedy:   "Pass a view of the tensor in another dtype, such as uint8, or what torch.view_as_real gives.",
		breach: func(_ chips.Target, call Call) string {
			if collectiveDType(call)&^hcclMapped == 0 {
				return ""
			}
			return op.Name + ": Unsupported data type for HCCL process group."
		},
	}}
	support := hcclSupportOf(chip)
	if op.Name == "all_reduce" || op.Name == "reduce" || op.Name == "reduce_scatter" {
		return append(rules, reductionRules(chip, op, support)...)
	}
	if unmoved := hcclMapped &^ support.moves; unmoved != 0 {
		rules = append(rules, Rule{
			ID: "collective/moved_dtype", Kind: findings.Collective, Source: hcclPagesSource,
			Suspects: suspecting(unmoved, AnyTensor),
			Trial:    onTwoRanks(fmt.Sprintf(gathered, "torch.float8_e4m3fn"), fmt.Sprintf(gathered, "int8")),
			remedy:   "Pass tensor.view(torch.uint8) on every rank.",
			breach: func(_ chips.Target, call Call) string {
				dtype := collectiveDType(call)
				isViewedAsBytes := op.Name == "all_to_all" && formOf(call) == ListForm && dtype&hcclFloat8 != 0
				if dtype&unmoved == 0 || isViewedAsBytes || movesNothing(call) {
					return ""
				}
				return unsupportedByHCCL(op.Name, dtype, "", chip)
			},
		})
	}
	return rules
}

func reductionRules(chip chips.Chip, op Op, support hcclSupport) []Rule {
	sums, passedOn := support.sums, support.sums|hcclReducible
	if op.Name != "reduce_scatter" {
		sums |= hcclWidened
	}
	const premultiplied = "x = t(2); wanted = x.cpu(); dist.all_reduce(x, dist._make_nccl_premul_sum(%s)); assert x.cpu().min() > wanted.min()"
	rules := []Rule{{
		ID: "collective/dtype", Kind: findings.Collective, Source: processGroupSource + ", and " + hcclPagesSource,
		Suspects: suspecting(hcclMapped&^sums, AnyTensor),
		Trial: onTwoRanks("dist.reduce_scatter_tensor(t(1, dtype=uint8), t(2, dtype=uint8))",
			"dist.reduce_scatter_tensor(t(1, dtype=int8), t(2, dtype=int8))"),
		breach: func(_ chips.Target, call Call) string {
			dtype := collectiveDType(call)
			if dtype&hcclMapped&^sums == 0 || isUneven(call) || dtype&passedOn != 0 && movesNothing(call) {
				return ""
			}
			return unsupportedByHCCL(op.Name, dtype, "", chip)
		},
	}, {
		ID: "collective/premul_factor", Kind: findings.Collective, Source: processGroupSource,
		Suspects: suspecting(Values(1<<1), "tensor_factor"),
		Trial:    onTwoRanks(fmt.Sprintf(premultiplied, "t(1) + 1"), fmt.Sprintf(premultiplied, "1.5")),
		remedy:   "Give the factor as a number, such as factor.item().",
		breach: func(_ chips.Target, call Call) string {
			if call.Get("tensor_factor").Integer() != 1 {
				return ""
			}
			return "HCCL " + op.Name + " does not read a factor of ReduceOp.PREMUL_SUM that is a tensor, and multiplies by 0."
		},
	}}
	if picky := sums & (Int16 | BFloat16); picky != 0 {
		rules = append(rules, Rule{
			ID: "collective/reduce_op", Kind: findings.Collective, Source: hcclPagesSource,
			Suspects: suspecting(support.lacksForInt16, "reduce_op"),
			Trial:    onTwoRanks("dist.all_reduce(t(2, dtype=int16), dist.ReduceOp.PRODUCT)", "dist.all_reduce(t(2, dtype=int16))"),
			remedy:   "Cast the tensor to float32 or int32.",
			breach: func(_ chips.Target, call Call) string {
				dtype := collectiveDType(call)
				if dtype&picky == 0 || call.Get("reduce_op").values()&support.lacksForInt16 == 0 || movesNothing(call) {
					return ""
				}
				return unsupportedByHCCL(op.Name, dtype, " for "+reductionOf(call), chip)
			},
		})
	}
	if op.Name == "reduce_scatter" {
		rules = append(rules, unevenRules(chip, support)...)
	}
	return rules
}

func unevenRules(chip chips.Chip, support hcclSupport) []Rule {
	const (
		title  = "reduce_scatter of unequal parts"
		uneven = "dist.reduce_scatter(t(1 + rank, dtype=%[1]s), [t(1, dtype=%[1]s), t(2, dtype=%[1]s)], dist.ReduceOp.%[2]s)"
	)
	refused := map[chips.Family]string{chips.Ascend910: "int16", chips.A3: "uint8", chips.A5: "uint8"}[chip.Family]
	if refused == "" {
		refused = "int64"
	}
	keeps := fmt.Sprintf(uneven, "float32", "SUM")
	rules := []Rule{{
		ID: "collective/uneven_dtype", Kind: findings.Collective, Source: hcclPagesSource,
		Suspects: suspecting(hcclMapped&^support.sumsUneven, AnyTensor),
		Trial:    onTwoRanks(fmt.Sprintf(uneven, refused, "SUM"), keeps),
		remedy:   "Cast the tensors to float32, or pad the parts to one size.",
		breach: func(_ chips.Target, call Call) string {
			dtype := collectiveDType(call)
			if dtype&hcclMapped&^support.sumsUneven == 0 || !isUneven(call) || movesNothing(call) {
				return ""
			}
			return unsupportedByHCCL(title, dtype, "", chip)
		},
	}}
	if support.lacksUneven == 0 {
		return rules
	}
	return append(rules, Rule{
		ID: "collective/uneven_reduce_op", Kind: findings.Collective, Source: hcclPagesSource,
		Suspects: suspecting(support.lacksUneven, "reduce_op"),
		Trial:    onTwoRanks(fmt.Sprintf(uneven, "float32", "PRODUCT"), keeps),
		remedy:   "Pad the parts to one size, or all_reduce them.",
		breach: func(_ chips.Target, call Call) string {
			if call.Get("reduce_op").values()&support.lacksUneven == 0 || !isUneven(call) || movesNothing(call) {
				return ""
			}
			return fmt.Sprintf("HCCL %s does not support %s on %s.", title, reductionOf(call), chip.Name)
		},
	})
}

func unsupportedByHCCL(title string, dtype DTypes, condition string, chip chips.Chip) string {
	return fmt.Sprintf("HCCL %s: Unsupported data type %s%s on %s.", title, hcclNames[dtype], condition, chip.Name)
}

func reductionOf(call Call) string {
	return "ReduceOp." + strings.ToUpper(reduce.Op(call.Get("reduce_op").Integer()).String())
}

func collectiveDType(call Call) DTypes {
	if inputs := call.Get("inputs"); len(inputs.Tensors) > 0 {
		return inputs.Tensor().DType
	}
	return call.Get("outputs").Tensor().DType
}

// movesNothing is true of a call from which HCCL returns before it checks anything.
func movesNothing(call Call) bool {
	return holdsOfAll(call.Get("inputs"), Tensor.isEmpty) && holdsOfAll(call.Get("outputs"), Tensor.isEmpty)
}

func isUneven(call Call) bool {
	parts := call.Get("inputs")
	return !holdsOfAll(parts, func(t Tensor) bool { return slices.Equal(t.Shape, parts.Tensor().Shape) })
}

// The names that torch_npu's process group uses.
var hcclNames = map[DTypes]string{
	Uint8: "at::kByte/at::kBool", Bool: "at::kByte/at::kBool", Int8: "at::kChar", Int16: "at::kShort",
	Int32: "at::kInt", Int64: "at::kLong", Float64: "at::kDouble", BFloat16: "at::kBFloat16",
	Uint16: "at::ScalarType::UInt16", Uint32: "at::ScalarType::UInt32", Uint64: "at::ScalarType::UInt64",
	Float8E5M2: "at::ScalarType::Float8_e5m2", Float8E4M3: "at::ScalarType::Float8_e4m3fn",
}
