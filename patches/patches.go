// Package patches holds the tables that make CUDA code run on NPUs and that
// mend FSDP, DeepSpeed and Megatron, with the pure functions that their entries rely on.
// It only describes changes: the Python package torch_npu_go.patches makes them.
package patches

import (
	"slices"
	"strings"
)

// Action says how an entry changes its target.
type Action string

// The actions. Source is the entry's field of that name.
const (
	// Alias makes the target the very object that Source names.
	Alias Action = "alias"
	// Fit is Alias under the target's own signature. An argument that Source lacks
	// raises unless it has its default, or the entry lists it as Tuning or Moot.
	// Where an Optional entry has no source, the target raises that it is unsupported.
	Fit Action = "fit"
	// Answer runs Source for the entry's Callers, and the original for all others.
	Answer Action = "answer"
	// Translate rewrites the entry's Arguments, and no others, before the original runs.
	Translate Action = "translate"
	// Wrap replaces the target with what Source makes of it.
	Wrap Action = "wrap"
	// Install enters Source(target), a context manager that undoes its own change.
	Install Action = "install"
	// Supply lets the user's code import the stand-in for the package that is the entry's Name.
	Supply Action = "supply"
)

// Kind says what an argument holds, and so how Translate rewrites it.
type Kind string

// The kinds of argument.
const (
	DeviceType  Kind = "device_type"
	DeviceIndex Kind = "device_index"
	Backend     Kind = "backend"
	MapLocation Kind = "map_location"
	Activities  Kind = "activities"
)

// Presence says what it means when an entry's target or source is missing.
type Presence string

// The presences. The zero value makes a missing name an error.
const (
	// Optional names come and go between releases, and are reported as absent.
	Optional Presence = "optional"
	// Created is like Optional, but adds the target to the builds that lack it.
	Created Presence = "created"
)

// Runtime names an implementation of torch_npu. The zero value stands for both.
type Runtime string

// The runtimes.
const (
	Builtin Runtime = "builtin"
	Vendor  Runtime = "vendor"
)

// Entry is one change to one Python object. Target and Source have the form
// "module:attribute.path"; a Source that starts with a dot is in
// torch_npu_go.patches. An entry waits until its target's module is imported.
type Entry struct {
	Name      string          `json:"name"` // unique in its group; by default the dotted Target
	Group     string          `json:"group"`
	Area      string          `json:"area"`
	Target    string          `json:"target"`
	Action    Action          `json:"action"`
	Source    string          `json:"source"`
	Arguments map[string]Kind `json:"arguments"`
	// Fallback takes the place of Source in the releases that lack that.
	Fallback string `json:"fallback"`
	// Renamed gives the NPU's name for each of CUDA's parameters that has another.
	Renamed map[string]string `json:"renamed"`
	// Tuning parameters change no result, so Fit may drop them with a warning.
	Tuning []string `json:"tuning"`
	// Moot parameters make no difference on an NPU, so Fit may drop them in silence.
	Moot []string `json:"moot"`
	// Callers are the modules that Answer answers. None means the user's code:
	// every module outside NPUAware.
	Callers  []string `json:"callers"`
	Versions Versions `json:"versions"`
	Runtime  Runtime  `json:"runtime"`
	Presence Presence `json:"presence"`
	// A group is not applied without its Essential entries. Any other entry that
	// fails is left out, with a warning.
	Essential bool   `json:"essential"`
	Reason    string `json:"reason"`
}

type area struct {
	group, title string
	entries      []Entry
}

// Table returns every entry, in the order in which they are applied.
func Table() []Entry {
	var table []Entry
	for _, a := range []area{
		{"cuda", "Device strings", essential(deviceStrings())},
		{"cuda", "Environment", essential(environmentVariables())},
		{"cuda", "Is this CUDA?", questions()},
		{"cuda", "torch.cuda", cudaNamespace()},
		{"cuda", "Tensors and checkpoints", tensors()},
		{"cuda", "Mixed precision", mixedPrecision()},
		{"cuda", "TF32", tf32()},
		{"cuda", "Distributed", distributed()},
		{"cuda", "Profiling", profiling()},
		{"cuda", "Custom ops", customOps()},
		{"cuda", "Compilers", compilers()},
		{"cuda", "Stand-ins", slices.Concat(standIns(), besideStandIns())},
		{"workarounds", "Workarounds", workarounds()},
		{"device", "The built-in device", builtinDevice()},
		{"device", "Higher-order ops", higherOrderOps()},
		{"device", "Triton", triton()},
		{"runtime", "The built-in torch_npu", essential(builtinTorchNPU())},
		{"runtime", "The built-in hccl", essential(builtinHCCL())},
		{"runtime", "The built-in runtime on torch 2.0", essential(builtinOnTorch20())},
		{"fsdp", "FSDP", essential(fsdp())},
		{"deepspeed", "DeepSpeed", deepSpeed()},
		{"megatron", "Megatron", megatron()},
		{"plan", "A plan's absent ranks", absentRanks()},
		{"plan", "A plan's steps", plannedSteps()},
		{"plan", "A plan's offloaded optimizers", plannedOffload()},
		{"plan", "A plan's checkpoints", plannedCheckpoints()},
		{"plan", "A plan's weights", plannedWeights()},
	} {
		for _, entry := range a.entries {
			entry.Group, entry.Area = a.group, a.title
			if entry.Name == "" {
				entry.Name = dotted(entry.Target)
			}
			if entry.Versions.Package == "" {
				entry.Versions.Package = "torch"
			}
			table = append(table, entry)
		}
	}
	return table
}

func dotted(reference string) string { return strings.Replace(reference, ":", ".", 1) }

// each returns a copy of the pattern for every name in a space-separated list,
// with the name in place of the "*" in its name, target and source.
func each(names string, pattern Entry) []Entry {
	var entries []Entry
	for name := range strings.FieldsSeq(names) {
		entry := pattern
		entry.Name = strings.Replace(pattern.Name, "*", name, 1)
		entry.Target = strings.Replace(pattern.Target, "*", name, 1)
		entry.Source = strings.Replace(pattern.Source, "*", name, 1)
		entries = append(entries, entry)
	}
	return entries
}

func essential(entries []Entry) []Entry {
	for i := range entries {
		entries[i].Essential = true
	}
	return entries
}

// alsoIn repeats entries for a second module that holds the same names.
func alsoIn(module string, entries []Entry) []Entry {
	copies := slices.Clone(entries)
	for i := range copies {
		_, path, _ := strings.Cut(copies[i].Target, ":")
		copies[i].Target = module + ":" + path
	}
	return slices.Concat(entries, copies)
}
