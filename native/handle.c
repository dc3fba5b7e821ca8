/* The fields of a large array: a view of a storage. Python derives the public class, with the methods. */

#include "native.h"

static int set_axes(Handle *x, int ndim, PyArray_Descr *dtype, int flags)
{
    npy_intp *shape = ndim <= INLINE_AXES ? x->inline_shape : PyMem_Malloc(2 * ndim * sizeof(npy_intp));
    if (!shape)
        return PyErr_NoMemory(), -1;
    if (x->shape != x->inline_shape)
        PyMem_Free(x->shape);
    x->shape = shape, x->ndim = ndim, x->flags = flags;
    Py_XSETREF(x->dtype, (PyArray_Descr *)Py_NewRef(dtype));
    return 0;
}

static int take_layout(Handle *x, PyObject *layout)
{
    PyObject *shape = SLOT(layout, Layout_shape), *strides = SLOT(layout, Layout_strides);
    int ndim = (int)PyTuple_GET_SIZE(shape);
    if (set_axes(x, ndim, (PyArray_Descr *)SLOT(layout, Layout_dtype),
                 SLOT(layout, Layout_writeable) == Py_True ? NPY_ARRAY_WRITEABLE : 0) < 0)
        return -1;
    size_t size = 1;
    for (int axis = 0; axis < ndim; axis++) {
        size *= x->shape[axis] = PyLong_AsSsize_t(PyTuple_GET_ITEM(shape, axis));
        x->shape[ndim + axis] = PyLong_AsSsize_t(PyTuple_GET_ITEM(strides, axis));
    }
    x->size = size;
    Py_XSETREF(x->layout, Py_NewRef(layout));
    return PyErr_Occurred() ? -1 : 0;
}

static int take_axes_of(Handle *x, PyArrayObject *array)
{
    int ndim = PyArray_NDIM(array);
    if (set_axes(x, ndim, PyArray_DESCR(array), PyArray_FLAGS(array) & ~NPY_ARRAY_OWNDATA) < 0)
        return -1;
    for (int axis = 0; axis < ndim; axis++)
        x->shape[axis] = PyArray_DIM(array, axis), x->shape[ndim + axis] = PyArray_STRIDE(array, axis);
    x->size = size_of((PyObject *)array);
    Py_CLEAR(x->layout);
    return 0;
}

static Handle *blank(PyObject *storage, Py_ssize_t offset, PyObject *base)
{
    Handle *x = PyObject_New(Handle, HandleClass);
    if (x) {
        x->storage = Py_XNewRef(storage), x->base = Py_XNewRef(base), x->offset = offset;
        x->stands_for = x->layout = x->weak_references = NULL;
        x->dtype = NULL, x->shape = x->inline_shape, x->ndim = 0, x->size = 0;
    }
    return x;
}

/* With no storage it is a selection, whose state is `base`. */
PyObject *new_handle(PyObject *storage, PyObject *layout, Py_ssize_t offset, PyObject *base)
{
    Handle *x = blank(storage == Py_None ? NULL : storage, offset, base);
    if (x && x->storage && take_layout(x, layout) < 0)
        Py_CLEAR(x);
    return (PyObject *)x;
}

/* The view of `x` that `view` is of `whole`, an array with the layout of `x`. */
PyObject *handle_view(Handle *x, PyArrayObject *whole, PyArrayObject *view)
{
    Py_ssize_t offset = x->offset + (PyArray_BYTES(view) - PyArray_BYTES(whole));
    Handle *made = blank(x->storage, offset, x->base ? x->base : (PyObject *)x);
    if (made && take_axes_of(made, view) < 0)
        Py_CLEAR(made);
    return (PyObject *)made;
}

/* A handle for a new dense array that nothing else refers to: the common case of `ownership.owned`. */
PyObject *handle_owning(PyArrayObject *array)
{
    npy_intp size = size_of((PyObject *)array);
    PyObject *host = PyArray_NewFromDescr(&PyArray_Type, (PyArray_Descr *)Py_NewRef(PyArray_DESCR(array)), 1, &size,
                                          NULL, PyArray_DATA(array), NPY_ARRAY_WRITEABLE, NULL);
    if (!host)
        return NULL;
    FIELDS(host)->base = Py_NewRef(array);
    PyObject *storage = new_storage(config.default_device);
    Handle *made = storage ? blank(storage, 0, NULL) : NULL;
    if (storage)
        SET_SLOT(storage, Storage_host, host);
    PyObject *noted = !made || config.default_is_host ? Py_NewRef(Py_None) : CALL(config.note_if_on_gpu, storage);
    if (made && (!noted || take_axes_of(made, array) < 0))
        Py_CLEAR(made);
    Py_DECREF(host), Py_XDECREF(storage), Py_XDECREF(noted);
    return (PyObject *)made;
}

static void handle_dealloc(Handle *x)
{
    PyTypeObject *type = Py_TYPE(x);
    if (x->weak_references)
        PyObject_ClearWeakRefs((PyObject *)x);
    if (x->shape != x->inline_shape)
        PyMem_Free(x->shape);
    Py_XDECREF(x->storage), Py_XDECREF(x->stands_for), Py_XDECREF(x->layout), Py_XDECREF(x->base), Py_XDECREF(x->dtype);
    PyObject_Free(x);
    Py_DECREF(type);
}

/* A selection learns its length, and gets its other fields, when one of them is first read. */
static int ready(Handle *x)
{
    if (x->dtype)
        return 1;
    PyObject *done = CALL(config.materialise, (PyObject *)x);
    Py_XDECREF(done);
    return done != NULL;
}

static PyObject *get_shape(Handle *x, void *is_strides)
{
    if (!ready(x))
        return NULL;
    if (x->layout)
        return Py_NewRef(SLOT(x->layout, is_strides ? Layout_strides : Layout_shape));
    return PyArray_IntTupleFromIntp(x->ndim, is_strides ? x->shape + x->ndim : x->shape);
}

static int has_layout(Handle *x, PyObject *layout)
{
    PyObject *shape = SLOT(layout, Layout_shape), *strides = SLOT(layout, Layout_strides);
    int is_same = PyTuple_GET_SIZE(shape) == x->ndim && SLOT(layout, Layout_dtype) == (PyObject *)x->dtype &&
                  (SLOT(layout, Layout_writeable) == Py_True) == !!(x->flags & NPY_ARRAY_WRITEABLE);
    for (int axis = 0; is_same && axis < x->ndim; axis++)
        is_same = PyLong_AsSsize_t(PyTuple_GET_ITEM(shape, axis)) == x->shape[axis] &&
                  PyLong_AsSsize_t(PyTuple_GET_ITEM(strides, axis)) == x->shape[x->ndim + axis];
    return is_same;
}

/* Borrowed. The handle must have a storage. A loop takes the same slices again and again, so recent ones are kept. */
PyObject *layout_of(Handle *x)
{
    static PyObject *recent[256];
    if (x->layout)
        return x->layout;
    size_t hash = x->dtype->type_num;
    for (int k = 0; k < 2 * x->ndim; k++)
        hash = hash * 1000003 + x->shape[k];
    PyObject **kept = &recent[(hash ^ hash >> 8 ^ hash >> 16) % Py_ARRAY_LENGTH(recent)];
    PyObject *found = *kept && has_layout(x, *kept) ? Py_NewRef(*kept) : NULL;
    if (!found) {
        PyObject *shape = get_shape(x, NULL), *strides = shape ? get_shape(x, x) : NULL;
        PyObject *writeable = x->flags & NPY_ARRAY_WRITEABLE ? Py_True : Py_False;
        found = strides ? CALL(config.layout, shape, strides, (PyObject *)x->dtype, writeable) : NULL;
        Py_XDECREF(shape), Py_XDECREF(strides);
        if (!found)
            return NULL;
        Py_XSETREF(*kept, Py_NewRef(found));
        Py_SETREF(x->dtype, (PyArray_Descr *)Py_NewRef(SLOT(found, Layout_dtype)));
    }
    Py_XSETREF(x->layout, found);
    return found;
}

#define OR_NONE(object) Py_NewRef((object) ? (object) : Py_None)
#define GETTER(name, value) \
    static PyObject *name(Handle *x, void *unused) { return ready(x) ? (value) : NULL; }
GETTER(get_dtype, Py_NewRef(x->dtype))
GETTER(get_size, PyLong_FromSsize_t(x->size))
GETTER(get_ndim, PyLong_FromLong(x->ndim))
GETTER(get_offset, PyLong_FromSsize_t(x->offset))
GETTER(get_base, OR_NONE(x->base))
GETTER(get_storage, OR_NONE(x->storage))
GETTER(get_layout, x->storage ? Py_XNewRef(layout_of(x)) : Py_NewRef(Py_None))
GETTER(get_host, x->stands_for ? plain_view(x->stands_for) : Py_NewRef(Py_None))

static PyObject *get_selected(Handle *x, void *unused)
{
    return OR_NONE(x->dtype ? NULL : x->base);
}

/* `isinstance` asks for this when the class does not match, the one moment at which a library shows its need. */
static PyObject *get_class(PyObject *x, void *unused)
{
    int is_library = caller_expects_numpy();
    return is_library < 0 ? NULL : is_library ? CALL(config.meet_library, x) : Py_NewRef(Py_TYPE(x));
}

static PyObject *become(Handle *x, PyObject *other)
{
    other = IS_HANDLE(other) && !ready(HANDLE(other)) ? NULL : unwrapped(other);
    if (!other || !(IS_HANDLE(other) || IS_HOST(other)))
        return other ? PyErr_Format(PyExc_TypeError, "%R is not one of our arrays", Py_TYPE(other)) : NULL;
    PyObject *state = x->dtype ? NULL : x->base, *layout = IS_HOST(other) ? Py_None : layout_of(HANDLE(other));
    if (!layout || (IS_HOST(other) ? take_axes_of(x, (PyArrayObject *)other) : take_layout(x, layout)) < 0)
        return NULL;
    PyObject *storage = x->storage, *stood_for = x->stands_for;
    x->storage = IS_HOST(other) ? NULL : Py_NewRef(HANDLE(other)->storage);
    x->stands_for = IS_HOST(other) ? Py_NewRef(other) : NULL;
    x->offset = IS_HOST(other) ? 0 : HANDLE(other)->offset;
    x->base = state ? NULL : x->base;
    Py_XDECREF(state), Py_XDECREF(storage), Py_XDECREF(stood_for);
    Py_RETURN_NONE;
}

static Py_ssize_t length(Handle *x)
{
    if (ready(x) && !x->ndim)
        PyErr_SetString(PyExc_TypeError, "len() of unsized object");
    return x->ndim ? x->shape[0] : -1;
}

static PyObject *iterate(Handle *x)
{
    if (!ready(x))
        return NULL;
    return x->ndim ? PySeqIter_New((PyObject *)x) : PyErr_Format(PyExc_TypeError, "iteration over a 0-d array");
}

static int get_buffer(PyObject *x, Py_buffer *view, int flags)
{
    PyObject *array = CALL(config.export, x);
    int status = array ? PyObject_GetBuffer(array, view, flags) : (view->obj = NULL, -1);
    Py_XDECREF(array);
    return status;
}

PyTypeObject HandleBase = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "numweld._native.Handle",
    .tp_basicsize = sizeof(Handle),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = (destructor)handle_dealloc,
    .tp_weaklistoffset = offsetof(Handle, weak_references),
    .tp_as_number = &(PyNumberMethods){0},
    .tp_as_mapping = &(PyMappingMethods){.mp_length = (lenfunc)length},
    .tp_as_sequence = &(PySequenceMethods){.sq_length = (lenfunc)length, .sq_item = item_at},
    .tp_iter = (getiterfunc)iterate,
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = get_buffer},
    .tp_methods = (PyMethodDef[]){{"_become", (PyCFunction)become, METH_O}, {NULL}},
    .tp_getset =
        (PyGetSetDef[]){
            {"shape", (getter)get_shape},
            {"strides", (getter)get_shape, .closure = "strides"},
            {"dtype", (getter)get_dtype},
            {"size", (getter)get_size},
            {"ndim", (getter)get_ndim},
            {"_offset", (getter)get_offset},
            {"_base", (getter)get_base},
            {"_storage", (getter)get_storage},
            {"_layout", (getter)get_layout},
            {"_host", (getter)get_host},
            {"_selected", (getter)get_selected},
            {"__class__", get_class},
            {NULL},
        },
};
