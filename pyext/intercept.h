#pragma once

#include <Python.h>

// intercept(target, handler, keyword, values) has handler(self, args, kwargs) answer each call of
// the target whose keyword is one of the values, or with no keyword every call. If it returns
// NotImplemented, the call goes on. A handler of None ends that.
PyObject* npu_intercept(PyObject* module, PyObject* args);
