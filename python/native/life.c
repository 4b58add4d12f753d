/* Making, inspecting and ending communicators and streams. What makes a thing gives a pair: the
 * result code, and the thing. */
#include "native.h"

static PyObject *made(int code, void *handle)
{
    return Py_BuildValue("iN", code, PyLong_FromVoidPtr(code ? NULL : handle));
}

static PyObject *last_error(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    const char *text = LcalGetLastError();

    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

/* ---- Communicators ---- */

static PyObject *unique_id(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    LcalUniqueId id;
    int code = WITHOUT_GIL(LcalGetUniqueId(&id, 0));

    return Py_BuildValue("iy#", code, (const char *)&id, (Py_ssize_t)sizeof(id));
}

static PyObject *init_by_config(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    LcalCommConfig config = LCAL_COMM_CONFIG_INIT;
    LcalCommPtr comm = NULL;
    int rank, size, window_mib;

    if (!PyArg_ParseTuple(arguments, "iiO&zidd", &rank, &size, to_pointer, &config.id,
                          &config.address, &window_mib, &config.initTimeout, &config.timeout))
        return NULL;
    config.windowBytes = (uint64_t)window_mib << 20;

    int code = WITHOUT_GIL(LcalCommInitRankConfig(size, rank, &config, &comm));
    return made(code, comm);
}

static PyObject *init_by_domain(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    LcalCommPtr comm = NULL;
    int rank, size, window_mib;

    if (!PyArg_ParseTuple(arguments, "iii", &rank, &size, &window_mib))
        return NULL;

    int code =
        WITHOUT_GIL(LcalCommInitRankWithCustDomainSize(0, window_mib, size, rank, &comm, false));
    return made(code, comm);
}

static PyObject *split(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    LcalCommPtr comm, part = NULL;
    int colour, key;

    if (!PyArg_ParseTuple(arguments, "O&ii", to_pointer, &comm, &colour, &key))
        return NULL;

    int code = WITHOUT_GIL(LcalCommSplit(comm, colour, key, &part));
    return made(code, part);
}

static PyObject *shrink(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    LcalCommPtr comm, survivors = NULL;
    int quorum;

    if (!PyArg_ParseTuple(arguments, "O&p", to_pointer, &comm, &quorum))
        return NULL;

    uint32_t flags = quorum ? 0 : LCAL_SHRINK_WITHOUT_QUORUM;
    int code = WITHOUT_GIL(LcalCommShrinkWithFlags(comm, flags, &survivors));
    return made(code, survivors);
}

static PyObject *place(PyObject *Py_UNUSED(module), PyObject *handle)
{
    LcalCommArgs unknown = {0};
    LcalCommArgs *args = &unknown;
    LcalCommPtr comm;

    if (!to_pointer(handle, &comm))
        return NULL;

    int code = LcalGetCommArgsHost(comm, &args);
    args = code ? &unknown : args;
    return Py_BuildValue("i(iii)", code, args->rank, args->rankSize, args->localRankSize);
}

static PyObject *set_timeout(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    LcalCommPtr comm;
    double seconds;

    if (!PyArg_ParseTuple(arguments, "O&d", to_pointer, &comm, &seconds))
        return NULL;
    return PyLong_FromLong(LcalCommSetTimeout(comm, seconds));
}

static PyObject *set_compression(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    LcalCommPtr comm;
    int compression;

    if (!PyArg_ParseTuple(arguments, "O&i", to_pointer, &comm, &compression))
        return NULL;
    return PyLong_FromLong(LcalCommSetCompression(comm, compression));
}

static int find_failure(LcalCommPtr comm)
{
    int failure = 0;

    return LcalCommGetAsyncError(comm, &failure) ?: failure;
}

/* ---- Streams ---- */

static PyObject *create_stream(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    aclrtStream stream = NULL;
    int code = aclrtCreateStream(&stream);

    return made(code, stream);
}

static PyObject *synchronize(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    aclrtStream stream;
    int milliseconds;

    if (!PyArg_ParseTuple(arguments, "O&i", to_pointer, &stream, &milliseconds))
        return NULL;
    return PyLong_FromLong(WITHOUT_GIL(aclrtSynchronizeStreamWithTimeout(stream, milliseconds)));
}

static int is_busy(aclrtStream stream)
{
    aclrtStreamStatus status = ACL_STREAM_STATUS_COMPLETE;

    return !aclrtStreamQuery(stream, &status) && status != ACL_STREAM_STATUS_COMPLETE;
}

/* ---- Calls that take a handle and give an int ---- */

#define ON_HANDLE(name, function)                                                                  \
    static PyObject *name(PyObject *Py_UNUSED(module), PyObject *argument)                         \
    {                                                                                              \
        void *handle;                                                                              \
                                                                                                   \
        return to_pointer(argument, &handle) ? PyLong_FromLong(WITHOUT_GIL(function(handle)))      \
                                             : NULL;                                               \
    }

ON_HANDLE(failure, find_failure)
ON_HANDLE(abort_comm, LcalCommAbort)
ON_HANDLE(destroy, LcclCommDestroy)
ON_HANDLE(stream_is_busy, is_busy)
ON_HANDLE(destroy_stream, aclrtDestroyStream)

int add_life(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"last_error", last_error, METH_NOARGS},
        {"unique_id", unique_id, METH_NOARGS},
        {"init_by_config", init_by_config, METH_VARARGS},
        {"init_by_domain", init_by_domain, METH_VARARGS},
        {"split", split, METH_VARARGS},
        {"shrink", shrink, METH_VARARGS},
        {"place", place, METH_O},
        {"set_timeout", set_timeout, METH_VARARGS},
        {"set_compression", set_compression, METH_VARARGS},
        {"failure", failure, METH_O},
        {"abort", abort_comm, METH_O},
        {"destroy", destroy, METH_O},
        {"create_stream", create_stream, METH_NOARGS},
        {"synchronize", synchronize, METH_VARARGS},
        {"stream_is_busy", stream_is_busy, METH_O},
        {"destroy_stream", destroy_stream, METH_O},
        {NULL},
    };

    return PyModule_AddFunctions(module, functions) ||
           PyModule_AddIntConstant(module, "UNIQUE_ID_BYTES", sizeof(LcalUniqueId));
}
