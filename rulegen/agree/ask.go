// Package agree puts calls to op-plugin, the aclnn code and the manual pages together, and keeps as
// facts what they agree on.
package agree

import (
	"slices"

	"torchnpugo/rulegen/chip"
	"torchnpugo/rulegen/dtype"
	"torchnpugo/rulegen/manual"
	"torchnpugo/rulegen/opapi"
	"torchnpugo/rulegen/plugin"
	"torchnpugo/rulegen/trace"
)

// Function is an aclnn function that has both code and a page.
type Function struct {
	Repository, Folder string
	// Code is nil for a function that has only KernelDTypes.
	Code         *opapi.Function
	KernelDTypes dtype.Set
	Page         manual.Page
}

// Sources is all that has been read.
type Sources struct {
	Plugin    *plugin.Plugin
	Functions map[string]Function
}

type verdict uint8

const (
	doubtful verdict = iota
	accepted
	refused
)

// answer is what becomes of a call, and the aclnn function that decides it.
type answer struct {
	verdict
	function string
}

// subject is one overload on one family.
type subject struct {
	Sources
	kernel plugin.Kernel
	family chip.Family
}

// known holds what is known of some arguments, by name.
type known map[string]trace.Value

// ask follows a call. It is refused if every path meets a function whose code and page both refuse
// it. It is accepted if a page lists its dtype, and nothing on the way objects.
func (s subject) ask(given known) answer {
	arguments := make(trace.Arguments, len(s.kernel.Arguments))
	for i, argument := range s.kernel.Arguments {
		value, isGiven := given[argument.Name]
		if !isGiven {
			value = anyValue(argument)
		}
		arguments[i] = value
	}
	var refuser, lister string
	isDisputed := false
	survives := s.Plugin.Follow(s.kernel, s.family, arguments, func(name string, passed trace.Arguments) bool {
		function, isKnown := s.Functions[name]
		if !isKnown {
			return false
		}
		meeting := function.meet(s.family, passed)
		onPage := consultPage(meeting)
		if onPage == doubtful {
			return false
		}
		inCode := slices.ContainsFunc(meeting, func(p parameter) bool { return function.lacksDType(s.family, name, p) }) ||
			function.Code != nil && function.Code.Refuses(s.family, passed)
		isDisputed = isDisputed || inCode || onPage == refused
		if inCode && onPage == refused {
			refuser = name
			return true
		}
		lister = name
		return false
	})
	switch {
	case !survives && refuser != "":
		return answer{refused, refuser}
	case survives && lister != "" && !isDisputed:
		return answer{accepted, lister}
	}
	return answer{}
}

func anyValue(argument plugin.Argument) trace.Value {
	switch argument.Class {
	case plugin.Tensor:
		return trace.Value{Kind: trace.Tensor, Range: trace.Natural, Present: !argument.Optional, OnCard: argument.IsOut}
	case plugin.Scalar:
		return trace.Value{Kind: trace.Scalar}
	}
	return trace.Value{}
}

// parameter is a row of a page, and the tensor that is passed for it.
type parameter struct {
	manual.Parameter
	passed trace.Value
}

// meet pairs the page with those tensors that come from the arguments being asked about.
func (f Function) meet(family chip.Family, passed trace.Arguments) (meeting []parameter) {
	rows := f.Page.Parameters[family]
	for i, value := range passed {
		row := i
		if f.Code != nil && i < len(f.Code.Parameters) {
			if named := slices.IndexFunc(rows, func(p manual.Parameter) bool { return p.Name == f.Code.Parameters[i] }); named >= 0 {
				row = named
			} else if len(rows) != len(f.Code.Parameters) {
				continue
			}
		}
		if row < len(rows) && value.Traced && (value.Kind == trace.Tensor || value.Kind == trace.Tensors) {
			meeting = append(meeting, parameter{rows[row], value})
		}
	}
	return meeting
}

func (f Function) lacksDType(family chip.Family, name string, p parameter) bool {
	return f.Code == nil && p.passed.DType&^f.KernelDTypes != 0 || isRefusedUntraced(family, name, p.Name, p.passed.DType)
}

func consultPage(meeting []parameter) (said verdict) {
	for _, p := range meeting {
		one := p.passed.DType
		differs := func(other parameter) bool {
			return slices.Contains(p.SameAs, other.Name) && other.passed.DType&^one != 0
		}
		switch {
		case p.MaxRank > 0 && p.passed.Low > p.MaxRank:
			return refused
		case one == 0:
		case p.DTypes != 0 && p.DTypes&one == 0 || slices.ContainsFunc(meeting, differs):
			return refused
		case p.DTypes != 0:
			said = accepted
		}
	}
	return said
}
