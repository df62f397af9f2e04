// Lets Python see some calls of a function or method that is written in C. The object stays the
// same, since __torch_function__, dynamo and TorchScript all know torch's functions by identity,
// and other calls never enter Python. Everything here runs under the GIL.
#define Py_LIMITED_API 0x030A0000
#include "intercept.h"

#include <stdbool.h>

// The stable ABI hides these layouts, which are the same from CPython 3.9 on.
typedef PyObject* vector_call(PyObject*, PyObject* const*, size_t, PyObject*);

typedef struct function_object {
  PyObject_HEAD PyMethodDef* definition;
  PyObject *self, *module, *weak_references;
  vector_call* call;  // NULL for one that takes a tuple and a dict
} function_object;

typedef struct method_object {
  PyObject_HEAD PyObject *type, *name, *qualified_name;
  PyMethodDef* definition;
} method_object;

typedef struct interception {
  PyObject *target, *handler, *keyword, *values;
  PyCFunctionWithKeywords original;
} interception;

enum { METHODS = 20, ALL = 40 };

// Methods come first. An entry keeps its target for good, since a call may be on its way in.
static interception interceptions[ALL];

static bool is_wanted(const interception* it, PyObject* kwargs) {
  if (it->handler == NULL || it->keyword == Py_None) {
    return it->handler != NULL;
  }
  PyObject* value = kwargs == NULL ? NULL : PyDict_GetItem(kwargs, it->keyword);
  for (Py_ssize_t i = 0; value != NULL && i < PyTuple_Size(it->values); i++) {
    if (PyTuple_GetItem(it->values, i) == value) {
      return true;
    }
  }
  return false;
}

static PyObject* run(const interception* it, PyObject* self, PyObject* args, PyObject* kwargs) {
  if (is_wanted(it, kwargs)) {
    PyObject* handler = Py_NewRef(it->handler);
    PyObject* result = PyObject_CallFunctionObjArgs(handler, self ? self : Py_None, args,
                                                    kwargs ? kwargs : Py_None, NULL);
    Py_DECREF(handler);
    if (result != Py_NotImplemented) {
      return result;
    }
    Py_DECREF(result);
  }
  return it->original(self, args, kwargs);
}

// A method is bound anew for each call, so only its definition lasts, and that has no closure.
// clang-format off
#define EACH_METHOD(_) _(0) _(1) _(2) _(3) _(4) _(5) _(6) _(7) _(8) _(9) \
  _(10) _(11) _(12) _(13) _(14) _(15) _(16) _(17) _(18) _(19)
// clang-format on
#define DEFINE(i)                                                                     \
  static PyObject* run_method_##i(PyObject* self, PyObject* args, PyObject* kwargs) { \
    return run(&interceptions[i], self, args, kwargs);                                \
  }
#define NAME(i) run_method_##i,
EACH_METHOD(DEFINE)
static const PyCFunctionWithKeywords method_runners[METHODS] = {EACH_METHOD(NAME)};

// A function's definition must stay, since its hash comes from that.
static PyObject* run_function(PyObject* function, PyObject* const* values, size_t count_and_flag,
                              PyObject* names) {
  const interception* it = &interceptions[METHODS];
  while (it->target != function) {
    it++;
  }
  const Py_ssize_t count = (Py_ssize_t)(count_and_flag & (size_t)PY_SSIZE_T_MAX);
  PyObject *args = PyTuple_New(count), *kwargs = names == NULL ? NULL : PyDict_New();
  bool is_whole = args != NULL && (names == NULL || kwargs != NULL);
  for (Py_ssize_t i = 0; is_whole && i < count; i++) {
    PyTuple_SetItem(args, i, Py_NewRef(values[i]));
  }
  for (Py_ssize_t i = 0; is_whole && names != NULL && i < PyTuple_Size(names); i++) {
    is_whole = PyDict_SetItem(kwargs, PyTuple_GetItem(names, i), values[count + i]) == 0;
  }
  PyObject* result = is_whole ? run(it, PyCFunction_GetSelf(function), args, kwargs) : NULL;
  Py_XDECREF(args);
  Py_XDECREF(kwargs);
  return result;
}

static PyObject* refuse(const char* why) {
  PyErr_SetString(PyExc_TypeError, why);
  return NULL;
}

static void replace(PyObject** slot, PyObject* value) {
  PyObject* old = *slot;
  *slot = Py_XNewRef(value);
  Py_XDECREF(old);
}

PyObject* npu_intercept(PyObject* module, PyObject* args) {
  PyObject *target, *handler, *keyword, *values;
  if (!PyArg_ParseTuple(args, "OOOO!", &target, &handler, &keyword, &PyTuple_Type, &values)) {
    return NULL;
  }
  const bool is_method = Py_TYPE(target) == &PyMethodDescr_Type;
  if (!is_method && Py_TYPE(target) != &PyCFunction_Type) {
    return refuse("it is not written in C");
  }
  PyMethodDef* definition =
      is_method ? ((method_object*)target)->definition : ((function_object*)target)->definition;
  if ((definition->ml_flags & ~METH_STATIC) != (METH_VARARGS | METH_KEYWORDS)) {
    return refuse("it does not take a tuple and a dict");
  }
  int i = is_method ? 0 : METHODS;
  while (interceptions[i].target != NULL && interceptions[i].target != target) {
    if (++i == (is_method ? METHODS : ALL)) {
      return refuse("too many functions are intercepted");
    }
  }
  interception* it = &interceptions[i];
  if (it->target == NULL) {
    it->target = Py_NewRef(target);
    it->original = (PyCFunctionWithKeywords)(void (*)(void))definition->ml_meth;
  }
  const bool is_on = handler != Py_None;
  replace(&it->keyword, keyword);
  replace(&it->values, values);
  replace(&it->handler, is_on ? handler : NULL);
  if (is_method) {
    definition->ml_meth = (PyCFunction)(void (*)(void))(is_on ? method_runners[i] : it->original);
  } else {
    ((function_object*)target)->call = is_on ? run_function : NULL;
  }
  return Py_NewRef(Py_None);
}
