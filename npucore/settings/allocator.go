package settings

import (
	"fmt"
	"iter"
	"maps"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.uber.org/multierr"

	"torchnpugo/npucore/alloc"
)

// An option is one key of PYTORCH_NPU_ALLOC_CONF.
type option struct {
	accepted string
	apply    func(config *alloc.Config, value string) bool
}

func sets[T any](field func(*alloc.Config) *T, parse func(string) (T, bool), accepted string) option {
	return option{accepted, func(config *alloc.Config, text string) (ok bool) {
		*field(config), ok = parse(text)
		return ok
	}}
}

// checks is for a key that tunes the vendor's driver, and so changes nothing here.
func checks[T any](parse func(string) (T, bool), accepted string) option {
	return sets(func(*alloc.Config) *T { return new(T) }, parse, accepted)
}

const (
	trueOrFalse    = "True or False"
	wholeMegabytes = "a whole number of megabytes"
	mostMegabytes  = 1 << 30
)

var options = map[string]option{
	"max_split_size_mb":            sets(func(c *alloc.Config) *int64 { return &c.MaxSplitSize }, megabytes(20, mostMegabytes), wholeMegabytes+", 20 or more"),
	"max_non_split_rounding_mb":    sets(func(c *alloc.Config) *int64 { return &c.MaxNonSplitRounding }, megabytes(20, mostMegabytes), wholeMegabytes+", 20 or more"),
	"large_segment_size_mb":        sets(func(c *alloc.Config) *int64 { return &c.LargeSegment }, megabytes(11, mostMegabytes), wholeMegabytes+", over 10"),
	"segment_size_mb":              sets(func(c *alloc.Config) *int64 { return &c.LargeSegment }, megabytes(20, 512), wholeMegabytes+" from 20 to 512"),
	"expandable_segments":          sets(func(c *alloc.Config) *bool { return &c.Expandable }, parseSwitch, trueOrFalse),
	"per_process_memory_fraction":  sets(func(c *alloc.Config) *float64 { return &c.Fraction }, parseFraction, "a number from 0 to 1"),
	"garbage_collection_threshold": sets(func(c *alloc.Config) *float64 { return &c.CollectAbove }, parseThreshold, "a number above 0 and below 1"),
	"roundup_power2_divisions":     sets(func(c *alloc.Config) *alloc.Divisions { return &c.Divisions }, parseDivisions, "a power of two, or a list such as [256:1,512:2,>:4]"),

	"base_addr_aligned_kb":           checks(between(0, 16), "a whole number from 0 to 16"),
	"page_size":                      checks(func(text string) (string, bool) { return text, text == "1g" }, "1g"),
	"throw_on_npumalloc_oom":         checks(parseSwitch, trueOrFalse),
	"release_lock_on_npumalloc":      checks(parseSwitch, trueOrFalse),
	"multi_stream_lazy_reclaim":      checks(parseSwitch, trueOrFalse),
	"pin_memory_expandable_segments": checks(parseSwitch, trueOrFalse),
	"pinned_mem_register":            checks(parseSwitch, trueOrFalse),
	"pinned_use_background_threads":  checks(parseSwitch, trueOrFalse),
	"pinned_reserve_segment_size_mb": checks(megabytes(0, mostMegabytes), wholeMegabytes),
	"pinned_max_round_threshold_mb":  checks(megabytes(0, mostMegabytes), wholeMegabytes),
	"pinned_max_cached_size_mb":      checks(megabytes(0, mostMegabytes), wholeMegabytes),
}

const ownAllocatorVariable = "PYTORCH_NPU_ALLOC_CONF"

// allocator also returns the options as they were written.
func (r *reader) allocator() (alloc.Config, string) {
	const own, generic = ownAllocatorVariable, "PYTORCH_ALLOC_CONF"
	name := own
	if strings.TrimSpace(r.environment[own]) == "" {
		name = generic
	} else if strings.TrimSpace(r.environment[generic]) != "" {
		r.refuse(generic, "it to be unset, because "+own+" is set and Ascend takes only one of them")
	}
	config, err := Reconfigure(alloc.DefaultConfig(), name, r.environment[name])
	r.err = multierr.Append(r.err, err)
	read(r, "PYTORCH_NO_NPU_MEMORY_CACHING", &config.Uncached, parseSwitch, acceptedSwitch)
	return config, r.environment[name]
}

// A comma inside brackets belongs to its value.
var entryPattern = regexp.MustCompile(`(?:\[[^\]]*\]|[^,])+`)

func allocatorEntries(text string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for _, entry := range entryPattern.FindAllString(strings.Join(strings.Fields(text), ""), -1) {
			if key, value, _ := strings.Cut(entry, ":"); !yield(key, value) {
				return
			}
		}
	}
}

// Reconfigure applies text, in the form of PYTORCH_NPU_ALLOC_CONF, on top of
// config. An error calls the text by name.
func Reconfigure(config alloc.Config, name, text string) (alloc.Config, error) {
	changed := config
	for key, value := range allocatorEntries(strings.ToLower(text)) {
		option, known := options[key]
		if !known {
			keys := strings.Join(slices.Sorted(maps.Keys(options)), ", ")
			return config, invalid(name, text, fmt.Sprintf("key:value pairs with commas between them, and %.60q is not one of the keys %s", key, keys))
		}
		if !option.apply(&changed, value) {
			return config, invalid(name, text, key+" to be "+option.accepted)
		}
	}
	return changed, nil
}

func megabytes(least, most int) func(string) (int64, bool) {
	return func(text string) (int64, bool) {
		count, ok := between(least, most)(text)
		return int64(count) << 20, ok
	}
}

func parseFraction(text string) (float64, bool) {
	fraction, err := strconv.ParseFloat(text, 64)
	return fraction, err == nil && 0 <= fraction && fraction <= 1
}

func parseThreshold(text string) (float64, bool) {
	fraction, ok := parseFraction(text)
	return fraction, ok && fraction != 0 && fraction != 1
}

// parseDivisions reads one count for all sizes, or a list of megabytes:count.
// A count holds for the interval that starts at its size, and the first also
// for all below; ">" stands for the intervals from the last one named.
func parseDivisions(text string) (divisions alloc.Divisions, ok bool) {
	list, isList := strings.CutPrefix(text, "[")
	if !isList {
		list = ">:" + text
	} else if list, ok = strings.CutSuffix(list, "]"); !ok {
		return divisions, false
	}
	last := 0
	for position, entry := range strings.Split(list, ",") {
		size, countText, _ := strings.Cut(entry, ":")
		count, ok := between(0, 1<<20)(countText)
		if !ok || count&(count-1) != 0 {
			return divisions, false
		}
		from, to := last, len(divisions)-1
		if size != ">" {
			start, ok := between(1, mostMegabytes)(size)
			if !ok || start&(start-1) != 0 {
				return divisions, false
			}
			last = min(bits.Len(uint(start))-1, to)
			from, to = last, last
		}
		if position == 0 {
			from = 0
		}
		for interval := from; interval <= to; interval++ {
			divisions[interval] = int64(count)
		}
	}
	return divisions, true
}
