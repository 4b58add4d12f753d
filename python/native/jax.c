/* The JAX adapter's side towards python/lccl/_jax. adapters/jax/adapter.h describes each call. */
#include "native.h"

#include "../../adapters/jax/adapter.h"

static PyObject *attach(PyObject *Py_UNUSED(module), PyObject *path)
{
    const char *text = PyBytes_AsString(path);

    return text ? PyBool_FromLong(jax_attach(text)) : NULL;
}

static PyObject *set_world(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int rank, size;

    if (!PyArg_ParseTuple(arguments, "ii", &rank, &size))
        return NULL;
    jax_set_world(rank, size);
    return Py_NewRef(Py_None);
}

static PyObject *make_member(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int rank, size;

    if (!PyArg_ParseTuple(arguments, "ii", &rank, &size))
        return NULL;

    struct member *member = member_make(rank, size);
    return member ? PyLong_FromVoidPtr(member) : PyErr_NoMemory();
}

static PyObject *settle(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct member *member;
    LcalCommPtr comm;
    const char *failure;

    if (!PyArg_ParseTuple(arguments, "O&O&s", to_pointer, &member, to_pointer, &comm, &failure))
        return NULL;
    member_settle(member, comm, failure);
    return Py_NewRef(Py_None);
}

static PyObject *offer(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct member *const *by_key;
    int color, count;

    if (!PyArg_ParseTuple(arguments, "iO&i", &color, to_pointer, &by_key, &count))
        return NULL;
    jax_offer(color, by_key, count);
    return Py_NewRef(Py_None);
}

int add_jax(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"jax_attach", attach, METH_O},
        {"jax_set_world", set_world, METH_VARARGS},
        {"jax_make_member", make_member, METH_VARARGS},
        {"jax_settle", settle, METH_VARARGS},
        {"jax_offer", offer, METH_VARARGS},
        {NULL},
    };

    return PyModule_AddFunctions(module, functions);
}
