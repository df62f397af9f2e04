package settings

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"go.uber.org/multierr"

	"torchnpugo/npucore/errkind"
)

// reader gathers every complaint, so that one run shows all that needs mending.
type reader struct {
	environment map[string]string
	warnings    []string
	err         error
}

// read parses a variable into *target. A blank variable counts as unset.
func read[T any](r *reader, name string, target *T, parse func(string) (T, bool), accepted string) {
	text := strings.TrimSpace(r.environment[name])
	if text == "" {
		return
	}
	if value, ok := parse(text); ok {
		*target = value
	} else {
		r.refuse(name, accepted)
	}
}

func (r *reader) refuse(name, accepted string) {
	r.err = multierr.Append(r.err, invalid(name, r.environment[name], accepted))
}

func invalid(name, value, accepted string) error {
	return errkind.Value.Errorf("%s=%.200q is not valid: expected %s", name, value, accepted)
}

const acceptedSwitch = "1, true, yes or on, or 0, false, no or off"

func parseSwitch(text string) (on, ok bool) {
	switch strings.ToLower(text) {
	case "1", "true", "yes", "on":
		return true, true
	case "0", "false", "no", "off":
		return false, true
	}
	return false, false
}

func between(least, most int) func(string) (int, bool) {
	return func(text string) (int, bool) {
		number, err := strconv.Atoi(text)
		return number, err == nil && least <= number && number <= most
	}
}

var sizePattern = regexp.MustCompile(`^(\d+\.?\d*(?:e\+?\d+)?|\.\d+)\s*(?:([kmgt])i?)?b?$`)

// parseSize reads every unit as a power of 1024, as cards are sold and as npu-smi prints.
func parseSize(text string) (int64, bool) {
	parts := sizePattern.FindStringSubmatch(strings.ToLower(strings.ReplaceAll(text, "_", "")))
	if parts == nil {
		return 0, false
	}
	bytes, err := strconv.ParseFloat(parts[1], 64)
	if parts[2] != "" {
		bytes = math.Ldexp(bytes, 10*(1+strings.Index("kmgt", parts[2])))
	}
	if err != nil || bytes >= math.MaxInt64 {
		return 0, false
	}
	return int64(bytes), true
}
