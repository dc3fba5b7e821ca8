/* `x[key] = value` for a basic key, recorded from a recipe that `indexing/assignment.py` has made before. */

#include "native.h"

static int is_same_view(Handle *a, Handle *b)
{
    return a->storage == b->storage && a->offset == b->offset && a->layout == b->layout;
}

/* A number as a scalar of `dtype`, with NumPy's own errors and warnings. */
static PyObject *scalar_as(PyArray_Descr *dtype, PyObject *value)
{
    npy_cdouble cell;
    return PyArray_Pack(dtype, &cell, value) < 0 ? NULL : PyArray_Scalar(&cell, dtype, NULL);
}

/* The value is a handle, or a scalar of the target's dtype. The answer is None if Python must make the write. */
static PyObject *assign(Handle *target, PyObject *value)
{
    PyObject *kind = IS_HANDLE(value) ? layout_of(HANDLE(value)) : (PyObject *)Py_TYPE(value);
    if (!kind || !layout_of(target))
        return NULL;
    if (IS_HANDLE(value) && (HANDLE(value)->dtype != target->dtype || HANDLE(value)->ndim > target->ndim))
        Py_RETURN_NONE;
    if (IS_HANDLE(value) && is_same_view(target, HANDLE(value))) /* the second half of `a[i] += b` */
        Py_RETURN_TRUE;
    PyObject *key = PyTuple_Pack(2, kind, target->layout);
    PyObject *recipe = key ? Py_XNewRef(PyDict_GetItem(config.assignments, key)) : NULL;
    PyObject *result = recipe ? record(recipe, &value, (PyObject *)target, NULL) : key ? Py_NewRef(Py_None) : NULL;
    Py_XDECREF(key), Py_XDECREF(recipe);
    return result;
}

/* The key must not be one element's. What has no recipe goes on to Python, with a number converted only once. */
PyObject *assign_to_slice(Handle *x, PyObject *key, PyObject *value)
{
    int is_number =
        PyFloat_CheckExact(value) || PyLong_CheckExact(value) || (x->storage && Py_IS_TYPE(value, x->dtype->typeobj));
    if (config.on_numpy || !x->storage || SLOT(x->storage, Storage_node) == Py_None ||
        !(x->flags & NPY_ARRAY_WRITEABLE) || x->dtype->type_num == NPY_VOID ||
        !(is_number || (IS_HANDLE(value) && HANDLE(value)->storage)))
        return CALL(config.set_item, (PyObject *)x, key, value);
    PyObject *target = get_item((PyObject *)x, key), *result = NULL;
    if (target && !(IS_HANDLE(target) && HANDLE(target)->storage && HANDLE(target)->size > 1))
        result = CALL(config.set_item, (PyObject *)x, key, value);
    else if (target && (value = is_number ? scalar_as(x->dtype, value) : Py_NewRef(value))) {
        result = assign(HANDLE(target), value);
        if (result == Py_None)
            Py_SETREF(result, CALL(config.set_item, (PyObject *)x, key, value));
        Py_DECREF(value);
    }
    Py_XDECREF(target);
    return result;
}
