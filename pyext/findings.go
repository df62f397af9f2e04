package main

import (
	"torchnpugo/npucore/device"
	"torchnpugo/npucore/findings"
	"torchnpugo/npucore/limits"
)

var processFindings findings.Log

// reportedCase is what shim/launch/findings.h reports, and the line that Python found for it.
type reportedCase struct {
	findings.Site
	Kind       findings.Kind `json:"kind"`
	Op         string        `json:"op"`
	Detail     string        `json:"detail"`
	ScalarType uint          `json:"scalar_type"`
}

func init() {
	exposeOnDevices("note_finding", func(npus *device.Runtime, c reportedCase) (findings.Verdict, error) {
		finding, err := limits.Explain(npus.Chip(), limits.Case{
			Kind: c.Kind, Op: c.Op, Detail: c.Detail, DType: limits.OfScalarType(c.ScalarType),
			FallbackDisabled: environment()["TORCH_NPU_FALLBACK_CPU_DISABLE"] == "1",
		})
		if err != nil {
			return findings.Verdict{}, err
		}
		defer flushRecord() // the verdict may well end the process
		return processFindings.Note(findings.Entry{Site: c.Site, Finding: finding}, npus.Strict()), nil
	})
}
