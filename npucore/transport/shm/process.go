package shm

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"torchnpugo/npucore/transport"
)

// A Process names one process for good: ids are reused, but not within a tick.
type Process struct {
	ID      int
	Started uint64 // in clock ticks since boot
}

// inspect reads a process's state letter and start time.
func inspect(id int) (state byte, started uint64, err error) {
	// The main thread's file, because qemu makes up /proc/ID/stat for its own process.
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/stat", id))
	if err != nil {
		return 0, 0, err
	}
	// The fields follow the command's name, which may itself hold anything.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	const startField = 19
	if len(fields) <= startField {
		return 0, 0, unix.ESRCH
	}
	started, err = strconv.ParseUint(fields[startField], 10, 64)
	return fields[0][0], started, err
}

// state asks the kernel, because a descriptor that closes at death would be
// kept open by forked children, such as a DataLoader's workers.
func (p Process) state() transport.State {
	state, started, err := inspect(p.ID)
	switch {
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ESRCH):
		return transport.Lost
	case err != nil:
		return transport.Running // the trouble is ours, such as having no descriptor to spare
	case started != p.Started, state == 'Z', state == 'X':
		return transport.Lost
	case state == 'T', state == 't':
		return transport.Stopped
	}
	return transport.Running
}

// uptime is in the unit of Process.Started.
func uptime() uint64 {
	const ticksPerSecond = 100 // USER_HZ
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // cannot fail with these arguments
	return uint64(now.Nano() / (1e9 / ticksPerSecond))
}

// domain is equal for processes that can open each other's descriptors and
// that see the same network. It is empty if nobody can open ours.
func domain(own Address) string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if dumpable, _ := unix.PrctlRetInt(unix.PR_GET_DUMPABLE, 0, 0, 0, 0); err != nil || dumpable != 1 || own.check() != nil {
		return ""
	}
	parts := []string{strings.TrimSpace(string(boot)), fmt.Sprint(os.Geteuid(), os.Getegid())}
	for _, kind := range []string{"pid", "net", "user", "time"} {
		namespace, _ := os.Readlink("/proc/self/ns/" + kind) // a kernel without the kind has one of it
		parts = append(parts, namespace)
	}
	return strings.Join(parts, " ")
}
