package main

// #include "abi/gate.h"
import "C"

import (
	"encoding/json"
	"fmt"
	"strings"

	"torchnpugo/npucore/errkind"
)

// exposed is written only by init functions.
var exposed = map[string]func(arguments string) (any, error){}

// expose lets Python run f as core.call(name, **arguments), where the keywords
// are the JSON fields of A. It suits everything that is not on the path of an
// op or a collective. f must not block: Ctrl-C waits for it.
func expose[A, R any](name string, f func(A) (R, error)) {
	if _, taken := exposed[name]; taken {
		panic("exposed twice: " + name)
	}
	exposed[name] = func(text string) (any, error) {
		var arguments A
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&arguments); err != nil {
			return nil, errkind.Value.Errorf("bad argument to %s: %w", name, err)
		}
		return f(arguments)
	}
}

//export npuCall
func npuCall(name, arguments *C.char, result **C.char) (failure *C.npu_error) {
	defer contain(&failure)
	f, found := exposed[C.GoString(name)]
	if !found {
		return export(fmt.Errorf("the Go core has no function %q; reinstall torch_npu_go", C.GoString(name)))
	}
	value, err := f(C.GoString(arguments))
	if err != nil {
		return export(err)
	}
	text, err := json.Marshal(value)
	if err != nil {
		return export(err)
	}
	*result = C.CString(string(text))
	return nil
}
