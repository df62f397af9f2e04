package main

// #include "abi/device.h"
import "C"

import (
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"torchnpugo/npucore/device"
	"torchnpugo/npucore/settings"
)

var builtinDevices struct {
	starting sync.Mutex
	started  atomic.Pointer[device.Runtime]
}

// keptByC pins what C points to for the life of the process.
var keptByC runtime.Pinner

// startedDevices returns the built-in devices, or nil if nothing has started them.
func startedDevices() *device.Runtime { return builtinDevices.started.Load() }

// startDevices returns the built-in devices, starting them if need be. A failed
// start leaves nothing behind, so the user can mend a setting and try again.
func startDevices() (*device.Runtime, error) {
	if npus := startedDevices(); npus != nil {
		return npus, nil
	}
	builtinDevices.starting.Lock()
	defer builtinDevices.starting.Unlock()
	if npus := startedDevices(); npus != nil {
		return npus, nil
	}
	parsed, err := settings.Parse(environment())
	if err != nil {
		return nil, err
	}
	npus, err := device.Start(parsed)
	builtinDevices.started.Store(npus)
	return npus, err
}

// withDevices is the body of an export that needs the devices.
func withDevices(f func(*device.Runtime) error) (failure *C.npu_error) {
	defer contain(&failure)
	npus, err := startDevices()
	if err == nil {
		err = f(npus)
	}
	return export(err)
}

// exposeOnDevices is expose for a function that needs the devices.
func exposeOnDevices[A, R any](name string, f func(*device.Runtime, A) (R, error)) {
	expose(name, func(arguments A) (result R, err error) {
		npus, err := startDevices()
		if err != nil {
			return result, err
		}
		return f(npus, arguments)
	})
}

type deviceArgument struct {
	Device int `json:"device"`
}

func init() {
	exposeOnDevices("device_properties", func(npus *device.Runtime, a deviceArgument) (device.Properties, error) {
		return npus.Properties(a.Device)
	})
}

//export npuDeviceCount
func npuDeviceCount(count *C.int32_t) (failure *C.npu_error) {
	defer contain(&failure)
	machine, err := currentMachine()
	*count = C.int32_t(len(machine.Cards))
	return export(err)
}

//export npuDeviceStart
func npuDeviceStart(started *C.npu_started) *C.npu_error {
	return withDevices(func(npus *device.Runtime) error {
		startRecording(npus)
		started.device_count = C.int32_t(npus.Count())
		started.owners = (*C.uint8_t)(unsafe.SliceData(npus.Owners()))
		started.signals = signalsToC(npus)
		keptByC.Pin(npus.DropBox())
		started.drop_box = (*unsafe.Pointer)(unsafe.Pointer(npus.DropBox()))
		return nil
	})
}
