/* Collectives, sends and receives. A call is a function's number and the arguments that come before
 * its communicator and stream. */
#include "native.h"

enum { MAX_ARGUMENTS = 7 };

/* A wait comes back to the interpreter this often, which lets Ctrl-C through. */
enum { WAIT_MS = 50 };

union argument {
    void *p;
    int64_t n;
};

/* The name, a letter for each argument (pointer or number), and the call. */
#define FUNCTIONS(X)                                                                               \
    X(barrier, "", LcclBarrier(comm, stream))                                                      \
    X(broadcast, "pnnn", LcclBroadcast(a[0].p, a[1].n, a[2].n, a[3].n, comm, stream))              \
    X(all_reduce, "ppnnn", LcclAllReduce(a[0].p, a[1].p, a[2].n, a[3].n, a[4].n, comm, stream))    \
    X(reduce, "ppnnnn", LcclReduce(a[0].p, a[1].p, a[2].n, a[3].n, a[4].n, a[5].n, comm, stream))  \
    X(reduce_scatter, "ppnnn",                                                                     \
      LcclReduceScatter(a[0].p, a[1].p, a[2].n, a[3].n, a[4].n, comm, stream))                     \
    X(reduce_scatter_v, "ppppnnn",                                                                 \
      LcclReduceScatterV(a[0].p, a[1].p, a[2].p, a[3].p, a[4].n, a[5].n, a[6].n, comm, stream))    \
    X(all_gather, "ppnn", LcclAllGather(a[0].p, a[1].p, a[2].n, a[3].n, comm, stream))             \
    X(all_gather_v, "pnpppn",                                                                      \
      LcclAllGatherV(a[0].p, a[1].n, a[2].p, a[3].p, a[4].p, a[5].n, comm, stream))                \
    X(gather, "ppnnn", LcclGather(a[0].p, a[1].p, a[2].n, a[3].n, a[4].n, comm, stream))           \
    X(scatter, "ppnnn", LcclScatter(a[0].p, a[1].p, a[2].n, a[3].n, a[4].n, comm, stream))         \
    X(all_to_all, "ppnn", LcclAlltoAll(a[0].p, a[1].p, a[2].n, a[3].n, comm, stream))              \
    X(all_to_all_v, "ppppppn",                                                                     \
      LcclAlltoAllV(a[0].p, a[1].p, a[2].p, a[3].p, a[4].p, a[5].p, a[6].n, comm, stream))         \
    X(send, "pnnnn", LcclSend(a[0].p, a[1].n, a[2].n, a[3].n, a[4].n, comm, stream))               \
    X(recv, "pnnnnp", LcclRecvFrom(a[0].p, a[1].n, a[2].n, a[3].n, a[4].n, a[5].p, comm, stream))

#define NUMBER(name, letters, call) FUNCTION_##name,
#define LETTERS(name, letters, call) letters,
#define NAME(name, letters, call) #name,
#define CASE(name, letters, call)                                                                  \
    case FUNCTION_##name:                                                                          \
        return call;

enum function { FUNCTIONS(NUMBER) FUNCTION_COUNT };

struct call {
    enum function function;
    union argument arguments[MAX_ARGUMENTS];
};

/* The attributes that are looked up, as strings that are made once. */
#define WORDS(X)                                                                                   \
    X(handle)                                                                                      \
    X(idle_streams) X(new_stream) X(is_cpu) X(is_contiguous) X(is_neg) X(dtype) X(numel) X(data_ptr)
#define FIELD(word) PyObject *word;
#define INTERN(word) failed |= !(words.word = PyUnicode_InternFromString(#word));

static struct {
    WORDS(FIELD)
} words;

/* Filled in by _buffers.py as it meets them. Each type of real numbers has its operators there, and
 * each operator the library's type and operator. */
static PyObject *tensor_types; /* a set */
static PyObject *reductions;   /* by a tensor's dtype or a buffer's format */

/* ---- Making a call ---- */

/* It never waits. */
static int submit(const struct call *call, LcalCommPtr comm, aclrtStream stream)
{
    const union argument *a = call->arguments;

    /* NOLINTBEGIN(bugprone-narrowing-conversions): Python has checked the ranges */
    switch (call->function) {
        FUNCTIONS(CASE)
    default:
        return LCAL_ERROR_INTERNAL;
    }
    /* NOLINTEND(bugprone-narrowing-conversions) */
}

static bool parse_call(PyObject *const *given, Py_ssize_t count, struct call *call)
{
    static const char *const signatures[] = {FUNCTIONS(LETTERS)};
    long function = count > 0 ? PyLong_AsLong(given[0]) : -1;

    if (function < 0 || function >= FUNCTION_COUNT ||
        strlen(signatures[function]) != (size_t)count - 1) {
        PyErr_SetString(PyExc_TypeError, "these are not the arguments of an LCCL call");
        return false;
    }
    call->function = function;
    for (int i = 0; i < count - 1; i++) {
        if (signatures[function][i] == 'p')
            to_pointer(given[i + 1], &call->arguments[i].p);
        else
            call->arguments[i].n = PyLong_AsLongLong(given[i + 1]);
        if (PyErr_Occurred())
            return false;
    }
    return true;
}

/* A timeout of 0 is the communicator's. The GIL keeps other threads' calls from getting this one.
 */
static PyObject *queue(PyObject *Py_UNUSED(module), PyObject *const *given, Py_ssize_t count)
{
    struct call call = {0};
    LcalCommPtr comm;
    aclrtStream stream;

    if (!parse_call(given + 3, count - 3, &call) || !to_pointer(given[0], &comm) ||
        !to_pointer(given[1], &stream))
        return NULL;

    double timeout = PyFloat_AsDouble(given[2]);
    if (PyErr_Occurred())
        return NULL;
    if (timeout == 0)
        return PyLong_FromLong(submit(&call, comm, stream));

    int code = LcalCommSetCallTimeout(comm, timeout) ?: submit(&call, comm, stream);
    LcalCommSetCallTimeout(comm, 0);
    return PyLong_FromLong(code);
}

/* ---- Making a call and waiting for it ---- */

static PyObject *take_stream(PyObject *channel, PyObject *idle_streams)
{
    Py_ssize_t count = PyList_Size(idle_streams);

    if (count < 1)
        return PyObject_CallMethodObjArgs(channel, words.new_stream, NULL);

    PyObject *stream = Py_NewRef(PyList_GetItem(idle_streams, count - 1));
    if (PyList_SetSlice(idle_streams, count - 1, count, NULL) != 0)
        Py_CLEAR(stream);
    return stream;
}

/* An interrupted call aborts the communicator, as its buffers are about to be the caller's again.
 */
static int await_call(LcalCommPtr comm, aclrtStream stream)
{
    int code;

    while ((code = WITHOUT_GIL(aclrtSynchronizeStreamWithTimeout(stream, WAIT_MS))) ==
           ACL_ERROR_RT_STREAM_SYNC_TIMEOUT) {
        if (PyErr_CheckSignals() != 0) {
            WITHOUT_GIL(LcalCommAbort(comm));
            return WITHOUT_GIL(aclrtSynchronizeStream(stream));
        }
    }
    return code;
}

static void raise_failure(PyObject *channel, int code)
{
    PyObject *error = PyObject_CallMethod(channel, "explain", "i", code);

    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
}

/* On one of the channel's idle streams. Gives True, or null with the failure raised. */
static PyObject *run_call(PyObject *channel, const struct call *call)
{
    PyObject *handle = PyObject_GetAttr(channel, words.handle);
    PyObject *idle_streams = handle ? PyObject_GetAttr(channel, words.idle_streams) : NULL;
    PyObject *taken = idle_streams ? take_stream(channel, idle_streams) : NULL;
    LcalCommPtr comm;
    aclrtStream stream;

    if (taken && to_pointer(handle, &comm) && to_pointer(taken, &stream)) {
        int code = submit(call, comm, stream) ?: await_call(comm, stream);

        if (PyList_Append(idle_streams, taken) == 0 && code && !PyErr_Occurred())
            raise_failure(channel, code);
    }
    Py_XDECREF(taken);
    Py_XDECREF(idle_streams);
    Py_XDECREF(handle);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_True);
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *const *given, Py_ssize_t count)
{
    struct call call = {0};

    return parse_call(given + 1, count - 1, &call) ? run_call(given[0], &call) : NULL;
}

/* ---- The call whose latency matters most: an AllReduce in place, with no Python in it ---- */

/* Takes over the reference to `answer`, which may be null. */
static bool is(PyObject *answer, const PyObject *expected)
{
    bool is_expected = answer == expected;

    Py_XDECREF(answer);
    return is_expected;
}

static bool ask_number(PyObject *tensor, PyObject *method, int64_t *number)
{
    PyObject *answer = PyObject_CallMethodObjArgs(tensor, method, NULL);

    *number = answer ? PyLong_AsLongLong(answer) : -1;
    Py_XDECREF(answer);
    return *number >= 0;
}

/* Takes over the reference to `key`, which may be null. */
static bool choose_reduction(PyObject *key, PyObject *op, struct call *call)
{
    PyObject *operators = key ? PyDict_GetItemWithError(reductions, key) : NULL;
    PyObject *choice = operators ? PyDict_GetItemWithError(operators, op) : NULL;

    Py_XDECREF(key);
    for (int i = 0; choice && i < 2; i++)
        call->arguments[3 + i].n = PyLong_AsLong(PyTuple_GetItem(choice, i));
    return choice;
}

static bool describe_tensor(PyObject *tensor, PyObject *op, struct call *call)
{
    return choose_reduction(PyObject_GetAttr(tensor, words.dtype), op, call) &&
           is(PyObject_GetAttr(tensor, words.is_cpu), Py_True) &&
           is(PyObject_CallMethodObjArgs(tensor, words.is_contiguous, NULL), Py_True) &&
           is(PyObject_CallMethodObjArgs(tensor, words.is_neg, NULL), Py_False) &&
           ask_number(tensor, words.data_ptr, &call->arguments[0].n) &&
           ask_number(tensor, words.numel, &call->arguments[2].n);
}

static bool describe_buffer(PyObject *buffer, PyObject *op, Py_buffer *view, struct call *call)
{
    if (PyObject_GetBuffer(buffer, view, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE | PyBUF_FORMAT) != 0 ||
        !view->format || !choose_reduction(PyUnicode_FromString(view->format), op, call))
        return false;
    call->arguments[0].p = view->buf;
    call->arguments[2].n = view->len / view->itemsize;
    return true;
}

/* Gives False for anything unusual, which the caller then deals with, or refuses in words. */
static PyObject *try_all_reduce(PyObject *Py_UNUSED(module), PyObject *const *given,
                                Py_ssize_t count)
{
    struct call call = {FUNCTION_all_reduce};
    Py_buffer view = {0};
    PyObject *result = NULL;

    if (count != 3)
        return PyErr_Format(PyExc_TypeError, "pass a channel, a buffer and an operator");
    if (PySet_Contains(tensor_types, (PyObject *)Py_TYPE(given[1])) == 1
            ? describe_tensor(given[1], given[2], &call)
            : describe_buffer(given[1], given[2], &view, &call)) {
        call.arguments[1] = call.arguments[0];
        result = run_call(given[0], &call);
    } else if (!PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_Exception)) {
        PyErr_Clear();
        result = Py_NewRef(Py_False);
    }
    PyBuffer_Release(&view);
    return result;
}

int add_calls(PyObject *module)
{
    static const char *const names[] = {FUNCTIONS(NAME)};
    static PyMethodDef functions[] = {
        {"queue", (PyCFunction)(void (*)(void))queue, METH_FASTCALL},
        {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL},
        {"try_all_reduce", (PyCFunction)(void (*)(void))try_all_reduce, METH_FASTCALL},
        {NULL},
    };
    int failed = 0;

    WORDS(INTERN)
    for (int function = 0; !failed && function < FUNCTION_COUNT; function++)
        failed = PyModule_AddIntConstant(module, names[function], function);
    tensor_types = PySet_New(NULL);
    reductions = PyDict_New();
    return failed || PyModule_AddObjectRef(module, "tensor_types", tensor_types) ||
           PyModule_AddObjectRef(module, "reductions", reductions) ||
           PyModule_AddIntConstant(module, "WAIT_MS", WAIT_MS) ||
           PyModule_AddFunctions(module, functions);
}
