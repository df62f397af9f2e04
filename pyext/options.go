package main

import "torchnpugo/npucore/options"

var (
	optionStore options.Store
	coreQuotas  options.Quotas
)

type quotaArguments struct {
	options.Scope
	Chip    options.Cores `json:"chip"`
	Request options.Cores `json:"request"`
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
	expose("limit_cores", func(a quotaArguments) (struct{}, error) {
		return struct{}{}, coreQuotas.Limit(a.Scope, a.Request, a.Chip)
	})
	expose("core_limit", func(a quotaArguments) (options.Cores, error) {
		return coreQuotas.Get(a.Scope, a.Chip), nil
	})
	expose("reset_core_limit", func(scope options.Scope) (struct{}, error) {
		coreQuotas.Reset(scope)
		return struct{}{}, nil
	})
}
