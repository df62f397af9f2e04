package settings

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The vendor's defaults.
const (
	defaultConnectTimeout = 120 * time.Second
	defaultExecTimeout    = 1836 * time.Second
	defaultGroupBuffer    = 200 // megabytes
	defaultPairBuffer     = 20
	// HCCL waits this much longer than it is told to. A timeout below its range gets no more.
	connectGrace = 20 * time.Second
)

// HCCL is what a process group reads when it is created.
type HCCL struct {
	ConnectTimeout time.Duration
	ExecTimeout    time.Duration // 0 for no limit
	Node           string        // torchrun's number for this host
	RanksPerHost   int           // torchrun's count, or 0
	// The bytes that a communicator takes. Plain sends have one for each pair of ranks, unless
	// PairBuffers is 0.
	GroupBuffers, PairBuffers int64
}

// SpansHosts reports whether the launcher has put these ranks of the job on several hosts.
func (h HCCL) SpansHosts(ranks []int) bool {
	return h.RanksPerHost > 0 && len(ranks) > 0 && slices.Min(ranks)/h.RanksPerHost != slices.Max(ranks)/h.RanksPerHost
}

// ParseHCCL also takes timeouts outside the vendor's ranges, since tests want short ones.
func ParseHCCL(environment map[string]string) (HCCL, error) {
	r := reader{environment: environment}
	hccl := HCCL{ConnectTimeout: defaultConnectTimeout, ExecTimeout: defaultExecTimeout, Node: strings.TrimSpace(environment["GROUP_RANK"])}
	hccl.RanksPerHost, _ = strconv.Atoi(environment["LOCAL_WORLD_SIZE"]) // not ours to refuse
	read(&r, "HCCL_CONNECT_TIMEOUT", &hccl.ConnectTimeout, func(text string) (time.Duration, bool) {
		timeout, ok := parseTimeout(text)
		return timeout, ok && timeout > 0
	}, "a positive number of seconds, such as 120")
	read(&r, "HCCL_EXEC_TIMEOUT", &hccl.ExecTimeout, parseTimeout, "a number of seconds, such as 1836, or 0 for no limit")
	if hccl.ConnectTimeout >= defaultConnectTimeout {
		hccl.ConnectTimeout += min(connectGrace, math.MaxInt64-hccl.ConnectTimeout)
	}
	hccl.GroupBuffers = buffers(environment, "HCCL_BUFFSIZE", defaultGroupBuffer)
	hccl.PairBuffers = buffers(environment, "P2P_HCCL_BUFFSIZE", defaultPairBuffer)
	return hccl, r.err
}

func buffers(environment map[string]string, name string, usual int64) int64 {
	if size, set := (given{environment: environment}).number(name); set && size >= 0 {
		return BuffersOf(size)
	}
	return BuffersOf(usual)
}

// BuffersOf returns the bytes that a communicator takes: a buffer of so many megabytes each way.
func BuffersOf(megabytes int64) int64 { return 2 * min(megabytes, mostMegabytes) << 20 }

// parseTimeout takes seconds, or a number with a unit, such as "30m".
func parseTimeout(text string) (time.Duration, bool) {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	timeout, err := time.ParseDuration(text)
	return timeout, err == nil && timeout >= 0
}
