package patches

import (
	"regexp"

	"torchnpugo/npucore/errkind"
)

var tagPattern = regexp.MustCompile(`^(cuda|npu)(:\d+)?$`)

// TwinTag gives the other spelling of a checkpoint's device tag: "npu:1" for
// "cuda:1", and the reverse. It gives "" for any other text.
func TwinTag(tag string) string {
	match := tagPattern.FindStringSubmatch(tag)
	switch {
	case match == nil:
		return ""
	case match[1] == "cuda":
		return "npu" + match[2]
	default:
		return "cuda" + match[2]
	}
}

// Placement is what FSDP knows when it chooses the device to compute on. Each
// field is a device with its index, or "" if there is none.
type Placement struct {
	Rank       int    `json:"rank"`
	DeviceID   string `json:"device_id"`
	Parameters string `json:"parameters"` // "" too if they are on the host
	Current    string `json:"current"`
}

// ComputeDevice is the device_id argument, else where the parameters are, else
// the current NPU. Like FSDP, it refuses parameters that contradict device_id.
func (p Placement) ComputeDevice() (string, error) {
	switch {
	case p.DeviceID != "" && p.Parameters != "" && p.DeviceID != p.Parameters:
		return "", errkind.Value.Errorf(
			"Inconsistent compute device and `device_id` on rank %d: %s vs %s. "+
				"Leave the module on the CPU, or pass the device that it is on",
			p.Rank, p.Parameters, p.DeviceID)
	case p.DeviceID != "":
		return p.DeviceID, nil
	case p.Parameters != "":
		return p.Parameters, nil
	default:
		return p.Current, nil
	}
}
