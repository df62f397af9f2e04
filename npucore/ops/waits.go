package ops

import "torchnpugo/npucore/limits"

// When says which calls of an op make the host wait for their stream.
type When uint8

// The host waits ahead of the kernel for what it needs to launch it, and behind it for a result.
const (
	Never          When = iota
	Always              // behind
	UnlessSized         // ahead, unless Wait.Argument is a size and not negative
	ForMasks            // ahead, if Wait.Argument holds a mask, or a tensor on the host
	ForHostTensors      // ahead, if any argument is a tensor on the host, and no scalar
	ForHostCopies       // behind, if it copies to or from the host, unless Wait.Argument is true and the memory pinned
)

// Wait serves both the ordering check and the sync debug mode.
type Wait struct {
	When     When
	Argument string
	// Doubtful waits order the streams, and are not shown to the user. Either way, a wrong guess
	// then causes no false alarm.
	Doubtful bool
}

// From each op's kernel in op_plugin/ops/opapi. Keyed as limits.Lookup says.
var waits = map[string]Wait{
	"_ctc_loss":                     {When: Always, Doubtful: true},
	"_index_put_impl":               {When: ForMasks, Argument: "indices", Doubtful: true},
	"_local_scalar_dense":           {When: Always},
	"_unique":                       {When: Always},
	"_unique2":                      {When: Always},
	"bincount":                      {When: Always},
	"copy":                          {When: ForHostCopies, Argument: "non_blocking"},
	"equal":                         {When: Always},
	"index":                         {When: ForMasks, Argument: "indices"},
	"inverse":                       {When: Always, Doubtful: true},
	"linalg_cholesky":               {When: Always, Doubtful: true},
	"masked_select":                 {When: Always},
	"nonzero":                       {When: Always},
	"one_hot":                       {When: UnlessSized, Argument: "num_classes"},
	"repeat_interleave.Tensor":      {When: UnlessSized, Argument: "output_size"},
	"repeat_interleave.self_Tensor": {When: UnlessSized, Argument: "output_size"},
	"unique_consecutive":            {When: Always},
	"unique_dim":                    {When: Always},
}

func waitOf(schema Schema) Wait {
	op := schema.Op
	if _, wait, found := limits.Lookup(waits, op); found && op.Namespace == limits.Aten {
		return wait
	}
	switch {
	case schema.ReadsValues, schema.fallsBack():
		return Wait{When: Always}
	case op.Namespace != limits.Aten && isVendors(op):
		return Wait{} // a fused op takes what it reads on the host as arguments
	}
	return Wait{When: ForHostTensors, Doubtful: true}
}
