/* Device memory as a Python buffer, and the addresses of other buffers. */
#include "native.h"

struct device_memory {
    PyObject head;
    void *start;
    Py_ssize_t bytes;
};

static PyObject *allocate(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
    Py_ssize_t bytes;
    void *start;

    if (!PyArg_ParseTuple(arguments, "n", &bytes))
        return NULL;
    if (WITHOUT_GIL(aclrtMalloc(&start, bytes, ACL_MEM_MALLOC_HUGE_FIRST)))
        return PyErr_Format(PyExc_MemoryError, "%s", LcalGetLastError());

    struct device_memory *memory = (struct device_memory *)PyType_GenericAlloc(type, 0);
    if (!memory) {
        aclrtFree(start);
        return NULL;
    }
    memory->start = start;
    memory->bytes = bytes;
    return &memory->head;
}

static void release(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);

    aclrtFree(((struct device_memory *)self)->start);
    PyObject_Free(self);
    Py_DECREF(type);
}

static int get_buffer(PyObject *self, Py_buffer *view, int flags)
{
    const struct device_memory *memory = (struct device_memory *)self;

    return PyBuffer_FillInfo(view, self, memory->start, memory->bytes, 0, flags);
}

static PyObject *address(PyObject *Py_UNUSED(module), PyObject *buffer)
{
    void *start;

    return to_pointer(buffer, &start) ? PyLong_FromVoidPtr(start) : NULL;
}

int add_memory(PyObject *module)
{
    static PyMethodDef functions[] = {{"address", address, METH_O}, {NULL}};
    static PyType_Slot slots[] = {
        {Py_tp_new, allocate}, {Py_tp_dealloc, release}, {Py_bf_getbuffer, get_buffer}, {0}};
    static PyType_Spec spec = {"lccl._native.DeviceMemory", sizeof(struct device_memory), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    PyObject *type = PyType_FromSpec(&spec);
    int failed = PyModule_AddObjectRef(module, "DeviceMemory", type);

    Py_XDECREF(type);
    return failed || PyModule_AddFunctions(module, functions);
}
