package main

/*
#include <stdlib.h>
#include "abi/hccl.h"

// cgo cannot call through a function pointer.
typedef const npu_hccl_host_api* host_api;
static npu_error* host_set(host_api f, void* host, char* key, void* value, size_t bytes) { return f->set(host, key, value, bytes); }
static npu_error* host_get(host_api f, void* host, char* key, npu_hccl_buffer* value) { return f->get(host, key, value); }
static npu_error* host_add(host_api f, void* host, char* key, int64_t amount, int64_t* sum) { return f->add(host, key, amount, sum); }
static npu_error* host_dial(host_api f, void* host, int32_t peer, char* name, int64_t timeout_ms, void** conn) { return f->dial(host, peer, name, timeout_ms, conn); }
static void host_cancel(host_api f, void* host) { f->cancel(host); }
static void host_release(host_api f, void* host) { f->release(host); }
static npu_error* conn_send(host_api f, void* conn, void* frame, size_t bytes) { return f->send(conn, frame, bytes); }
static npu_error* conn_receive(host_api f, void* conn, void* buffer, size_t bytes) { return f->receive(conn, buffer, bytes); }
static void conn_interrupt(host_api f, void* conn) { f->interrupt(conn); }
static void conn_close(host_api f, void* conn) { f->close(conn); }
static npu_error* copy_run(npu_hccl_copy c) { return c.run(c.context); }
*/
import "C"

import (
	"errors"
	"time"
	"unsafe"

	"torchnpugo/npucore/transport/wire"
)

// shimHost is a collective.Host that shim implements with c10d's store and Gloo.
type shimHost struct {
	api  *C.npu_hccl_host_api
	host unsafe.Pointer
}

func (h shimHost) Set(key string, value []byte) error {
	return adopt(C.host_set(h.api, h.host, terminated(key), unsafe.Pointer(&value[0]), C.size_t(len(value))))
}

func (h shimHost) Get(key string) ([]byte, error) {
	var value C.npu_hccl_buffer
	if err := adopt(C.host_get(h.api, h.host, terminated(key), &value)); err != nil || value.data == nil {
		return nil, err
	}
	defer C.free(value.data)
	return C.GoBytes(value.data, C.int(value.bytes)), nil
}

func (h shimHost) Add(key string, amount int64) (int64, error) {
	var sum C.int64_t
	err := adopt(C.host_add(h.api, h.host, terminated(key), C.int64_t(amount), &sum))
	return int64(sum), err
}

func (h shimHost) Dial(peer int, name string, timeout time.Duration) (wire.Conn, error) {
	var conn unsafe.Pointer
	if err := adopt(C.host_dial(h.api, h.host, C.int32_t(peer), terminated(name), C.int64_t(timeout.Milliseconds()), &conn)); err != nil {
		return nil, err
	}
	return shimConn{h.api, conn}, nil
}

func (h shimHost) Cancel()  { C.host_cancel(h.api, h.host) }
func (h shimHost) Release() { C.host_release(h.api, h.host) }

// shimConn is a wire.Conn. Shim lets go of a frame before it returns.
type shimConn struct {
	api  *C.npu_hccl_host_api
	conn unsafe.Pointer
}

func (c shimConn) Send(frame []byte) error {
	return adopt(C.conn_send(c.api, c.conn, unsafe.Pointer(&frame[0]), C.size_t(len(frame))))
}

func (c shimConn) Receive(buffer []byte) error {
	return adopt(C.conn_receive(c.api, c.conn, unsafe.Pointer(&buffer[0]), C.size_t(len(buffer))))
}

func (c shimConn) Interrupt() { C.conn_interrupt(c.api, c.conn) }
func (c shimConn) Close()     { C.conn_close(c.api, c.conn) }

// terminated makes a C string that lasts for one call.
func terminated(text string) *C.char {
	return (*C.char)(unsafe.Pointer(&append([]byte(text), 0)[0]))
}

// adopt converts an error from shim, and frees it.
func adopt(failure *C.npu_error) error {
	if failure == nil {
		return nil
	}
	defer C.free(unsafe.Pointer(failure))
	return errors.New(C.GoString(failure.message))
}

func copyFromC(c C.npu_hccl_copy) func() error {
	if c.run == nil {
		return nil
	}
	return func() error { return adopt(C.copy_run(c)) }
}
