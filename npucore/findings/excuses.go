package findings

import "slices"

// The vendor replaces these parts of PyTorch, so what they ask for never reaches a card.
var excused = map[string][]Kind{
	"torch._tensor_str":                          {Float64, DType, BFloat16},
	"torch.amp.grad_scaler":                      {Float64},
	"torch.cuda.amp.grad_scaler":                 {Float64},
	"torch.distributed.fsdp.sharded_grad_scaler": {Float64},
}

// IsExcusedIn reports whether the finding does not count when a Python module of that name makes the call.
func (f Finding) IsExcusedIn(module string) bool { return slices.Contains(excused[module], f.Kind) }
