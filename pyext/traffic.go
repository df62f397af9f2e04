package main

import (
	"sync/atomic"

	"torchnpugo/npucore/collective"
	"torchnpugo/npucore/report"
)

// traffic counts, by op, the calls of all this process's groups.
var traffic [collective.Recv + 1]struct{ calls, bytes atomic.Int64 }

// countTraffic takes a call that was accepted. Its size is that of its larger side.
func countTraffic(op collective.Op, inputs, outputs [][]byte) {
	traffic[op].calls.Add(1)
	traffic[op].bytes.Add(max(totalBytes(inputs), totalBytes(outputs)))
}

func totalBytes(buffers [][]byte) (total int64) {
	for _, buffer := range buffers {
		total += int64(len(buffer))
	}
	return total
}

func trafficSoFar() (all []report.Traffic) {
	for op := range traffic {
		if calls := traffic[op].calls.Load(); calls > 0 {
			all = append(all, report.Traffic{Collective: collective.Op(op).String(), Calls: calls, Bytes: traffic[op].bytes.Load()})
		}
	}
	return all
}
