package main

// #include "abi/gate.h"
import "C"

import (
	"runtime/cgo"

	"torchnpugo/npucore/device"
	"torchnpugo/npucore/findings"
	"torchnpugo/npucore/limits"
	"torchnpugo/npucore/ops"
	"torchnpugo/npucore/session"
)

func findingsToC(found []findings.Finding) C.npu_findings {
	if len(found) == 0 {
		return 0
	}
	return C.npu_findings(cgo.NewHandle(found))
}

//export npuForgetFindings
func npuForgetFindings(found C.npu_findings) (failure *C.npu_error) {
	defer contain(&failure)
	cgo.Handle(found).Delete()
	return nil
}

func init() {
	exposeOnDevices("note_findings", func(_ *device.Runtime, a struct {
		session.Origin
		Findings cgo.Handle
	}) (findings.Verdict, error) {
		return process.Note(a.Origin, a.Findings.Value().([]findings.Finding)), nil
	})
	exposeOnDevices("judge_use", func(npus *device.Runtime, a struct {
		session.Origin
		Op string
	}) (findings.Verdict, error) {
		record := ops.For(npus.Chip(), ops.Schema{Op: limits.ParseOp(a.Op)})
		return process.Note(a.Origin, process.Judge(record, nil).Findings), nil
	})
}
