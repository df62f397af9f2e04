package main

import "torchnpugo/npucore/autocast"

func init() {
	expose("autocast_policies", func(struct{}) (map[string]autocast.Policy, error) {
		return autocast.Policies(), nil
	})
}
