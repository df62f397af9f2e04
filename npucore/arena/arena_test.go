package arena

import (
	"errors"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func isMapped(address uintptr) bool {
	_, _, errno := unix.Syscall(unix.SYS_MSYNC, address, 1, unix.MS_ASYNC)
	return !errors.Is(errno, unix.ENOMEM)
}

func TestSegmentsAreAlignedOwnedAndGivenBackInParts(t *testing.T) {
	a, err := New()
	require.NoError(t, err)
	source := a.Source(Pinned)
	start, err := source.Map(3 * Granule)
	require.NoError(t, err)
	require.Zero(t, start%Granule)
	around := a.Owners()[start>>GranuleBits-1:][:5]
	assert.Equal(t, []Owner{None, Pinned, Pinned, Pinned, None}, around)

	source.Unmap(start+Granule, Granule)
	assert.Equal(t, []Owner{None, Pinned, None, Pinned, None}, around)
	assert.Equal(t, []bool{true, false, true}, []bool{isMapped(start), isMapped(start + Granule), isMapped(start + 2*Granule)})
	assert.EqualValues(t, 2*Granule, a.mapped)
}

func TestTheHostAdmitsWhatItCanBack(t *testing.T) {
	const mib = 1 << 20
	const meminfo = "MemTotal: 999999 kB\nMemAvailable:   92160 kB\nSwapFree:\t10240 kB\n"
	for name, c := range map[string]struct {
		files        map[string]string
		mapped, room int64
	}{
		"RAM and swap":    {map[string]string{}, 0, 100 * mib},
		"untouched pages": {map[string]string{"proc/self/status": "RssAnon:\t   10240 kB\n"}, 40 * mib, 70 * mib},
		"cgroup v2, limited above": {map[string]string{
			"proc/self/cgroup":                 "0::/pod/job\n",
			"sys/fs/cgroup/pod/job/memory.max": "max\n",
			"sys/fs/cgroup/pod/memory.max":     "52428800\n",
			"sys/fs/cgroup/pod/memory.current": "31457280\n",
			"sys/fs/cgroup/pod/memory.stat":    "anon 1\ninactive_file 2097152\nactive_file 1048576\n",
		}, 0, 23 * mib},
		"cgroup v1, in a container": {map[string]string{
			"proc/self/cgroup":                           "5:cpu:/docker/1\n4:memory:/docker/1\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "52428800\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "10485760\n",
		}, 0, 40 * mib},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte(meminfo)}}
		for file, text := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		assert.NoError(t, host{root}.admit(c.room, c.mapped), name)
		assert.ErrorContains(t, host{root}.admit(c.room+1, c.mapped), "the host's RAM", name)
	}
	assert.NoError(t, host{fstest.MapFS{}}.admit(1<<50, 0), "with no figures, mmap decides")
}
