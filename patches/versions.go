package patches

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"torchnpugo/npucore/errkind"
)

// Versions is a range of releases of one Python distribution. It includes
// Since and excludes Before; an empty bound is open.
type Versions struct {
	Package string `json:"package"`
	Since   string `json:"since"`
	Before  string `json:"before"`
}

func since(release string) Versions  { return Versions{Since: release} }
func before(release string) Versions { return Versions{Before: release} }

// Contains reports whether an installed version is in the range. Only its
// release numbers count, so a nightly of 2.4 is taken to have what 2.4 has.
func (v Versions) Contains(version string) (bool, error) {
	installed := release(version)
	if installed == nil {
		return false, errkind.Value.Errorf("cannot read %q as a version of %s", version, v.Package)
	}
	tooOld := v.Since != "" && slices.Compare(installed, release(v.Since)) < 0
	tooNew := v.Before != "" && slices.Compare(installed, release(v.Before)) >= 0
	return !tooOld && !tooNew, nil
}

// String writes the range as pip would, or gives "" when it is unbounded.
func (v Versions) String() string {
	var bounds []string
	if v.Since != "" {
		bounds = append(bounds, ">="+v.Since)
	}
	if v.Before != "" {
		bounds = append(bounds, "<"+v.Before)
	}
	if bounds == nil {
		return ""
	}
	return v.Package + strings.Join(bounds, ",")
}

var releasePattern = regexp.MustCompile(`^v?(\d{1,9})(?:\.(\d{1,9}))?(?:\.(\d{1,9}))?(?:\.post(\d{1,9}))?`)

// release returns a version's major, minor, patch and post-release numbers, or nil.
func release(version string) []int {
	match := releasePattern.FindStringSubmatch(version)
	if match == nil {
		return nil
	}
	numbers := make([]int, 4)
	for i, digits := range match[1:] {
		numbers[i], _ = strconv.Atoi(digits) // a missing part is zero
	}
	return numbers
}
