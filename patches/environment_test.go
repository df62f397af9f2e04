package patches

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
)

type variables = map[string]string

func edited(environment variables, changes Changes) variables {
	result := maps.Clone(environment)
	for name, value := range changes.Variables {
		if delete(result, name); value != nil {
			result[name] = *value
		}
	}
	return result
}

func TestDerive(t *testing.T) {
	const devices, allocator = "ASCEND_RT_VISIBLE_DEVICES", "PYTORCH_NPU_ALLOC_CONF"
	for _, c := range []struct {
		given, added variables
		runtime      Runtime
		warning      string
	}{
		{given: variables{"CUDA_VISIBLE_DEVICES": " 0, 2 "}, added: variables{devices: "0,2"}},
		{given: variables{"CUDA_VISIBLE_DEVICES": "1,-1,2"}, added: variables{devices: "1"}},
		{given: variables{"CUDA_VISIBLE_DEVICES": "10,9"}, added: variables{devices: "9,10"}, warning: "must ascend"},
		{given: variables{"CUDA_VISIBLE_DEVICES": "GPU-8932f937"}, warning: "set " + devices},
		{given: variables{"CUDA_VISIBLE_DEVICES": "-1"}, runtime: Vendor, added: variables{devices: ""}},
		{given: variables{"CUDA_VISIBLE_DEVICES": ""}, runtime: Builtin},
		{given: variables{"CUDA_VISIBLE_DEVICES": "0", devices: "3"}},
		{given: variables{"NCCL_SOCKET_IFNAME": "^lo"}, added: variables{"HCCL_SOCKET_IFNAME": "^lo"}},
		{given: variables{"NCCL_ASYNC_ERROR_HANDLING": "3"}, added: variables{"TORCH_HCCL_ASYNC_ERROR_HANDLING": "1"}},
		{
			given: variables{"TORCH_NCCL_BLOCKING_WAIT": "False", "NCCL_BLOCKING_WAIT": "1"},
			added: variables{"TORCH_HCCL_BLOCKING_WAIT": "0"},
		},
		{given: variables{"TORCH_NCCL_BLOCKING_WAIT": "1", "HCCL_BLOCKING_WAIT": "0"}},
		{
			given:   variables{"PYTORCH_CUDA_ALLOC_CONF": "backend:native, roundup_power2_divisions:[256:1,>:2],max_split_size_mb:64"},
			added:   variables{allocator: "roundup_power2_divisions:[256:1,>:2],max_split_size_mb:64"},
			warning: "goes without backend",
		},
		{given: variables{"PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:64", "PYTORCH_ALLOC_CONF": "x"}},
	} {
		changes := Derive(c.given, c.runtime)
		derived := edited(c.given, changes)
		assert.Equal(t, derived, edited(derived, Derive(derived, c.runtime)), "deriving twice")
		assert.Equal(t, c.given, edited(derived, Underive(derived)))

		want := maps.Clone(c.given)
		maps.Copy(want, c.added)
		delete(derived, derivedVariable)
		assert.Equal(t, want, derived)
		if c.warning == "" {
			assert.Empty(t, changes.Warnings)
		} else if assert.Len(t, changes.Warnings, 1) {
			assert.Contains(t, changes.Warnings[0], c.warning)
		}
	}
}

func TestAChildFollowsItsOwnCUDAVariableAndNotItsParents(t *testing.T) {
	parent := variables{"CUDA_VISIBLE_DEVICES": "0,1"}
	child := edited(parent, Derive(parent, Vendor))
	child["CUDA_VISIBLE_DEVICES"] = "1"
	assert.Equal(t, "1", edited(child, Derive(child, Vendor))["ASCEND_RT_VISIBLE_DEVICES"])

	child["ASCEND_RT_VISIBLE_DEVICES"] = "5"
	assert.Equal(t, "5", edited(child, Derive(child, Vendor))["ASCEND_RT_VISIBLE_DEVICES"])
}
