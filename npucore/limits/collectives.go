package limits

import (
	"fmt"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
	"torchnpugo/npucore/reduce"
)

const (
	hcclMapped    = common&^complexes | Uint16 | Uint32 | Uint64 | Float8E5M2 | Float8E4M3
	hcclReducible = floats | Int8 | Int16 | Int32 | Int64
	// all_reduce and reduce do these in int32; reduce_scatter does not.
	hcclWidened = Bool | Uint8
)

func collectivesWithRules() map[string][]string {
	arguments := []string{"inputs", "outputs", "reduce_op"}
	return map[string][]string{"all_reduce": arguments, "reduce_scatter": arguments, "all_gather": arguments}
}

// A collective has its name in torch.distributed, and the arguments inputs, outputs and reduce_op.
// Its tensors have one dtype. The last argument is a reduce.Op, or None if the call only moves data.
func collectiveRules(chip chips.Chip, op Op) []Rule {
	sometimesRefused := hcclMapped &^ hcclAccepts(chip, op, reducing(reduce.Product))
	return []Rule{{
		ID: "collective/unmapped", Kind: findings.Collective, Source: "torch_npu/csrc/distributed/HCCLUtils.cpp",
		Suspects: suspecting(^hcclMapped, AnyTensor),
		remedy:   "Pass a view of the tensor in a real dtype, such as torch.view_as_real gives.",
		breach: func(_ chips.Target, call Call) string {
			if collectiveDType(call)&^hcclMapped == 0 {
				return ""
			}
			return op.Name + ": Unsupported data type for HCCL process group."
		},
	}, {
		ID: "collective/dtype", Kind: findings.Collective,
		Source:   "torch_npu/csrc/distributed/ProcessGroupHCCL.cpp, and docs/zh/api_ref/comm_op_interface in hicann/hccl at 09300b70",
		Suspects: suspecting(sometimesRefused, AnyTensor),
		breach: func(_ chips.Target, call Call) string {
			dtype, reduction := collectiveDType(call), call.Get("reduce_op")
			if dtype&hcclMapped&^hcclAccepts(chip, op, reduction) == 0 {
				return ""
			}
			only := ""
			if reduction.Given && dtype&hcclAccepts(chip, op, reducing(reduce.Sum)) != 0 {
				only = " for ReduceOp.PRODUCT"
			}
			return fmt.Sprintf("HCCL %s: Unsupported data type %s%s on %s.", op.Name, hcclNames[dtype], only, chip.Name)
		},
	}}
}

func reducing(op reduce.Op) Argument {
	return Argument{Name: "reduce_op", Given: true, Integers: []int64{int64(op)}}
}

func collectiveDType(call Call) DTypes {
	if inputs := call.Get("inputs"); len(inputs.Tensors) > 0 {
		return inputs.Tensor().DType
	}
	return call.Get("outputs").Tensor().DType
}

func hcclAccepts(chip chips.Chip, op Op, reduction Argument) DTypes {
	accepted := hcclMapped
	if reduction.Given {
		accepted = hcclReducible
		if op.Name != "reduce_scatter" {
			accepted |= hcclWidened
		}
	}
	switch {
	case chip.Family == chips.A5:
		accepted |= Float64 | Uint64
	case chip.Family == chips.Ascend910 && !reduction.Given:
		accepted &^= BFloat16
	case chip.Family == chips.Ascend910, reduction.Given && reduce.Op(reduction.Integer()) == reduce.Product:
		accepted &^= BFloat16 | Int16
	}
	return accepted
}
