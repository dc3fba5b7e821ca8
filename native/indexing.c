/* `x[key]` and `x[key] = value` for both array classes. NumPy does the indexing; this only decides on which memory. */

#include "native.h"

#define NUMPY_GET PyArray_Type.tp_as_mapping->mp_subscript
#define NUMPY_SET PyArray_Type.tp_as_mapping->mp_ass_subscript

typedef struct {
    PyObject *const *items;
    Py_ssize_t count, integers, largest; /* the last is the size of its largest array */
    int is_basic, has_handle, is_unusual;
} Key;

static inline int is_list_like(PyObject *item)
{
    return PyList_CheckExact(item) || PyTuple_CheckExact(item) || PyRange_Check(item);
}

/* The number of indices in nested sequences, going by the first item of each. */
static double listed_size(PyObject *item)
{
    double size = 1;
    for (int depth = 0; depth < NPY_MAXDIMS && (PyList_CheckExact(item) || PyTuple_CheckExact(item)); depth++) {
        if (!Py_SIZE(item))
            return 0;
        size *= Py_SIZE(item), item = PySequence_Fast_ITEMS(item)[0];
    }
    if (PyRange_Check(item)) {
        Py_ssize_t length = PyObject_Size(item);
        return size * (length < 0 ? (PyErr_Clear(), PY_SSIZE_T_MAX) : length);
    }
    return size * (IS_HANDLE(item) ? HANDLE(item)->size : IS_REAL(item) ? size_of(item) : 1);
}

static inline Key parse(PyObject *const *key)
{
    Key found = {key, 1, 0, 0, 1, 0, 0};
    if (PyTuple_CheckExact(*key))
        found.items = ((PyTupleObject *)*key)->ob_item, found.count = PyTuple_GET_SIZE(*key);
    for (Py_ssize_t k = 0; k < found.count; k++) {
        PyObject *item = found.items[k];
        if (PyLong_CheckExact(item))
            found.integers++;
        else if (PySlice_Check(item) || item == Py_None || item == Py_Ellipsis)
            continue;
        else if (PyArray_IsScalar(item, Integer))
            found.integers++;
        else {
            found.is_basic = 0, found.has_handle |= IS_HANDLE(item);
            found.largest = Py_MAX(found.largest, IS_HANDLE(item) ? HANDLE(item)->size : 0);
            if (IS_HANDLE(item))
                found.is_unusual |= HANDLE(item)->size >= numpy_limit() || !is_within_reach(HANDLE(item), 0);
            else if (IS_REAL(item))
                found.is_unusual |= !FIELDS(item)->nd && !PyArray_ISINTEGER((PyArrayObject *)item);
            else
                found.is_unusual |= !is_list_like(item);
        }
    }
    return found;
}

static int is_fixed(PyObject *bound)
{
    return bound == Py_None || PyLong_CheckExact(bound) || PyArray_IsScalar(bound, Integer);
}

/* At least the number of elements that the key selects. */
static double selected_size(Key *key, int ndim, npy_intp *shape)
{
    double size = 1, gathered = 1;
    int axis = 0;
    for (Py_ssize_t k = 0; k < key->count && axis < ndim && key->items[k] != Py_Ellipsis; k++) {
        PyObject *item = key->items[k];
        PySliceObject *slice = (PySliceObject *)item;
        Py_ssize_t start, stop, step;
        if (item == Py_None)
            continue;
        if (PySlice_Check(item)) {
            if (!is_fixed(slice->start) || !is_fixed(slice->stop) || !is_fixed(slice->step))
                break;
            size *= PySlice_Unpack(item, &start, &stop, &step) < 0
                        ? (PyErr_Clear(), 1)
                        : PySlice_AdjustIndices(shape[axis], &start, &stop, step);
        } else if (IS_REAL(item) || IS_HANDLE(item)) {
            int own = IS_HANDLE(item) ? HANDLE(item)->ndim : FIELDS(item)->nd;
            double count = IS_HANDLE(item) ? HANDLE(item)->size : size_of(item);
            gathered = own > 1 && count != gathered ? gathered * count : Py_MAX(gathered, count);
            if ((IS_HANDLE(item) ? HANDLE(item)->dtype : FIELDS(item)->descr)->type_num == NPY_BOOL)
                axis += Py_MAX(own, 1) - 1;
        } else if (is_list_like(item))
            gathered = Py_MAX(gathered, listed_size(item));
        axis++;
    }
    while (axis < ndim)
        size *= shape[axis++];
    return size * gathered;
}

/* Whether NumPy takes an access with a value of `value_size`, by its size and the tier. -1 is an error. */
static int takes_selection(Key *key, int ndim, npy_intp *shape, Py_ssize_t value_size)
{
    double size = selected_size(key, ndim, shape);
    if (size < config.small || !config.on_numpy)
        return size < config.small;
    /* That size is exact only for a basic key. With no large array to go by, Python counts the access. */
    Py_ssize_t known = key->is_basic ? size : Py_MAX(key->largest, value_size);
    return size < config.always_fused && known >= config.small ? stays_on_numpy(known, USUAL) : 0;
}

/* The key with plain views in place of its handles, which are all within reach. */
static PyObject *plain_key(Key *key, PyObject *given)
{
    if (!key->has_handle)
        return Py_NewRef(given);
    PyObject *made = PyTuple_New(key->count);
    for (Py_ssize_t k = 0; made && k < key->count; k++) {
        PyObject *item = IS_HANDLE(key->items[k]) ? plain_view(key->items[k]) : Py_NewRef(key->items[k]);
        if (!item)
            return Py_DECREF(made), NULL;
        PyTuple_SET_ITEM(made, k, item);
    }
    return made;
}

PyObject *numpy_get(PyObject *unused, PyObject *const *args, Py_ssize_t count)
{
    if (count != 2 || !IS_REAL(args[0]))
        return PyErr_Format(PyExc_TypeError, "it takes an array of NumPy's and a key");
    PyObject *found = get_masked(args[0], args[1]);
    if (found == Py_None)
        Py_SETREF(found, NUMPY_GET(args[0], args[1]));
    return found;
}

static PyObject *get_advanced(PyObject *x, PyObject *given, Key *key)
{
    static PyMethodDef definition = {"getitem", (PyCFunction)(void *)numpy_get, METH_FASTCALL};
    static PyObject *function;
    Handle *handle = IS_HANDLE(x) ? HANDLE(x) : NULL;
    int is_numpys = !handle && !key->has_handle && !is_fusable(x);
    if (!is_numpys && !key->is_unusual &&
        (!handle || (is_within_reach(handle, 0) && SLOT(handle->storage, Storage_device) == config.default_device)))
        is_numpys = takes_selection(key, handle ? handle->ndim : FIELDS(x)->nd,
                                    handle ? handle->shape : FIELDS(x)->dimensions, 0);
    if (is_numpys < 0)
        return NULL;
    if (!is_numpys && !handle && !key->has_handle && (is_numpys = caller_expects_numpy()) < 0)
        return NULL;
    if (!is_numpys)
        return handle || is_fusable(x)
                   ? CALL(config.get_item, x, given)
                   : call_on_views(config.get_item, (PyObject *[]){x, given}, 2, NULL, 1, AS_OURS, config.small);
    if (!(function = function ? function : PyCFunction_New(&definition, NULL)) || !(given = plain_key(key, given)))
        return NULL;
    PyObject *result = call_on_views(function, (PyObject *[]){x, given}, 2, NULL, 1, AS_OURS, config.small);
    Py_DECREF(given);
    return result;
}

static PyObject *get_from_handle(Handle *x, PyObject *given, Key *key)
{
    int is_element = key->integers == key->count && key->count == x->ndim, is_near = is_within_reach(x, 0);
    if (!x->storage || (is_element && !is_near))
        return CALL(config.get_item, (PyObject *)x, given);
    PyObject *layout = is_near ? NULL : layout_of(x), *whole;
    if (is_near)
        whole = plain_view((PyObject *)x);
    else if (layout && SLOT(layout, Layout__shape_only) != Py_None)
        whole = Py_NewRef(SLOT(layout, Layout__shape_only));
    else
        whole = layout ? PyObject_CallMethod(layout, "shape_only", NULL) : NULL;
    if (!whole)
        return NULL;
    PyObject *found = NUMPY_GET(whole, given);
    if (found && !is_element)
        Py_SETREF(found, !PyArray_CheckExact(found) || !size_of(found)
                             ? CALL(config.get_item, (PyObject *)x, given)
                             : handle_view(x, (PyArrayObject *)whole, (PyArrayObject *)found));
    release_view(whole);
    return found;
}

PyObject *get_item(PyObject *x, PyObject *given)
{
    Key key = parse(&given);
    x = unwrapped(x);
    if (!key.is_basic)
        return get_advanced(x, given, &key);
    if (IS_HANDLE(x))
        return get_from_handle(HANDLE(x), given, &key);
    if (!IS_HOST(x) || (key.integers == key.count && key.count == FIELDS(x)->nd))
        return NUMPY_GET(x, given);
    /* Taking a view runs no Python and keeps the GIL, so `x` can be of NumPy's own class meanwhile. */
    Py_SET_TYPE(x, &PyArray_Type);
    PyObject *found = NUMPY_GET(x, given);
    Py_SET_TYPE(x, HostClass);
    if (found && PyArray_CheckExact(found) && found != x) {
        claim(found);
        if (!(FIELDS(x)->flags & NPY_ARRAY_OWNDATA))
            rebase(found, x);
    }
    return found;
}

/* Iteration comes here, as in `sum(x)`. An element needs no key to be made and parsed. */
PyObject *item_at(PyObject *x, Py_ssize_t place)
{
    if (IS_HOST(x) && FIELDS(x)->nd == 1)
        return PyArray_Type.tp_as_sequence->sq_item(x, place);
    if (IS_HANDLE(x) && HANDLE(x)->ndim && place >= HANDLE(x)->shape[0]) /* the end, which needs no values */
        return PyErr_Format(PyExc_IndexError, "index %zd is out of bounds for axis 0", place);
    if (IS_HANDLE(x) && HANDLE(x)->ndim == 1 && is_within_reach(HANDLE(x), 0)) {
        PyObject *whole = plain_view(x);
        if (!whole)
            return NULL;
        PyObject *item = PyArray_Type.tp_as_sequence->sq_item(whole, place);
        return release_view(whole), item;
    }
    PyObject *key = PyLong_FromSsize_t(place), *item = key ? PyObject_GetItem(x, key) : NULL;
    Py_XDECREF(key);
    return item;
}

static int set_directly(PyObject *x, PyObject *given, Key *key, PyObject *value)
{
    PyObject *target = plain_view(x), *source = IS_HANDLE(value) ? plain_view(value) : value;
    PyObject *index = target && source ? plain_key(key, given) : NULL;
    int status = !index                                                ? -1
                 : !key->is_basic && set_masked(target, index, source) ? 0
                                                                       : NUMPY_SET(target, index, source);
    Py_XDECREF(index);
    if (target)
        release_view(target);
    if (source && source != value)
        release_view(source);
    return status;
}

/* Whether one row is set from another, other than by a statement. Python must then see who asks. */
static int may_be_blind_swap(Handle *x, Key *key, PyObject *value)
{
    if (key->count != 1 || !key->integers || x->ndim < 2 || !IS_HANDLE(value) || HANDLE(value)->storage != x->storage ||
        HANDLE(value)->offset == x->offset + x->shape[x->ndim] * PyNumber_AsSsize_t(key->items[0], NULL))
        return 0;
    PyFrameObject *frame = PyEval_GetFrame();
    PyCodeObject *code = frame ? PyFrame_GetCode(frame) : NULL;
    PyObject *bytes = code ? PyCode_GetCode(code) : NULL;
    int is_statement = bytes && (unsigned char)PyBytes_AS_STRING(bytes)[PyFrame_GetLasti(frame)] == config.store_subscr;
    Py_XDECREF(code), Py_XDECREF(bytes), PyErr_Clear();
    return !is_statement;
}

/* Whether NumPy could do the write, whatever its size. */
static int can_set_directly(PyObject *x, Key *key, PyObject *value)
{
    if (IS_HANDLE(value) && (HANDLE(value)->size >= numpy_limit() || !is_within_reach(HANDLE(value), 0)))
        return 0;
    if (!IS_HANDLE(x)) /* an array of objects may keep the value itself */
        return (!key->has_handle || !key->is_unusual) && (is_fusable(x) || !IS_HANDLE(value));
    Handle *handle = HANDLE(x);
    if (key->is_unusual || !is_within_reach(handle, 1) ||
        !(IS_HANDLE(value) || IS_REAL(value) || is_plain_value(value)))
        return 0;
    return !may_be_blind_swap(handle, key, value);
}

int set_item(PyObject *x, PyObject *given, PyObject *value)
{
    if (!value && IS_HANDLE(x))
        return PyErr_SetString(PyExc_ValueError, "cannot delete array elements"), -1;
    Key key = parse(&given);
    if (!value || (!IS_HANDLE(x) && !key.has_handle && !IS_HANDLE(value) && key.integers == key.count &&
                   key.count == FIELDS(x)->nd))
        return NUMPY_SET(x, given, value);
    if (!IS_HANDLE(x) && !key.has_handle && !IS_HANDLE(value))
        return set_directly(x, given, &key, value);
    x = unwrapped(x), value = unwrapped(value);
    PyObject *done;
    int is_numpys = can_set_directly(x, &key, value);
    if (is_numpys && IS_HANDLE(x) && !(key.integers == key.count && key.count == HANDLE(x)->ndim))
        is_numpys =
            takes_selection(&key, HANDLE(x)->ndim, HANDLE(x)->shape, IS_HANDLE(value) ? HANDLE(value)->size : 0);
    if (is_numpys < 0)
        return -1;
    if (!is_numpys && IS_HANDLE(x) && key.is_basic && key.integers < HANDLE(x)->ndim &&
        !may_be_blind_swap(HANDLE(x), &key, value))
        done = assign_to_slice(HANDLE(x), given, value);
    else if (!is_numpys)
        done = IS_HANDLE(x) || is_fusable(x)
                   ? CALL(config.set_item, x, given, value)
                   : call_on_views(config.set_item, (PyObject *[]){x, given, value}, 3, NULL, 1, AS_IS, 0);
    else if (!IS_HANDLE(x) || (key.integers == key.count && key.count == HANDLE(x)->ndim))
        return set_directly(x, given, &key, value);
    else if (lock() < 0) /* NumPy may let other threads run, and the storage must not leave the host meanwhile */
        return -1;
    else if (key = parse(&given), !can_set_directly(x, &key, value))
        done = unlock(CALL(config.set_item, x, given, value));
    else
        done = unlock(set_directly(x, given, &key, value) < 0 ? NULL : Py_NewRef(Py_None));
    Py_XDECREF(done);
    return done ? 0 : -1;
}
