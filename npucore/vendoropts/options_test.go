package vendoropts

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestValuesAreChecked(t *testing.T) {
	for _, c := range []struct {
		name, value string
		accepted    bool
	}{
		{"ACL_AICORE_NUM", "1", true},
		{"ACL_AICORE_NUM", "32", true},
		{"ACL_AICORE_NUM", "0", false},
		{"ACL_AICORE_NUM", "33", false},
		{"ACL_AICORE_NUM", "-1", false},
		{"ACL_AICORE_NUM", "many", false},
		{"ACL_PRECISION_MODE", "allow_fp32_to_fp16", true},
		{"ACL_PRECISION_MODE", "", false},
		{"ACL_DEBUG_DIR", "any/where", true},
	} {
		var store Store
		_, err := store.Set(map[string]string{c.name: c.value})
		value, set := store.Get(c.name)
		assert.Equal(t, c.accepted, set, c)
		if c.accepted {
			require.NoError(t, err)
			assert.Equal(t, c.value, value)
		} else {
			assert.ErrorContains(t, err, "value of "+c.name+" should be in")
		}
	}
}

func TestOneBadValueStoresNothing(t *testing.T) {
	var store Store
	_, err := store.Set(map[string]string{"jitCompile": "enable", "task_queue": "3", "CUBE_MATH_TYPE": "9"})
	require.ErrorContains(t, err, "task_queue")
	require.ErrorContains(t, err, "CUBE_MATH_TYPE")
	_, set := store.Get("jitCompile")
	assert.False(t, set)
}

func TestDeprecatedOptionWarns(t *testing.T) {
	var store Store
	warnings, err := store.Set(map[string]string{"ACL_OP_SELECT_IMPL_MODE": "high_precision", "jitCompile": "enable"})
	require.NoError(t, err)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "ACL_OP_SELECT_IMPL_MODE")
}

func TestQuotasFallBackFromStreamToDeviceToChip(t *testing.T) {
	var quotas Quotas
	chip, device, stream := Cores{20, 40}, Scope{1, WholeDevice}, Scope{1, 96}
	require.NoError(t, quotas.Limit(device, Cores{12, Unchanged}, chip))
	require.NoError(t, quotas.Limit(stream, Cores{Unchanged, 8}, chip))
	assert.Equal(t, Cores{12, 8}, quotas.Get(stream, chip))
	assert.Equal(t, Cores{12, 40}, quotas.Get(device, chip))
	assert.Equal(t, chip, quotas.Get(Scope{0, 96}, chip))

	require.NoError(t, quotas.Limit(stream, Cores{4, Unchanged}, chip))
	require.ErrorContains(t, quotas.Limit(stream, Cores{2, 41}, chip), "vector_num is 41")
	require.ErrorContains(t, quotas.Limit(stream, Cores{0, 1}, chip), "cube_num is 0")
	assert.Equal(t, Cores{4, 8}, quotas.Get(stream, chip))

	require.ErrorContains(t, quotas.Limit(Scope{0, WholeDevice}, Cores{1, 1}, chip), "already been called")

	quotas.Reset(stream)
	assert.Equal(t, Cores{12, 40}, quotas.Get(stream, chip))
}
