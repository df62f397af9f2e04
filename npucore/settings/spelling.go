package settings

import (
	"maps"
	"slices"
	"strings"
)

const ownPrefix = "TORCH_NPU_GO_"

var ownNames = []string{"CHIP", "CUDA", "DEVICES", "MEMORY", "RUNTIME", "STRICT", "WORKAROUNDS"}

// pointOutMisspellings warns of a variable that was probably meant to be one of
// ours. Other unknown names pass, since other parts of the project have their own.
func (r *reader) pointOutMisspellings() {
	for _, variable := range slices.Sorted(maps.Keys(r.environment)) {
		name, isOurs := strings.CutPrefix(strings.ToUpper(variable), ownPrefix)
		if !isOurs {
			continue
		}
		for _, known := range ownNames {
			if variable != ownPrefix+known && resembles(name, known) {
				r.warn(variable, "is not a setting: did you mean %s%s?", ownPrefix, known)
			}
		}
	}
}

// resembles allows extra words or letters at the ends, a cut-off end, and letters out of order.
func resembles(name, known string) bool {
	letters := func(word string) []byte { return slices.Sorted(slices.Values([]byte(word))) }
	return strings.Contains(name, known) || len(name) >= 3 && strings.HasPrefix(known, name) ||
		slices.Equal(letters(name), letters(known))
}
