// Package errkind labels errors with the kind of exception that a caller in
// another language should raise. It leaves the raising to that caller.
package errkind

import (
	"errors"
	"fmt"
)

// Kind selects an exception type. The values are those of npu_error_kind in
// pyext/abi/gate.h.
type Kind int32

// The kinds, each with the Python exception that it becomes.
const (
	Runtime     Kind = iota // RuntimeError
	Value                   // ValueError
	OutOfMemory             // torch.OutOfMemoryError
	Unsupported             // NotImplementedError
	Distributed             // torch.distributed.DistBackendError
)

type labelled struct {
	error
	kind Kind
}

func (l labelled) Unwrap() error { return l.error }

// Errorf is fmt.Errorf for an error of this kind.
func (k Kind) Errorf(format string, args ...any) error {
	return labelled{fmt.Errorf(format, args...), k}
}

// KindOf returns the outermost label on err, or Runtime if it has none.
func KindOf(err error) Kind {
	var l labelled
	if errors.As(err, &l) {
		return l.kind
	}
	return Runtime
}
