// Package vendoropts remembers the vendor's run-time options and core quotas.
//
// It checks each value as the vendor's package does and gives it back on
// request. They tune a compiler and silicon that the built-in device does not
// have, so only the compile mode counts here: some rules depend on it.
package vendoropts

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.uber.org/multierr"

	"torchnpugo/npucore/errkind"
)

// A rule says which values an option takes.
type rule struct {
	accepts func(value string) bool
	want    string
}

func oneOf(values ...string) rule {
	return rule{
		accepts: func(value string) bool { return slices.Contains(values, value) },
		want:    "['" + strings.Join(values, "', '") + "']",
	}
}

func between(low, high uint64) rule {
	return rule{
		accepts: func(value string) bool {
			n, err := strconv.ParseUint(value, 10, 64)
			return err == nil && low <= n && n <= high
		},
		want: "[" + strconv.FormatUint(low, 10) + ", " + strconv.FormatUint(high, 10) + "]",
	}
}

var onOff = oneOf("enable", "disable")

// An option with no rule takes any value, as on a card.
var rules = map[string]rule{
	"ACL_AICORE_NUM":                between(1, 32),
	"ACL_OP_COMPILER_CACHE_MODE":    oneOf("disable", "enable", "force"),
	"ACL_OP_DEBUG_LEVEL":            between(0, 4),
	"ACL_OP_SELECT_IMPL_MODE":       oneOf("high_performance", "high_precision"),
	"ACL_PRECISION_MODE":            oneOf("allow_fp32_to_fp16", "must_keep_origin_dtype"),
	"ALLOW_CONV_HF32":               onOff,
	"ALLOW_INTERNAL_FORMAT":         onOff,
	"ALLOW_MATMUL_HF32":             onOff,
	"CUBE_MATH_TYPE":                between(0, 4),
	"MM_BMM_ND_ENABLE":              onOff,
	"TORCH_NPU_USE_COMPATIBLE_IMPL": between(0, 1),
	"deterministic_level":           between(0, 3),
	"jitCompile":                    onOff,
	"op_timeout_ms":                 between(0, 1<<32-1),
	"task_queue":                    between(0, 2),
}

var deprecated = []string{"ACL_OPTYPELIST_FOR_IMPLMODE", "ACL_OP_SELECT_IMPL_MODE"}

// Store holds the options that have been set. The zero value is ready for use.
type Store struct {
	mu     sync.Mutex
	values map[string]string
}

// Set stores all of the values, or none if any is refused. It returns a
// warning for each deprecated option.
func (s *Store) Set(values map[string]string) (warnings []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if r, known := rules[name]; known && !r.accepts(values[name]) {
			err = multierr.Append(err, errkind.Value.Errorf(
				"value of %s should be in %s but got %s", name, r.want, values[name]))
		}
		if slices.Contains(deprecated, name) {
			warnings = append(warnings, name+" will be deprecated in a future version; leave it unset")
		}
	}
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = map[string]string{}
	}
	maps.Copy(s.values, values)
	return warnings, nil
}

// Get returns an option's value, and whether it has been set.
func (s *Store) Get(name string) (value string, set bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	value, set = s.values[name]
	return value, set
}

// CompilesOps reports whether JIT compilation is on.
func (s *Store) CompilesOps(byDefault bool) bool { return s.IsOn("jitCompile", byDefault) }

// IsOn reads an option that is a switch.
func (s *Store) IsOn(name string, byDefault bool) bool {
	if value, set := s.Get(name); set {
		return value == "enable" || value == "1"
	}
	return byDefault
}
