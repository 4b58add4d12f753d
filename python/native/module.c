#include "native.h"

int to_pointer(PyObject *object, void *pointer)
{
    void **result = pointer;
    Py_buffer view;

    *result = NULL;
    if (PyLong_Check(object)) {
        *result = PyLong_AsVoidPtr(object);
        return *result || !PyErr_Occurred();
    }
    if (object == Py_None)
        return 1;
    if (PyObject_GetBuffer(object, &view, PyBUF_FULL_RO) != 0)
        return 0;
    *result = view.buf;
    PyBuffer_Release(&view);
    return 1;
}

PyMODINIT_FUNC PyInit__native(void)
{
    static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "lccl._native", NULL, -1};
    PyObject *module = PyModule_Create(&definition);

    if (module && (add_calls(module) || add_jax(module) || add_life(module) || add_memory(module)))
        Py_CLEAR(module);
    return module;
}
