package main

import (
	"torchnpugo/npucore/device"
	"torchnpugo/npucore/vendoropts"
)

type quotaArguments struct {
	vendoropts.Scope
	Request vendoropts.Cores `json:"request"`
}

func coresOf(npus *device.Runtime) vendoropts.Cores {
	return vendoropts.Cores{Cube: npus.Chip().CubeCores, Vector: npus.Chip().VectorCores}
}

func init() {
	expose("set_options", func(a struct{ Values map[string]string }) ([]string, error) {
		return process.Options.Set(a.Values)
	})
	expose("get_option", func(a struct{ Name string }) (any, error) {
		var answer any
		if value, set := process.Options.Get(a.Name); set {
			answer = value
		}
		return answer, nil
	})
	exposeOnDevices("limit_cores", func(npus *device.Runtime, a quotaArguments) (struct{}, error) {
		return struct{}{}, process.Quotas.Limit(a.Scope, a.Request, coresOf(npus))
	})
	exposeOnDevices("core_limit", func(npus *device.Runtime, scope vendoropts.Scope) (vendoropts.Cores, error) {
		return process.Quotas.Get(scope, coresOf(npus)), nil
	})
	expose("reset_core_limit", func(scope vendoropts.Scope) (struct{}, error) {
		process.Quotas.Reset(scope)
		return struct{}{}, nil
	})
}
