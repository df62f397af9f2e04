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

func vendor(version string) Release { return Release{Runtime: Vendor, Version: version} }

func TestAFeatureArrivesInEachVersionSeparately(t *testing.T) {
	for version, want := range map[string]bool{
		"2.7.1": false, "2.7.1.post6": false, "2.7.1.post8": true, "2.7.1.post11+gitabc": true,
		"2.8.0.post5": false, "2.9.0.post9": true, "2.9.1": false, "2.10.0": false,
		"2.11.0": true, "3.0.0rc1": true, "": false, "unknown": false,
	} {
		assert.Equal(t, want, vendor(version).has(prefixedWatchdog), version)
	}
}

func TestDerive(t *testing.T) {
	const devices, allocator = "ASCEND_RT_VISIBLE_DEVICES", "PYTORCH_NPU_ALLOC_CONF"
	for _, c := range []struct {
		given, added variables
		release      Release
		warning      string
	}{
		{given: variables{"CUDA_VISIBLE_DEVICES": " 0, 2 "}, added: variables{devices: "0,2"}},
		{given: variables{"CUDA_VISIBLE_DEVICES": "1,-1,2"}, added: variables{devices: "1"}},
		{given: variables{"CUDA_VISIBLE_DEVICES": "10,9"}, added: variables{devices: "9,10"}, warning: "must ascend"},
		{given: variables{"CUDA_VISIBLE_DEVICES": "GPU-8932f937"}, warning: "set " + devices},
		{given: variables{"CUDA_VISIBLE_DEVICES": "-1"}, release: vendor("2.10.0"), added: variables{devices: ""}},
		{given: variables{"CUDA_VISIBLE_DEVICES": ""}, release: Release{Runtime: Builtin}},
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
		{given: variables{"PYTORCH_ALLOC_CONF": "max_split_size_mb:64"}, release: vendor("2.12.0.post3")},
		{
			given: variables{"PYTORCH_ALLOC_CONF": "max_split_size_mb:64"}, release: vendor("2.12.0"),
			added: variables{allocator: "max_split_size_mb:64"},
		},
		{
			given:   variables{"PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:64,expandable_segments:True,garbage_collection_threshold:0.6"},
			added:   variables{allocator: "expandable_segments:True"},
			warning: "max_split_size_mb (refused beside expandable_segments), garbage_collection_threshold",
		},
		{
			given: variables{"PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:64,expandable_segments:False"},
			added: variables{allocator: "max_split_size_mb:64,expandable_segments:False"},
		},
		{
			given: variables{"PYTORCH_CUDA_ALLOC_CONF": "per_process_memory_fraction:0.5"}, release: vendor("2.10.0"),
			warning: "per_process_memory_fraction (not in torch_npu 2.10.0)",
		},
		{given: variables{"TORCH_NCCL_DESYNC_DEBUG": "1"}, release: vendor("2.10.0"), added: variables{"HCCL_DESYNC_DEBUG": "1"}},
		{given: variables{"TORCH_NCCL_DESYNC_DEBUG": "1", "HCCL_DESYNC_DEBUG": "0"}, release: vendor("2.10.0")},
	} {
		changes := Derive(c.given, c.release)
		derived := edited(c.given, changes)
		assert.Equal(t, derived, edited(derived, Derive(derived, c.release)), "deriving twice")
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
	child := edited(parent, Derive(parent, vendor("2.10.0")))
	child["CUDA_VISIBLE_DEVICES"] = "1"
	assert.Equal(t, "1", edited(child, Derive(child, vendor("2.10.0")))["ASCEND_RT_VISIBLE_DEVICES"])

	child["ASCEND_RT_VISIBLE_DEVICES"] = "5"
	assert.Equal(t, "5", edited(child, Derive(child, vendor("2.10.0")))["ASCEND_RT_VISIBLE_DEVICES"])
}
