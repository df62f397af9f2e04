package patches

import (
	"regexp"
	"slices"
	"strings"
)

// ncclNames are the names under which PyTorch registers NCCL.
var ncclNames = []string{"nccl", "nccl2", "nccl-lazy", "nccl-legacy"}

var pairPattern = regexp.MustCompile(`^([a-z_]+):([\w-]+)$`)

// TranslateBackend rewrites a c10d backend string, "nccl" or pairs such as
// "cpu:gloo,cuda:nccl", for NPUs. A string that is malformed or has nothing to
// rewrite comes back as it is, so that PyTorch's errors quote what the user wrote.
func TranslateBackend(backend string) string {
	lower := strings.ToLower(backend) // as c10d does
	if slices.Contains(ncclNames, lower) {
		return "hccl"
	}
	var written, pairs []string
	served := map[string]string{}
	for pair := range strings.SplitSeq(lower, ",") {
		match := pairPattern.FindStringSubmatch(pair)
		if match == nil || slices.Contains(written, match[1]) {
			return backend
		}
		device, name := match[1], match[2]
		written = append(written, device)
		if device == "cuda" {
			device = "npu"
		}
		if device == "npu" && slices.Contains(ncclNames, name) {
			name = "hccl"
		}
		// A portable script lists both cuda and npu, which are now one device.
		if earlier, listed := served[device]; !listed {
			served[device] = name
			pairs = append(pairs, device+":"+name)
		} else if earlier != name {
			return backend
		}
	}
	if translated := strings.Join(pairs, ","); translated != lower {
		return translated
	}
	return backend
}
