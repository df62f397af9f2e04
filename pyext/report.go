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

// rolls holds a *report.Roll for each folder of records that this process made.
var rolls sync.Map

type folderArgument struct {
	Folder string `json:"folder"`
}

func init() {
	expose("sign_off_record", func(struct{}) (struct{}, error) {
		if recorder := recording.recorder.Load(); recorder != nil {
			recorder.SignOff()
		}
		return struct{}{}, nil
	})
	expose("open_roll", func(a folderArgument) (struct{}, error) {
		// A sandbox may forbid the socket, and the folder alone shows most gaps.
		if roll, err := report.OpenRoll(a.Folder); err == nil {
			rolls.Store(a.Folder, roll)
		}
		return struct{}{}, nil
	})
	expose("merge_records", func(a folderArgument) (mergedReport, error) {
		stored, _ := rolls.LoadAndDelete(a.Folder)
		roll, _ := stored.(*report.Roll)
		merged := report.Summarize(a.Folder, roll)
		return mergedReport{merged, merged.Text()}, nil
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
		go recorder.Follow(time.Tick(recordInterval))
	})
}

// recordRank keeps the first rank that it is given, which is the one in the whole job.
func recordRank(rank int) { recording.rank.CompareAndSwap(nil, &rank) }

func flushRecord() {
	if recorder := recording.recorder.Load(); recorder != nil {
		recorder.Flush()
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
