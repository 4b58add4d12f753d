/* The JAX adapter's side towards python/lccl/_jax. adapters/jax/adapter.h describes each call. */
#include "native.h"

#include "../../adapters/jax/adapter.h"

static PyObject *attach(PyObject *Py_UNUSED(module), PyObject *path)
{
    const char *text = PyBytes_AsString(path);

    return text ? PyBool_FromLong(jax_attach(text)) : NULL;
}

static PyObject *set_world(PyObject *Py_UNUSED(module), PyObject *handle)
{
    LcalCommPtr comm;

    if (!to_pointer(handle, &comm))
        return NULL;
    jax_set_world(comm);
    return Py_NewRef(Py_None);
}

static PyObject *offer(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const LcalCommPtr *by_key;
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
        {"jax_set_world", set_world, METH_O},
        {"jax_offer", offer, METH_VARARGS},
        {NULL},
    };

    return PyModule_AddFunctions(module, functions);
}
