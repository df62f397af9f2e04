package settings

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"torchnpugo/npucore/alloc"
	"torchnpugo/npucore/chips"
	"torchnpugo/npucore/findings"
)

// Occasion is when a card looks at a setting.
type Occasion string

// The occasions.
const (
	AtStart       Occasion = "start"
	AtGroup       Occasion = "group"       // when a process group is made
	AtReconfigure Occasion = "reconfigure" // in _set_allocator_settings
)

// A Check is a way in which a setting that works here stops a job on a card.
type Check struct {
	ID, Source string
	Occasion   Occasion
	// The variable, with a value that fails the check and one that passes. For AtReconfigure they are
	// arguments, and there is no variable.
	Variable, Bad, Good string

	families  []chips.Family // all, if empty
	remedy    string
	complaint func(given) string // empty if there is none
}

// given is what a check looks at.
type given struct {
	environment map[string]string
	options     string       // of the allocator, as the user wrote them
	allocator   alloc.Config // with those applied
}

const (
	allocatorSource = "torch_npu/csrc/core/npu/NPUAllocatorConfig.cpp"
	optionsSource   = "torch_npu/csrc/core/npu/register/OptionsManager.cpp"
)

var allChecks = slices.Concat(onBothAllocatorOccasions(Check{
	ID: "setting/expandable_segments", Source: allocatorSource,
	Bad: "expandable_segments:True,max_split_size_mb:256", Good: "expandable_segments:False",
	remedy: "Keep expandable_segments:True, which does more against fragmentation, and leave the other out.",
	complaint: func(g given) string {
		var others []string
		if g.allocator.MaxSplitSize != alloc.DefaultConfig().MaxSplitSize {
			others = append(others, "`max_split_size_mb`")
		}
		if g.allocator.CollectAbove != alloc.DefaultConfig().CollectAbove {
			others = append(others, "`garbage_collection_threshold`")
		}
		if !g.allocator.Expandable || others == nil {
			return ""
		}
		return strings.Join(others, " or ") + " cannot be enabled with `expandable_segments`."
	},
}), onBothAllocatorOccasions(Check{
	ID: "setting/allocator_spelling", Source: allocatorSource,
	Bad: "expandable_segments:false", Good: "expandable_segments:False",
	remedy: "Write keys in lower case, and switches as True or False.",
	complaint: func(g given) string {
		for key, value := range allocatorEntries(g.options) {
			if key != strings.ToLower(key) {
				return fmt.Sprintf("Unrecognized key '%s' in NPU allocator config.", key)
			}
			if options[key].accepted == trueOrFalse && value != "True" && value != "False" {
				return fmt.Sprintf("Expected a single True/False argument for %s, but got '%s'.", key, value)
			}
		}
		return ""
	},
}), []Check{
	{
		ID: "setting/allocator_key_at_run_time", Source: "torch_npu/csrc/core/npu/NPUCachingAllocator.cpp", Occasion: AtReconfigure,
		Bad: "garbage_collection_threshold:0.5", Good: "expandable_segments:False",
		remedy: "Put it in PYTORCH_NPU_ALLOC_CONF before the NPU starts.",
		complaint: func(g given) string {
			for key := range allocatorEntries(g.options) {
				if !slices.Contains(keysAtRunTime, strings.ToLower(key)) {
					return "torch_npu.npu.memory._set_allocator_settings() unsupported setting: " + key + "."
				}
			}
			return ""
		},
	},
	{
		ID: "setting/INF_NAN_MODE_ENABLE", Source: "torch_npu/csrc/core/npu/NpuVariables.cpp", Occasion: AtStart,
		Variable: "INF_NAN_MODE_ENABLE", Bad: "0", Good: "1", families: []chips.Family{chips.A2, chips.A3},
		remedy: "Unset it, or set INF_NAN_MODE_FORCE_DISABLE=1 as well.",
		complaint: func(g given) string {
			if mode, set := g.number("INF_NAN_MODE_ENABLE"); set && mode == 0 {
				if forced, _ := g.number("INF_NAN_MODE_FORCE_DISABLE"); forced == 0 {
					return "INF_NAN_MODE_ENABLE shouldn't be set to 0 on the current device."
				}
			}
			return ""
		},
	},
	withinRange(AtStart, optionsSource, "TASK_QUEUE_ENABLE", 0, 2),
	withinRange(AtStart, optionsSource, "ASCEND_GLOBAL_LOG_LEVEL", 0, 4),
	withinRange(AtStart, optionsSource, "ACL_DEVICE_SYNC_TIMEOUT", 1, math.MaxInt64),
	withinRange(AtGroup, optionsSource, "MULTI_STREAM_MEMORY_REUSE", 0, 3),
	withinRange(AtGroup, optionsSource, "HCCL_BUFFSIZE", 1, math.MaxInt64),
	// A card takes no less than 120 either, but tests of faults need short ones.
	withinRange(AtGroup, "docs/zh/user_guide/hccl_env in hicann/hccl at 09300b70", "HCCL_CONNECT_TIMEOUT", math.MinInt64, 7200),
})

// The newest release takes these. Older ones take only the first.
var keysAtRunTime = []string{
	"expandable_segments", "max_split_size_mb", "max_non_split_rounding_mb", "per_process_memory_fraction",
	"release_lock_on_npumalloc", "throw_on_npumalloc_oom", "pinned_max_round_threshold_mb", "pinned_max_cached_size_mb",
}

func onBothAllocatorOccasions(check Check) []Check {
	atStart, later := check, check
	atStart.Occasion, atStart.Variable, later.Occasion = AtStart, ownAllocatorVariable, AtReconfigure
	return []Check{atStart, later}
}

func withinRange(occasion Occasion, source, name string, least, most int64) Check {
	accepted, bad, good := fmt.Sprintf("from %d to %d", least, most), most+1, most
	if most == math.MaxInt64 {
		accepted, bad, good = fmt.Sprintf("of at least %d", least), least-1, 200
	} else if least == math.MinInt64 {
		accepted = fmt.Sprintf("of at most %d", most)
	} else {
		good = least + 1
	}
	return Check{
		ID: "setting/" + name, Source: source, Occasion: occasion, Variable: name, Bad: fmt.Sprint(bad), Good: fmt.Sprint(good),
		remedy: "Change it, or unset it.",
		complaint: func(g given) string {
			if value, set := g.number(name); !set || least <= value && value <= most {
				return ""
			}
			// The vendor then leaves the task queue's variable unread.
			if blocking, _ := g.number("ASCEND_LAUNCH_BLOCKING"); blocking != 0 && name == "TASK_QUEUE_ENABLE" {
				return ""
			}
			return fmt.Sprintf("%s should be a whole number %s, and is %.40q.", name, accepted, g.environment[name])
		},
	}
}

func (g given) number(name string) (value int64, set bool) {
	text := strings.TrimSpace(g.environment[name])
	return leadingNumber(text), text != ""
}

var leadingDigits = regexp.MustCompile(`^\s*([-+]?\d*)`)

// leadingNumber reads as the vendor does, with C's strtol: it stops at the first other character.
func leadingNumber(text string) int64 {
	value, _ := strconv.ParseInt(leadingDigits.FindStringSubmatch(text)[1], 10, 64) // 0, or the nearest
	return value
}

// Checks lists those that apply to a chip.
func Checks(chip chips.Chip) []Check {
	return slices.DeleteFunc(slices.Clone(allChecks), func(c Check) bool {
		return c.families != nil && !slices.Contains(c.families, chip.Family)
	})
}

func refusals(occasion Occasion, chip chips.Chip, g given) (found []findings.Finding) {
	for _, check := range Checks(chip) {
		if check.Occasion != occasion {
			continue
		}
		if complaint := check.complaint(g); complaint != "" {
			op := check.Variable
			if occasion == AtReconfigure {
				op = "_set_allocator_settings"
			}
			finding := findings.New(findings.Setting, op, check.ID, complaint)
			finding.Remedy = check.remedy
			found = append(found, finding)
		}
	}
	return found
}

// RefusalsOfGroup says what a card would refuse in the variables that a process group reads.
func RefusalsOfGroup(chip chips.Chip, environment map[string]string) []findings.Finding {
	return refusals(AtGroup, chip, given{environment: environment})
}

// RefusalsOfReconfigure says what a card would refuse in text, which Reconfigure has turned into config.
func RefusalsOfReconfigure(chip chips.Chip, text string, config alloc.Config) []findings.Finding {
	return refusals(AtReconfigure, chip, given{options: text, allocator: config})
}
