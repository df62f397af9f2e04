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
		machine, err := process.Machine()
		return visibleDevices{len(machine.Cards), machine.Cards, append([]string{}, machine.Warnings...)}, err
	})
	expose("start_warnings", func(struct{}) ([]string, error) {
		npus, err := process.Start()
		if err != nil {
			return nil, err
		}
		return append([]string{}, npus.Settings().Warnings...), nil
	})
}
