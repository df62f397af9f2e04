package main

import "torchnpugo/npucore/verify"

func init() {
	type conclusion struct {
		Report        verify.Report `json:"report"`
		Text          string        `json:"text"`
		Disagreements int           `json:"disagreements"`
	}

	expose("plan_checks", func(a struct {
		Setting verify.Setting
		Only    string
	}) ([]verify.Check, error) {
		return verify.Plan(a.Setting, a.Only)
	})
	expose("conclude_checks", func(a struct {
		Setting verify.Setting
		Results []verify.Result
	}) (conclusion, error) {
		report := verify.Conclude(a.Setting, a.Results)
		return conclusion{report, report.Text(), report.Count(verify.Disagrees)}, nil
	})
	expose("count_findings", func(nothing) (map[string]int64, error) {
		if process.Started() == nil {
			return nil, nil
		}
		counts := map[string]int64{}
		for _, entry := range process.Findings() {
			counts[entry.Rule] += entry.Count
		}
		return counts, nil
	})
}
