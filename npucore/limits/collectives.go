package limits

import (
	"fmt"
	"strings"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

// The sources are ProcessGroupHCCL.cpp and HCCLUtils.cpp in torch_npu/csrc/distributed,
// and docs/zh/api_ref/comm_op_interface in hicann/hccl at 09300b70.
const (
	hcclMapped    = common&^complexes | Uint16 | Uint32 | Uint64 | Float8E5M2 | Float8E4M3
	hcclReducible = floats | Int8 | Int16 | Int32 | Int64
	// all_reduce and reduce do these in int32; reduce_scatter does not.
	hcclWidened = Bool | Uint8
)

// ForCollective returns the dtypes that HCCL refuses. The collective has its name
// in torch.distributed, and the reduction its name in ReduceOp, or none.
func ForCollective(chip chips.Chip, collective, reduction string) DTypes {
	accepted := hcclMapped
	if reduction != "" {
		accepted = hcclReducible
		if !strings.Contains(collective, "reduce_scatter") {
			accepted |= hcclWidened
		}
	}
	switch {
	case chip.Family == chips.A5:
		accepted |= Float64 | Uint64
	case chip.Family == chips.Ascend910 && reduction != "":
		accepted &^= BFloat16 | Int16
	case chip.Family == chips.Ascend910:
		accepted &^= BFloat16
	case reduction == "PRODUCT":
		accepted &^= BFloat16 | Int16
	}
	return ^accepted
}

func explainCollective(chip chips.Chip, c Case) findings.Finding {
	reduction := c.Detail
	message := fmt.Sprintf("HCCL %s: Unsupported data type %s", c.Op, hcclNames[c.DType])
	switch {
	case c.DType&hcclMapped == 0:
		finding := findings.New(findings.Collective, c.Op+": Unsupported data type for HCCL process group.")
		finding.Remedy = "Pass a view of the tensor in a real dtype, such as torch.view_as_real gives."
		return finding
	case reduction == "PRODUCT" && c.DType&ForCollective(chip, c.Op, "SUM") == 0:
		message += " for ReduceOp.PRODUCT"
	}
	return findings.New(findings.Collective, fmt.Sprintf("%s on %s.", message, chip.Name))
}
