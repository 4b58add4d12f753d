/* lccl._native binds the C library on Python's stable ABI. _native.pyi has its Python side. Handles
 * and addresses are Python ints, and the library's result codes are returned, not raised. */
#ifndef NATIVE_H
#define NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <lcal_ext.h>
#include <string.h>

/* Each adds its part to the module, and returns -1 with an exception set if it cannot. */
int add_calls(PyObject *module);
int add_jax(PyObject *module);
int add_life(PyObject *module);
int add_memory(PyObject *module);

/* A converter for PyArg_ParseTuple's "O&". It takes an int, None, or a buffer that the caller keeps
 * alive, and gives 0 on an error. */
int to_pointer(PyObject *object, void *pointer);

/* Makes a call that may block, while other threads run. */
#define WITHOUT_GIL(call)                                                                          \
    __extension__({                                                                                \
        PyThreadState *thread_ = PyEval_SaveThread();                                              \
        int code_ = (call);                                                                        \
        PyEval_RestoreThread(thread_);                                                             \
        code_;                                                                                     \
    })

#endif
