package main

import "torchnpugo/npucore/settings"

type visibleDevices struct {
	Count    int      `json:"count"`
	Cards    []int    `json:"cards"`
	Warnings []string `json:"warnings"`
}

func init() {
	expose("autoload_requested", func(struct{}) (bool, error) {
		return settings.AutoloadRequested(environment())
	})
	expose("activation", func(struct{}) (settings.Activation, error) {
		machine, err := settings.ParseMachine(environment())
		return machine.Activation, err
	})
	expose("visible_devices", func(struct{}) (visibleDevices, error) {
		machine, err := currentMachine()
		return visibleDevices{len(machine.Cards), machine.Cards, append([]string{}, machine.Warnings...)}, err
	})
	expose("start_warnings", func(struct{}) ([]string, error) {
		npus, err := startDevices()
		if err != nil {
			return nil, err
		}
		return append([]string{}, npus.Settings().Warnings...), nil
	})
}

// currentMachine starts nothing. It follows the environment until the devices
// start, and is fixed from then on.
func currentMachine() (settings.Machine, error) {
	if npus := startedDevices(); npus != nil {
		return npus.Settings().Machine, nil
	}
	return settings.ParseMachine(environment())
}
