package limits

import (
	"fmt"
	"strings"

	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

// dtypeRule is keyed as Lookup says. It accepts whatever either the aclnn
// function's page or its check in op_api accepts, for any form of the op, and
// names only arguments that op-plugin passes on without a cast.
type dtypeRule struct {
	arguments string // separated by spaces
	accepted  DTypes // on A2 and A3
	alsoOnA5  DTypes
	function  string
	folder    string // the source, with docs/ and op_api/ inside
}

const (
	opsMath = "hicann/ops-math"
	opsNN   = "hicann/ops-nn"
)

var dtypeRules = map[string]map[string]dtypeRule{opsMath: mathOps, opsNN: nnOps}

func opsWithDTypeRules() map[string][]string {
	named := map[string][]string{}
	for _, table := range dtypeRules {
		for key, row := range table {
			named[key] = strings.Fields(row.arguments)
		}
	}
	return named
}

func opDTypeRules(chip chips.Chip, op Op) []Rule {
	for repository, table := range dtypeRules {
		if key, row, found := Lookup(table, op); found {
			return row.on(chip, key, repository)
		}
	}
	return nil
}

func (r dtypeRule) on(chip chips.Chip, key, repository string) []Rule {
	accepted := r.accepted
	switch chip.Family {
	case chips.A2, chips.A3:
	case chips.A5:
		accepted |= r.alsoOnA5
	default:
		return nil // older chips compile their ops at run time by default, which passes these lists by
	}
	refused, arguments, source := common&^accepted, strings.Fields(r.arguments), r.folder+" in "+repository
	if refused == 0 {
		return nil
	}
	return []Rule{{
		ID: "dtype/" + key, Kind: findings.DType, Source: source, Suspects: suspecting(refused, arguments...),
		breach: func(_ chips.Target, call Call) string {
			for _, name := range arguments {
				if dtype := call.Get(name).holding(refused); dtype != 0 {
					return fmt.Sprintf("%s: call %s failed on %s. AclNN_Parameter_Error(EZ1001): Tensor %s not implemented for %s, "+
						"should be in dtype support list [%s]. See %s.", call.Op.Stem(), r.function, chip.Name, name, dtype, accepted, source)
				}
			}
			return ""
		},
	}}
}
