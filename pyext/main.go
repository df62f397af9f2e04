// Command pyext is the one cgo package. Built with -buildmode=c-shared, it is
// both a CPython extension module and the C ABI that shim calls (see abi).
// It converts arguments and errors, and leaves decisions to npucore and patches.
package main

/*
#cgo CFLAGS: -O2 -Wall
#include <stdlib.h>
#include "internal.h"
*/
import "C"

import (
	"fmt"
	"runtime/debug"
	"strings"
	"unsafe"

	"torchnpugo/npucore/errkind"
	"torchnpugo/npucore/session"
)

func main() {}

// process is all the state that this library has.
var process = session.New(environment)

// export converts err for a C caller, who frees it. Nil stays nil.
func export(err error) *C.npu_error {
	if err == nil {
		return nil
	}
	message := C.CString(strings.ReplaceAll(err.Error(), "\x00", `\0`))
	defer C.free(unsafe.Pointer(message))
	return C.npu_error_new(C.int32_t(errkind.KindOf(err)), message)
}

// contain turns a panic into the export's error. Every export defers it,
// because a panic that reaches C aborts the process.
func contain(failure **C.npu_error) {
	if cause := recover(); cause != nil {
		*failure = export(fmt.Errorf("internal error in torch_npu_go; please report it: %v\n%s", cause, debug.Stack()))
	}
}

// environment reads the process's environment as it is now. The os package
// has only a copy from when Go started, and misses changes to os.environ.
func environment() map[string]string {
	var size C.size_t
	entries := C.npu_copy_environment(&size)
	if entries == nil {
		panic("no memory for a copy of the environment")
	}
	defer C.free(unsafe.Pointer(entries))
	variables := map[string]string{}
	for entry := range strings.SplitSeq(C.GoStringN(entries, C.int(size)), "\x00") {
		if name, value, found := strings.Cut(entry, "="); found {
			variables[name] = value
		}
	}
	return variables
}
