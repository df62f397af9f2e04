package main

import (
	"torchnpugo/npucore/device"
	"torchnpugo/npucore/options"
)

var (
	optionStore options.Store
	coreQuotas  options.Quotas
)

type quotaArguments struct {
	options.Scope
	Request options.Cores `json:"request"`
}

func coresOf(npus *device.Runtime) options.Cores {
	return options.Cores{Cube: npus.Chip().CubeCores, Vector: npus.Chip().VectorCores}
}

func init() {
	expose("set_options", func(a struct{ Values map[string]string }) ([]string, error) {
		return optionStore.Set(a.Values)
	})
	expose("get_option", func(a struct{ Name string }) (any, error) {
		var answer any
		if value, set := optionStore.Get(a.Name); set {
			answer = value
		}
		return answer, nil
	})
	exposeOnDevices("limit_cores", func(npus *device.Runtime, a quotaArguments) (struct{}, error) {
		return struct{}{}, coreQuotas.Limit(a.Scope, a.Request, coresOf(npus))
	})
	exposeOnDevices("core_limit", func(npus *device.Runtime, scope options.Scope) (options.Cores, error) {
		return coreQuotas.Get(scope, coresOf(npus)), nil
	})
	expose("reset_core_limit", func(scope options.Scope) (struct{}, error) {
		coreQuotas.Reset(scope)
		return struct{}{}, nil
	})
}
