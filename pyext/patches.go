package main

import "torchnpugo/patches"

func init() {
	type none struct{}
	type text struct {
		Text string `json:"text"`
	}
	type installed struct {
		patches.Versions
		Version string `json:"version"`
	}

	expose("patch_table", func(none) ([]patches.Entry, error) { return patches.Table(), nil })
	expose("version_in_range", func(a installed) (bool, error) { return a.Contains(a.Version) })
	expose("translate_backend", func(a text) (string, error) { return patches.TranslateBackend(a.Text), nil })
	expose("twin_tag", func(a text) (string, error) { return patches.TwinTag(a.Text), nil })
	expose("chip_properties", func(a text) (map[string]int64, error) { return patches.ChipProperties(a.Text), nil })
	expose("fsdp_compute_device", patches.Placement.ComputeDevice)
	expose("npu_aware_modules", func(none) (map[string]bool, error) {
		return patches.NPUAware(environment()[patches.AwareVariable])
	})
	expose("packages", func(none) ([]patches.Package, error) { return patches.Packages(), nil })
	expose("blind_to_stand_ins", func(none) (map[string]bool, error) {
		return patches.BlindToStandIns(environment()[patches.AwareVariable])
	})
	expose("wanted_stand_ins", func(none) ([]string, error) {
		return patches.WantedStandIns(environment()[patches.StandInsVariable])
	})
	expose("followed_variables", func(none) ([]string, error) { return patches.FollowedVariables(), nil })
	expose("derive_variables", func(a patches.Release) (patches.Changes, error) {
		return patches.Derive(environment(), a), nil
	})
	expose("underive_variables", func(none) (patches.Changes, error) { return patches.Underive(environment()), nil })
}
