package patches

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// derivedVariable records the values that Derive set. A child process inherits
// them, and could otherwise not tell them from the user's own, which always win.
const derivedVariable = "TORCH_NPU_GO_DERIVED"

// A counterpart is an Ascend variable that follows CUDA's or NCCL's.
type counterpart struct {
	name   string
	from   []string // the first that is set counts
	unless string   // another way for the user to choose the same thing
	// A row is for the releases with one feature, or for those without one.
	with, without feature
	// convert gives the counterpart's value, if it should have one, and a warning.
	convert func(value string, release Release) (converted string, ok bool, warning string)
}

var counterparts = slices.Concat(
	[]counterpart{
		{name: "ASCEND_RT_VISIBLE_DEVICES", from: []string{"CUDA_VISIBLE_DEVICES"}, convert: visibleDevices},
		{name: "ASCEND_LAUNCH_BLOCKING", from: []string{"CUDA_LAUNCH_BLOCKING"}, convert: onOrOff},
		{
			name: "PYTORCH_NPU_ALLOC_CONF", from: []string{"PYTORCH_CUDA_ALLOC_CONF"},
			unless: "PYTORCH_ALLOC_CONF", with: genericAllocatorName, convert: allocatorOptions,
		},
		{
			name: "PYTORCH_NPU_ALLOC_CONF", from: []string{"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"},
			without: genericAllocatorName, convert: allocatorOptions,
		},
		{name: "PYTORCH_NO_NPU_MEMORY_CACHING", from: []string{"PYTORCH_NO_CUDA_MEMORY_CACHING"}, convert: onOrOff},
		{name: "HCCL_SOCKET_IFNAME", from: []string{"NCCL_SOCKET_IFNAME"}, convert: verbatim},
	},
	watchdogSwitch("BLOCKING_WAIT"),
	watchdogSwitch("ASYNC_ERROR_HANDLING"),
	watchdogSwitch("DESYNC_DEBUG"),
)

func watchdogSwitch(suffix string) []counterpart {
	from := []string{"TORCH_NCCL_" + suffix, "NCCL_" + suffix}
	return []counterpart{
		{name: "TORCH_HCCL_" + suffix, from: from, unless: "HCCL_" + suffix, with: prefixedWatchdog, convert: onOrOff},
		{name: "HCCL_" + suffix, from: from, without: prefixedWatchdog, convert: onOrOff},
	}
}

func (c counterpart) isFor(release Release) bool {
	return (c.with == "" || release.has(c.with)) && (c.without == "" || !release.has(c.without))
}

// FollowedVariables lists the variables whose change calls for another Derive.
func FollowedVariables() []string {
	var names []string
	for _, c := range counterparts {
		names = append(names, c.from...)
	}
	return names
}

// Changes are edits to an environment. A nil value unsets its variable.
type Changes struct {
	Variables map[string]*string `json:"variables"`
	Warnings  []string           `json:"warnings"`
}

// Derive brings Ascend's variables into line with CUDA's and NCCL's.
// It sets only what the release reads and accepts.
func Derive(environment map[string]string, release Release) Changes {
	changes := Underive(environment)
	record := url.Values{}
	for _, c := range counterparts {
		_, present := environment[c.name]
		_, derived := changes.Variables[c.name]
		_, overruled := environment[c.unless]
		source := slices.IndexFunc(c.from, func(name string) bool { _, set := environment[name]; return set })
		if !c.isFor(release) || present && !derived || c.unless != "" && overruled || source < 0 {
			continue
		}
		name := c.from[source]
		value, ok, warning := c.convert(strings.TrimSpace(environment[name]), release)
		if warning != "" {
			changes.Warnings = append(changes.Warnings, fmt.Sprintf("%s=%q: %s", name, environment[name], warning))
		}
		if ok {
			changes.Variables[c.name] = &value
			record.Set(c.name, value)
		}
	}
	if encoded := record.Encode(); encoded != "" {
		changes.Variables[derivedVariable] = &encoded
	}
	return changes
}

// Underive unsets what Derive set, but for values that have been changed since.
func Underive(environment map[string]string) Changes {
	changes := Changes{Variables: map[string]*string{derivedVariable: nil}}
	record, _ := url.ParseQuery(environment[derivedVariable]) // what is unreadable is not ours
	for _, c := range counterparts {
		if value, set := environment[c.name]; set && slices.Contains(record[c.name], value) {
			changes.Variables[c.name] = nil
		}
	}
	return changes
}

func verbatim(value string, _ Release) (string, bool, string) { return value, value != "", "" }

// onOrOff reduces NCCL's numbered modes to the two that Ascend accepts.
func onOrOff(value string, _ Release) (string, bool, string) {
	if slices.Contains([]string{"0", "n", "no", "f", "false", "off"}, strings.ToLower(value)) {
		return "0", true, ""
	}
	return "1", value != "", ""
}

func visibleDevices(value string, release Release) (string, bool, string) {
	var ids []int
	for word := range strings.SplitSeq(value, ",") {
		word = strings.TrimSpace(word)
		id, err := strconv.Atoi(word)
		if word == "" || id < 0 {
			break // CUDA's list ends here too
		}
		if err != nil {
			return "", false, "only numbers can name NPUs, so it is ignored; set ASCEND_RT_VISIBLE_DEVICES"
		}
		ids = append(ids, id)
	}
	if ids == nil {
		// Hiding every GPU asks for the CPU, which is where the built-in NPU computes.
		return "", release.Runtime == Vendor, ""
	}
	ascending := slices.Compact(slices.Sorted(slices.Values(ids)))
	words := make([]string, len(ascending))
	for i, id := range ascending {
		words[i] = strconv.Itoa(id)
	}
	list := strings.Join(words, ",")
	if !slices.Equal(ids, ascending) {
		return list, true, "Ascend's ids must ascend, so the NPUs are " + list + " in that order"
	}
	return list, true, ""
}

// sharedAllocatorKeys mean the same to both allocators. Ascend's refuses a key that it does not know.
var sharedAllocatorKeys = map[string]feature{
	"expandable_segments":          everywhere,
	"garbage_collection_threshold": everywhere,
	"max_split_size_mb":            everywhere,
	"max_non_split_rounding_mb":    nonSplitRounding,
	"per_process_memory_fraction":  memoryFraction,
	"roundup_power2_divisions":     power2Divisions,
}

// Every release refuses these beside expandable_segments:True, which does more against fragmentation.
var notWithExpandableSegments = []string{"garbage_collection_threshold", "max_split_size_mb"}

func allocatorOptions(value string, release Release) (string, bool, string) {
	options := splitOutsideBrackets(strings.ReplaceAll(value, " ", ""))
	expandable := slices.ContainsFunc(options, func(option string) bool {
		return strings.EqualFold(option, "expandable_segments:True")
	})
	var kept, dropped []string
	for _, option := range options {
		key, _, _ := strings.Cut(option, ":")
		needs, shared := sharedAllocatorKeys[key]
		switch {
		case !shared:
			dropped = append(dropped, key)
		case !release.has(needs):
			dropped = append(dropped, key+" (not in torch_npu "+release.Version+")")
		case expandable && slices.Contains(notWithExpandableSegments, key):
			dropped = append(dropped, key+" (refused beside expandable_segments)")
		default:
			kept = append(kept, option)
		}
	}
	warning := ""
	if dropped != nil {
		warning = "the NPU's allocator goes without " + strings.Join(dropped, ", ")
	}
	return strings.Join(kept, ","), kept != nil, warning
}

// splitOutsideBrackets splits at commas, but keeps a list such as [256:1,>:2] whole.
func splitOutsideBrackets(text string) []string {
	var parts []string
	open := false
	for piece := range strings.SplitSeq(text, ",") {
		if open {
			parts[len(parts)-1] += "," + piece
		} else if piece != "" {
			parts = append(parts, piece)
		}
		open = (open || strings.Contains(piece, "[")) && !strings.Contains(piece, "]")
	}
	return parts
}
