package main

import (
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"torchnpugo/npucore/alloc"
	"torchnpugo/npucore/device"
	"torchnpugo/npucore/report"
)

// The launcher and the pytest plugin name a folder in this variable: see _torch_npu_go/job.py.
const recordsVariable = "_TORCH_NPU_GO_RECORDS"

const recordInterval = 500 * time.Millisecond

var recording struct {
	start    sync.Once
	recorder atomic.Pointer[report.Recorder]
	rank     atomic.Pointer[int]
}

type mergedReport struct {
	Report report.Report `json:"report"`
	Text   string        `json:"text"`
}

func init() {
	expose("flush_record", func(struct{}) (struct{}, error) {
		flushRecord()
		return struct{}{}, nil
	})
	expose("merge_records", func(a struct {
		Folder string `json:"folder"`
	}) (mergedReport, error) {
		records, err := report.Read(a.Folder)
		merged := report.Merge(records)
		return mergedReport{merged, merged.Text()}, err
	})
}

// startRecording does nothing unless a report was asked for. Its goroutine lives as long as the devices.
func startRecording(npus *device.Runtime) {
	recording.start.Do(func() {
		variables := environment()
		if variables[recordsVariable] == "" {
			return
		}
		if rank, err := strconv.Atoi(variables["RANK"]); err == nil {
			recordRank(rank)
		}
		recorder := report.NewRecorder(variables[recordsVariable], func() report.Record { return observe(npus) })
		recording.recorder.Store(recorder)
		flushRecord()
		go recorder.Follow(time.Tick(recordInterval))
	})
}

// recordRank keeps the first rank that it is given, which is the one in the whole job.
func recordRank(rank int) { recording.rank.CompareAndSwap(nil, &rank) }

// A process may outlive the launcher and its folder, and must not fail for that.
func flushRecord() {
	if recorder := recording.recorder.Load(); recorder != nil {
		_ = recorder.Flush()
	}
}

func observe(npus *device.Runtime) report.Record {
	record := report.Record{
		Rank: recording.rank.Load(), Chip: npus.Chip().Name, Strict: npus.Strict(),
		Findings: processFindings.Entries(), Collectives: trafficSoFar(),
	}
	npus.EachAllocator(func(device int, allocator *alloc.Allocator) {
		if allocated, reserved := allocator.Peaks(); reserved > 0 {
			record.Memory = append(record.Memory, report.Memory{
				Card: npus.Settings().Cards[device], PeakAllocated: allocated, PeakReserved: reserved,
				Capacity: npus.Chip().Memory,
			})
		}
	})
	return record
}
