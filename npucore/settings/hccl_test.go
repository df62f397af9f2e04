package settings

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHCCLDefaultsAreTheVendors(t *testing.T) {
	hccl, err := ParseHCCL(nil)
	require.NoError(t, err)
	assert.Equal(t, HCCL{ConnectTimeout: 140 * time.Second, ExecTimeout: 1836 * time.Second, GroupBuffers: 400 << 20, PairBuffers: 40 << 20}, hccl)
}

func TestHCCLTimeoutsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"5": 5 * time.Second, " 7200 ": 7220 * time.Second, "0.5": 500 * time.Millisecond, "30 S": 30 * time.Second, "10m": 620 * time.Second,
	} {
		hccl, err := ParseHCCL(map[string]string{"HCCL_CONNECT_TIMEOUT": text, "HCCL_EXEC_TIMEOUT": "0"})
		require.NoError(t, err, text)
		assert.Equal(t, []time.Duration{want, 0}, []time.Duration{hccl.ConnectTimeout, hccl.ExecTimeout})
	}
}

func TestBadHCCLTimeoutsAreNamed(t *testing.T) {
	for _, text := range []string{"0", "-1", "soon", "nan", "99999999999999999999"} {
		_, err := ParseHCCL(map[string]string{"HCCL_CONNECT_TIMEOUT": text, "HCCL_EXEC_TIMEOUT": "-5"})
		assert.ErrorContains(t, err, "HCCL_CONNECT_TIMEOUT", text)
		assert.ErrorContains(t, err, "HCCL_EXEC_TIMEOUT")
	}
}

func TestTheLauncherSaysWhichGroupsSpanHosts(t *testing.T) {
	hccl, err := ParseHCCL(map[string]string{"LOCAL_WORLD_SIZE": "4"})
	require.NoError(t, err)
	assert.False(t, hccl.SpansHosts([]int{4, 5, 7}))
	assert.True(t, hccl.SpansHosts([]int{3, 4}))
	assert.False(t, HCCL{}.SpansHosts([]int{3, 4}))
}
