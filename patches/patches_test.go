package patches

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"torchnpugo/npucore/errkind"
)

func TestEveryEntryIsWellFormed(t *testing.T) {
	const reference = `^\.?\w+(\.\w+)*:\w+(\.\w+)*$`
	seen := map[[2]string]bool{}
	for _, e := range Table() {
		key := [2]string{e.Group, e.Name}
		assert.False(t, seen[key], "%s is listed twice", e.Name)
		seen[key] = true

		assert.Regexp(t, reference, e.Target)
		assert.True(t, strings.HasSuffix(e.Reason, "."), "%s needs a sentence as its reason", e.Name)
		switch e.Action {
		case Translate:
			assert.True(t, e.Source == "" && len(e.Arguments) > 0, e.Name)
		case Supply:
			assert.Empty(t, e.Source, e.Name)
		default:
			assert.Regexp(t, reference, e.Source, e.Name)
			assert.Empty(t, e.Arguments, e.Name)
		}
		assert.True(t, e.Action == Fit || e.Fallback == "" && e.Renamed == nil && e.Tuning == nil && e.Moot == nil, e.Name)
		assert.True(t, e.Callers == nil || e.Action == Answer, e.Name)
		assert.True(t, e.Presence != Created || e.Action == Alias, e.Name)
		for _, bound := range []string{e.Versions.Since, e.Versions.Before} {
			assert.True(t, bound == "" || release(bound) != nil, e.Name)
		}
	}
}

func TestVersionRanges(t *testing.T) {
	faulty := Versions{Package: "deepspeed", Since: "0.17.3", Before: "0.17.6"}
	for _, c := range []struct {
		versions Versions
		version  string
		want     bool
	}{
		{faulty, "0.17.2", false},
		{faulty, "0.17.3", true},
		{faulty, "0.17.5+abc123", true},
		{faulty, "0.17.6", false},
		{faulty, "0.17.30", false},
		{before("2.1"), "2.0.0.post104", true},
		{before("2.1"), "2.1.0a0+git1234", false},
		{before("2.3"), "2.16.0+cu132", false},
		{since("2.4"), "2.4.0.dev20240501", true},
		{since("2.4"), "3", true},
	} {
		got, err := c.versions.Contains(c.version)
		require.NoError(t, err)
		assert.Equal(t, c.want, got, "%s in %s", c.version, c.versions)
	}
	_, err := faulty.Contains("[none]")
	assert.ErrorContains(t, err, `"[none]" as a version of deepspeed`)
}

func TestTwinTag(t *testing.T) {
	for tag, want := range map[string]string{
		"cuda": "npu", "cuda:3": "npu:3", "npu:12": "cuda:12",
		"cpu": "", "cuda:": "", "cuda:x": "", "runs/cuda": "", "cuda:0\n": "",
	} {
		assert.Equal(t, want, TwinTag(tag), tag)
	}
}

func TestComputeDevice(t *testing.T) {
	for placement, want := range map[Placement]string{
		{DeviceID: "npu:1", Current: "npu:0"}:                      "npu:1",
		{DeviceID: "npu:1", Parameters: "npu:1", Current: "npu:0"}: "npu:1",
		{Parameters: "npu:2", Current: "npu:0"}:                    "npu:2",
		{Current: "npu:3"}:                                         "npu:3",
	} {
		got, err := placement.ComputeDevice()
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := Placement{Rank: 4, DeviceID: "npu:1", Parameters: "npu:2"}.ComputeDevice()
	assert.ErrorContains(t, err, "on rank 4: npu:2 vs npu:1")
	assert.Equal(t, errkind.Value, errkind.KindOf(err))
}

func TestNPUAware(t *testing.T) {
	table, err := NPUAware(" my_lib.io, -trl\tother ")
	require.NoError(t, err)
	assert.Subset(t, table, map[string]bool{"torch": true, "my_lib.io": true, "other": true, "trl": false})

	_, err = NPUAware("flash-attn")
	assert.ErrorContains(t, err, `TORCH_NPU_GO_NPU_AWARE="flash-attn": "flash-attn" is not a module name`)
}

func TestWhoFindsWhichStandIns(t *testing.T) {
	blind, err := BlindToStandIns("my_lib")
	require.NoError(t, err)
	assert.Subset(t, blind, map[string]bool{"torch": true, "torch.serialization": false, "ray": true, "my_lib": true})

	for setting, want := range map[string][]string{
		"": {"apex", "flash_attn", "xformers", "pynvml"}, "0": {}, "pynvml, apex": {"pynvml", "apex"},
	} {
		got, err := WantedStandIns(setting)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err = WantedStandIns("flash-attn")
	assert.ErrorContains(t, err, `no stand-in for "flash-attn"; give 0, 1, or a list from apex,flash_attn`)
}
