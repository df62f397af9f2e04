package arena

import (
	"fmt"
	"io/fs"
	"math"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"torchnpugo/npucore/bytesize"
)

// host reads the machine's memory figures from /proc and /sys.
type host struct{ root fs.FS }

const unlimited = math.MaxInt64

// admit refuses size more bytes when the host could not back them. Linux would
// grant the mapping, and kill the process when it came to use it.
func (h host) admit(size, mapped int64) error {
	available := min(h.systemAvailable(), h.cgroupAvailable())
	// What is mapped and not yet touched has a claim too. This is a lower bound on it.
	if resident, ok := h.figure("proc/self/status", "RssAnon:"); ok {
		swapped, _ := h.figure("proc/self/status", "VmSwap:")
		available -= max(0, mapped-(resident+swapped)<<10)
	}
	if size > available {
		return fmt.Errorf("the host's RAM has only %s available", bytesize.Format(max(0, available)))
	}
	return nil
}

func (h host) systemAvailable() int64 {
	ram, ok := h.figure("proc/meminfo", "MemAvailable:")
	if !ok {
		return unlimited
	}
	swap, _ := h.figure("proc/meminfo", "SwapFree:")
	return (ram + swap) << 10
}

// The files of cgroup v2 and v1, by the controller's name in /proc/self/cgroup.
var cgroupLayouts = map[string]struct{ mount, limit, usage, cachePrefix string }{
	"":       {"sys/fs/cgroup", "memory.max", "memory.current", ""},
	"memory": {"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"},
}

// cgroupAvailable is the room under the tightest limit on this process or its container.
func (h host) cgroupAvailable() int64 {
	available := int64(unlimited)
	memberships, _ := fs.ReadFile(h.root, "proc/self/cgroup")
	for line := range strings.Lines(string(memberships)) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(line, ":")
		layout, known := cgroupLayouts[controller]
		if !known {
			continue
		}
		for folder := path.Join(layout.mount, group); strings.HasPrefix(folder, layout.mount); folder = path.Dir(folder) {
			limit, limited := h.figure(path.Join(folder, layout.limit), "")
			if !limited || limit > unlimited/2 {
				continue
			}
			usage, _ := h.figure(path.Join(folder, layout.usage), "")
			// The usage counts cached files, which the kernel drops before it kills.
			active, _ := h.figure(path.Join(folder, "memory.stat"), layout.cachePrefix+"active_file ")
			inactive, _ := h.figure(path.Join(folder, "memory.stat"), layout.cachePrefix+"inactive_file ")
			available = min(available, limit-usage+active+inactive)
		}
	}
	return available
}

// figure returns the number after label, on the first line that starts with it.
func (h host) figure(file, label string) (int64, bool) {
	text, _ := fs.ReadFile(h.root, file)
	for line := range strings.Lines(string(text)) {
		if rest, found := strings.CutPrefix(line, label); found {
			number, err := strconv.ParseInt(strings.Trim(rest, " \t\nkB"), 10, 64)
			return number, err == nil
		}
	}
	return 0, false
}

// refused explains a failed mmap.
func refused(cause error) error {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &limit) == nil && limit.Cur < unlimited {
		return fmt.Errorf("the host limits this process's address space to %s (ulimit -v)", bytesize.Format(int64(limit.Cur)))
	}
	return fmt.Errorf("the host's RAM or address space is used up (mmap: %w)", cause)
}
