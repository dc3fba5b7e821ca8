/* Our arrays as NumPy's own class for the length of one call, and the call's results as ours.

   NumPy takes twice as long over a subclass. A plain view avoids that, and costs little since views are used again. */

#include "native.h"

PyObject *view_pool[POOLED_AXES][POOL_DEPTH];
int views_pooled[POOLED_AXES];

/* Whether NumPy can use the memory of `x` where it is. A computed CPU buffer may only be read, since it is shared. */
int is_within_reach(Handle *x, int writing)
{
    if (!x->storage || x->dtype->type_num == NPY_VOID) /* one record is a view, which Python must lend */
        return 0;
    if (SLOT(x->storage, Storage_host) != Py_None)
        return 1;
    PyObject *node = SLOT(x->storage, Storage_node);
    return !writing && config.default_is_host && SLOT(x->storage, Storage_device) == config.default_device &&
           node != Py_None && SLOT(node, Node_buffer) != Py_None;
}

PyObject *blank_view(int ndim)
{
    npy_intp ones[NPY_MAXDIMS] = {0};
    for (int axis = 0; axis < ndim; axis++)
        ones[axis] = 1;
    static char memory;
    return PyArray_New(&PyArray_Type, ndim, ones, NPY_BOOL, NULL, &memory, 0, 0, NULL);
}

/* `x` is any of NumPy's arrays, or a handle within reach. The view is a true one, and may be kept. */
PyObject *plain_view(PyObject *x)
{
    if (!IS_HANDLE(x))
        return view_of_array(x);
    Handle *own = HANDLE(x);
    PyObject *host = SLOT(own->storage, Storage_host), *node = SLOT(own->storage, Storage_node);
    if (host == Py_None && (node == Py_None || SLOT(node, Node_buffer) == Py_None))
        return CALL(config.export, x); /* a signal handler has changed it since the caller looked */
    char *data = host != Py_None ? FIELDS(host)->data : PyLong_AsVoidPtr(SLOT(SLOT(node, Node_buffer), Buffer_address));
    /* A reference to a node keeps its buffer from being given away. */
    PyObject *view = new_view(own->dtype, own->ndim, own->shape, own->shape + own->ndim, data + own->offset,
                              host != Py_None ? host : node);
    if (!view)
        return NULL;
    FIELDS(view)->flags = own->flags;
    if (!(own->flags & NPY_ARRAY_ALIGNED)) {
        PyArray_UpdateFlags((PyArrayObject *)view, NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_F_CONTIGUOUS);
        own->flags = FIELDS(view)->flags |= NPY_ARRAY_ALIGNED;
    }
    return view;
}

/* Gives a view of `host` the base that NumPy would: the first array of its class in the chain. */
void rebase(PyObject *view, PyObject *host)
{
    while (!(FIELDS(host)->flags & NPY_ARRAY_OWNDATA) && FIELDS(host)->base && IS_HOST(FIELDS(host)->base))
        host = FIELDS(host)->base;
    Py_XSETREF(FIELDS(view)->base, Py_NewRef(host));
}

static int is_plainly_new(PyArrayObject *array)
{
    int number = PyArray_TYPE(array), flags = PyArray_FLAGS(array), own = NPY_ARRAY_OWNDATA | NPY_ARRAY_BEHAVED;
    PyArray_Descr *usual = PyArray_DescrFromType(number); /* with no metadata */
    Py_DECREF(usual);
    return Py_REFCNT(array) == 1 && (flags & own) == own && PyArray_ISONESEGMENT(array) && PyArray_NDIM(array) &&
           PyArray_SIZE(array) && PyArray_DESCR(array) == usual && number != NPY_LONGLONG && number != NPY_ULONGLONG;
}

/* Counts a large operation while `config.on_numpy` holds, as `lazy/tiers.py` does. -1 is an error. */
int stays_on_numpy(Py_ssize_t size, Pace pace)
{
    if (size < config.small)
        return 1;
    config.large_operations++;
    if (config.unwatched_work >= size && size < config.always_fused)
        return config.unwatched_work -= size, 1;
    PyObject *answer = PyObject_CallFunction(config.stays_on_numpy, "ni", size, (int)pace);
    Py_XDECREF(answer);
    return answer ? answer == Py_True : -1;
}

/* Takes over the reference to `result`. */
static PyObject *array_as_ours(Call *call, PyObject *result)
{
    PyObject *base = FIELDS(result)->base, *found = NULL;
    for (Py_ssize_t k = 0; k < call->count; k++) {
        PyObject *given = call->given[k], *passed = call->passed[k];
        if (passed == result && (given != passed || call->results == AS_OURS_OR_GIVEN))
            return Py_DECREF(result), Py_NewRef(given);
    }
    for (Py_ssize_t k = 0; k < call->count; k++) {
        PyObject *given = call->given[k], *passed = call->passed[k];
        if (!base || given == passed || call->results == AS_IS)
            continue;
        else if (IS_HOST(unwrapped(given)) && base == passed && Py_REFCNT(result) == 1)
            return rebase(result, unwrapped(given)), claim(result);
        else if (IS_HANDLE(unwrapped(given)) && size_of(result) &&
                 (base == passed || base == FIELDS(passed)->base ||
                  (PyArray_CheckExact(FIELDS(passed)->base) && base == FIELDS(FIELDS(passed)->base)->base)))
            found = handle_view(HANDLE(given), (PyArrayObject *)passed, (PyArrayObject *)result);
        else
            continue;
        Py_DECREF(result);
        return found;
    }
    if (call->results == AS_IS)
        return result;
    if (size_of(result) >= call->small && is_fusable(result)) {
        int is_library = caller_expects_numpy();
        if (is_library > 0)
            return result;
        if (!is_library && config.default_device && !config.has_choice && is_plainly_new((PyArrayObject *)result)) {
            Py_SETREF(result, handle_owning((PyArrayObject *)result));
            return result;
        }
        PyObject *holder = is_library < 0 ? NULL : PyList_New(1); /* so that Python can count the other references */
        if (!holder)
            return Py_DECREF(result), NULL;
        PyList_SET_ITEM(holder, 0, result);
        Py_SETREF(holder, CALL(config.adopt, holder));
        return holder;
    }
    if (Py_REFCNT(result) > 1)
        Py_SETREF(result, plain_view(result));
    return result ? claim(result) : NULL;
}

/* Also changes the items of a new list or tuple of arrays, such as `split` and `eigh` give. */
PyObject *as_ours(Call *call, PyObject *result)
{
    if (PyArray_CheckExact(result))
        return array_as_ours(call, result);
    if (!(PyTuple_Check(result) || PyList_CheckExact(result)) || Py_REFCNT(result) > 1 || !Py_SIZE(result) ||
        (PyList_CheckExact(result) && !PyArray_CheckExact(PyList_GET_ITEM(result, 0))))
        return result;
    PyObject **items = PySequence_Fast_ITEMS(result);
    for (Py_ssize_t k = 0; k < Py_SIZE(result); k++) {
        PyObject *item = items[k];
        items[k] = Py_None; /* while Python may run; the reference is not counted, and is replaced at once */
        if (!(items[k] = as_ours(call, item))) {
            items[k] = Py_NewRef(Py_None);
            return Py_DECREF(result), NULL;
        }
    }
    return result;
}

/* Calls `function` with plain views of the arguments whose bits are set in `viewed`. New arrays of fewer than `small`
   elements become host arrays, and Python adopts the others. */
PyObject *call_on_views(PyObject *function, PyObject *const *given, size_t count, PyObject *names, unsigned viewed,
                        Results results, Py_ssize_t small)
{
    PyObject *passed[MOST_ARGUMENTS];
    Call call = {given, passed, 0, small, results};
    Py_ssize_t total = count + (names ? PyTuple_GET_SIZE(names) : 0);
    for (call.count = 0; call.count < total; call.count++) {
        PyObject *x = given[call.count];
        if (!(passed[call.count] = viewed >> call.count & 1 ? plain_view(unwrapped(x)) : x))
            break;
    }
    PyObject *result = call.count == total ? PyObject_Vectorcall(function, call.passed, count, names) : NULL;
    if (result)
        result = as_ours(&call, result);
    release_views(passed, viewed & ((1u << call.count) - 1));
    return result;
}
