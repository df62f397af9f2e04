package main

import "torchnpugo/npucore/report"

func init() {
	type job struct{ Folder string }
	type summary struct {
		Report report.Report `json:"report"`
		Text   string        `json:"text"`
	}

	expose("sign_off_record", func(nothing) (nothing, error) {
		process.SignOff()
		return nothing{}, nil
	})
	expose("open_roll", func(a job) (nothing, error) {
		process.OpenJob(a.Folder)
		return nothing{}, nil
	})
	expose("merge_records", func(a job) (summary, error) {
		merged := process.Summarize(a.Folder)
		return summary{merged, merged.Text()}, nil
	})
}
