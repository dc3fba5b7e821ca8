/* Record one operation from its recipe: a node, on the tape, as the value of a new array or of `out`. */

#include "native.h"

#define TAPE(name) SLOT(config.tape, Tape_##name)

/* The nearest line outside numweld and NumPy, as (code, offset). Recent ones are kept, to save making them. */
PyObject *user_site(PyObject *module, PyObject *nothing)
{
    static struct {
        PyObject *site; /* or the code alone, if it is ours */
        int offset;
    } recent[1024];
    PyFrameObject *frame = (PyFrameObject *)Py_XNewRef(PyEval_GetFrame());
    while (frame) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        Py_DECREF(code); /* the frame keeps it */
        int offset = PyFrame_GetLasti(frame);
        size_t place = ((uintptr_t)code / 16 + offset / 2) % Py_ARRAY_LENGTH(recent);
        PyObject *site = recent[place].offset == offset ? recent[place].site : NULL;
        if (site != (PyObject *)code &&
            !(site && PyTuple_Check(site) && PyTuple_GET_ITEM(site, 0) == (PyObject *)code)) {
            Py_ssize_t is_ours = 0;
            for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(config.our_folders) && !is_ours; k++)
                is_ours = PyUnicode_Tailmatch(code->co_filename, PyTuple_GET_ITEM(config.our_folders, k), 0,
                                              PY_SSIZE_T_MAX, -1);
            if (!(site = is_ours ? Py_NewRef(code) : Py_BuildValue("Oi", code, offset)))
                return Py_DECREF(frame), NULL;
            recent[place].offset = offset;
            Py_XSETREF(recent[place].site, site);
        }
        if (site != (PyObject *)code)
            return Py_DECREF(frame), Py_NewRef(site);
        Py_SETREF(frame, PyFrame_GetBack(frame));
        if (!frame)
            return Py_BuildValue("Oi", code, offset);
    }
    Py_RETURN_NONE; /* called from C, as a thread's or an exit handler's whole body */
}

/* Takes over the reference to `args`. */
static PyObject *new_node(PyObject *op, PyObject *args)
{
    PyObject *node = args ? NodeClass->tp_alloc(NodeClass, 0) : NULL;
    if (!node)
        return Py_XDECREF(args), NULL;
    /* A node refers only to older values, so it is in no cycle, and the collector need not walk the whole tape. */
    PyObject_GC_UnTrack(node), PyObject_GC_UnTrack(args);
    SLOT(node, Node_op) = Py_NewRef(op), SLOT(node, Node_args) = args;
    SLOT(node, Node_buffer) = Py_NewRef(Py_None), SLOT(node, Node_notes) = Py_NewRef(Py_None);
    SLOT(node, Node_owner) = Py_NewRef(Py_None), SLOT(node, Node_site) = Py_NewRef(Py_None);
    return node;
}

static PyObject *view_of(PyObject *op, PyObject *source)
{
    Py_INCREF(op);
    PyObject *node = new_node(op, PyTuple_Pack(1, source));
    Py_DECREF(op);
    return node;
}

PyObject *new_storage(PyObject *device)
{
    PyObject *storage = StorageClass->tp_alloc(StorageClass, 0);
    if (storage) {
        SLOT(storage, Storage_device) = Py_NewRef(device), SLOT(storage, Storage_small_operations) = PyLong_FromLong(0);
        SLOT(storage, Storage_node) = Py_NewRef(Py_None), SLOT(storage, Storage_host) = Py_NewRef(Py_None);
        SLOT(storage, Storage_export) = Py_NewRef(Py_None), SLOT(storage, Storage_parked) = Py_NewRef(Py_None);
    }
    return storage;
}

static int count_work(PyObject *node, PyObject *site)
{
    SET_SLOT(node, Node_site, site);
    for (Py_ssize_t weight = NUMBER(SLOT(node, Node_op), Op_weight); weight > 0; weight--)
        if (PyList_Append(TAPE(sites), site) < 0)
            return -1;
    return 0;
}

int put_on_tape(PyObject *storage, PyObject *node, PyObject *site)
{
    PyObject *owner = PyWeakref_NewRef(storage, NULL);
    if (!owner || PyList_Append(TAPE(owners), owner) < 0 || count_work(node, site) < 0)
        return Py_XDECREF(owner), -1;
    Py_SETREF(SLOT(node, Node_owner), owner);
    SET_SLOT(storage, Storage_node, node);
    return 0;
}

static int succeeded(PyObject *result)
{
    Py_XDECREF(result);
    return result != NULL;
}

static int attach(PyObject *storage, PyObject *node, PyObject *site)
{
    if (TAPE(unread) == Py_None && TAPE(at_once) == Py_False)
        return put_on_tape(storage, node, site) == 0;
    return succeeded(CALL(config.attach, storage, node, site));
}

static int is_on(PyObject *x, PyObject *device)
{
    return IS_HANDLE(x) && HANDLE(x)->storage && SLOT(HANDLE(x)->storage, Storage_node) != Py_None &&
           SLOT(HANDLE(x)->storage, Storage_device) == device;
}

static int is_unshared(PyObject *storage)
{
    return SLOT(storage, Storage_export) == Py_None;
}

/* What one of an access's tables has for the place of `x` in the value `node`. It is borrowed, or NULL. */
static PyObject *known_for(PyObject *table, Handle *x, PyObject *node)
{
    if (!PyDict_GET_SIZE(table) || !is_unshared(x->storage) ||
        SLOT(SLOT(node, Node_op), Op_dtype) != (PyObject *)x->dtype)
        return NULL;
    PyObject *offset = PyLong_FromSsize_t(x->offset);
    PyObject *key = offset ? PyTuple_Pack(2, offset, SLOT(SLOT(node, Node_op), Op_run)) : NULL;
    PyObject *found = key ? PyDict_GetItem(table, key) : NULL;
    Py_XDECREF(offset), Py_XDECREF(key);
    return found;
}

/* A small part of the stored `leaf`, `offset` bytes into it, by an access's `window`. It is as `node.window` makes. */
static PyObject *window_on(PyObject *leaf, Py_ssize_t offset, PyObject *known)
{
    PyObject *part = BufferClass->tp_alloc(BufferClass, 0), *whole = SLOT(leaf, Node_buffer);
    if (!part)
        return NULL;
    Py_ssize_t address = NUMBER(whole, Buffer_address) + offset + PyLong_AsSsize_t(PyTuple_GET_ITEM(known, 0));
    PyObject *op = PyTuple_GET_ITEM(known, address % 16 ? 1 : 2), *view = PyTuple_GET_ITEM(known, 3);
    SET_SLOT(part, Buffer_memory, whole);
    SET_SLOT(part, Buffer_stream, SLOT(whole, Buffer_stream));
    SET_SLOT(part, Buffer_nbytes, SLOT(op, Op_nbytes));
    SET_SLOT(part, Buffer_site, Py_None);
    SLOT(part, Buffer_last_use) = PyLong_FromLong(0);
    PyObject *node = (SLOT(part, Buffer_address) = PyLong_FromSsize_t(address)) ? view_of(op, leaf) : NULL;
    if (node)
        SET_SLOT(node, Node_buffer, part);
    Py_DECREF(part);
    if (node && view != Py_None)
        Py_SETREF(node, view_of(view, node));
    return node;
}

/* The node that holds an array operand's elements in loop order; None if a trial must give up. */
static PyObject *read_operand(PyObject *recipe, PyObject *x, PyObject *access, PyObject *device, int is_trial)
{
    if (!is_on(x, device))
        return is_trial ? Py_NewRef(Py_None) : CALL(config.read, x, access);
    Handle *handle = HANDLE(x);
    PyObject *node = SLOT(handle->storage, Storage_node), *op = SLOT(node, Node_op);
    if (is_unshared(handle->storage) && NUMBER(op, Op_run) == NUMBER(access, Access_run))
        return Py_NewRef(node);
    /* A library reads a part of an array where it lies, and the policy treats a slice of a matrix unlike a whole one.
     */
    if (is_trial &&
        (!PyUnicode_CompareWithASCIIString(SLOT(SLOT(recipe, Recipe_op), Op_name), "call") ||
         (SLOT(recipe, Recipe_then) != Py_None && SLOT(access, Access_flat) == Py_True && config.default_is_host)))
        Py_RETURN_NONE;
    /* A part of a storage, in a way that `reading.read` has found before. */
    int is_plain = is_unshared(handle->storage) && SLOT(op, Op_dtype) == (PyObject *)handle->dtype;
    int is_large = 2 * handle->size >= NUMBER(op, Op_size);
    if (is_plain && !is_large && SLOT(node, Node_buffer) != Py_None && SLOT(access, Access_window) != Py_None &&
        !PyDict_GET_SIZE(SLOT(access, Access_boundaries))) {
        PyObject *known = Py_NewRef(SLOT(access, Access_window));
        PyObject *found = window_on(Py_NewRef(node), handle->offset, known); /* it may run the collector */
        return Py_DECREF(known), Py_DECREF(node), found;
    }
    if (is_plain && is_large) {
        PyObject *first = PyLong_FromSsize_t(handle->offset / PyDataType_ELSIZE(handle->dtype));
        PyObject *view = first ? PyDict_GetItem(SLOT(access, Access_views), first) : NULL;
        Py_XDECREF(first);
        if (view) {
            Py_SETREF(SLOT(handle->storage, Storage_small_operations), PyLong_FromLong(0));
            return view_of(view, node);
        }
    }
    Py_INCREF(node); /* making a key may run the collector, and any finaliser */
    PyObject *boundary =
        SLOT(node, Node_buffer) == Py_None ? known_for(SLOT(access, Access_boundaries), handle, node) : NULL;
    PyObject *found = boundary ? view_of(boundary, node) : PyErr_Occurred() ? NULL : CALL(config.read, x, access);
    Py_DECREF(node);
    return found;
}

/* The tuple of the node's arguments; None if a trial must give up. */
static PyObject *read_operands(PyObject *recipe, PyObject *const *operands, PyObject *device, int is_trial)
{
    PyObject *accesses = SLOT(recipe, Recipe_accesses), *args = PyTuple_New(PyTuple_GET_SIZE(accesses));
    for (Py_ssize_t k = 0; args && k < PyTuple_GET_SIZE(args); k++) {
        PyObject *access = PyTuple_GET_ITEM(accesses, k), *x = operands[k];
        PyObject *arg = access == Py_None                 ? Py_NewRef(x)
                        : Py_IS_TYPE(access, AccessClass) ? read_operand(recipe, x, access, device, is_trial)
                                                          : CALL(access, x);
        if (!arg && is_trial && PyErr_ExceptionMatches(PyExc_OverflowError))
            PyErr_Clear(), arg = Py_NewRef(Py_None);
        if (!arg || arg == Py_None)
            return Py_DECREF(args), arg;
        PyTuple_SET_ITEM(args, k, arg);
    }
    return args;
}

/* The storage's next value, if `node` is all of it or is written as `writes.write` has written before. Else None. */
static PyObject *next_value(Handle *out, PyObject *old, PyObject *node)
{
    PyObject *op = SLOT(node, Node_op);
    if (old == Py_None || !is_unshared(out->storage) || TAPE(at_once) != Py_False ||
        SLOT(op, Op_dtype) != (PyObject *)out->dtype)
        Py_RETURN_NONE;
    if (NUMBER(SLOT(old, Node_op), Op_run) == NUMBER(op, Op_run))
        return Py_NewRef(node);
    PyObject *access = out->layout ? SLOT(out->layout, Layout_access) : Py_None;
    PyObject *update = access == Py_None ? NULL : Py_XNewRef(known_for(SLOT(access, Access_updates), out, old));
    PyObject *found = update && (PyTuple_GET_ITEM(update, 1) == Py_False || SLOT(old, Node_buffer) == Py_None)
                          ? new_node(PyTuple_GET_ITEM(update, 0), PyTuple_Pack(2, old, node))
                      : PyErr_Occurred() ? NULL
                                         : Py_NewRef(Py_None);
    Py_XDECREF(update);
    return found;
}

static int store(Handle *out, PyObject *node, PyObject *site)
{
    PyObject *old = Py_NewRef(SLOT(out->storage, Storage_node)), *value = next_value(out, old, node);
    if (value && value != Py_None) {
        SET_SLOT(old, Node_owner, Py_None);
        Py_SETREF(SLOT(out->storage, Storage_small_operations), PyLong_FromLong(0));
    }
    Py_DECREF(old);
    int is_done = value && (value == Py_None ? succeeded(CALL(config.store, (PyObject *)out, node, site))
                                             : attach(out->storage, value, site));
    Py_XDECREF(value);
    return is_done;
}

/* The device that a trial would record on, borrowed; NULL if the case is not plain. */
static PyObject *device_for_trial(PyObject *recipe, PyObject *const *operands, PyObject *out)
{
    PyObject *lead = SLOT(recipe, Recipe_lead) == Py_None ? out : operands[NUMBER(recipe, Recipe_lead)];
    if (config.on_numpy || !lead || !IS_HANDLE(lead) || !HANDLE(lead)->storage)
        return NULL;
    PyObject *device = SLOT(HANDLE(lead)->storage, Storage_device), *node = SLOT(HANDLE(lead)->storage, Storage_node);
    if (node == Py_None || (NUMBER(recipe, Recipe_size) < config.small && SLOT(node, Node_buffer) != Py_None) ||
        (out && !is_on(out, device)))
        return NULL;
    PyObject *state = PyObject_CallNoArgs(config.error_state);
    Py_XDECREF(state);
    return state && state == config.unchecked_errstate ? device : NULL;
}

static int begin(PyObject *device)
{
    static PyObject *name;
    if (PyList_GET_SIZE(TAPE(sites)) >= PyLong_AsSsize_t(TAPE(next_look)) &&
        !succeeded(PyObject_CallNoArgs(config.look)))
        return 0;
    if (!name && !(name = PyUnicode_InternFromString("default_stream")))
        return 0;
    PyObject *stream = config.has_choice ? CALL(config.stream_on, device) : PyObject_GetAttr(device, name);
    int is_ready = stream && (stream == TAPE(stream) || succeeded(CALL(config.begin, stream)));
    Py_XDECREF(stream);
    return is_ready;
}

static PyObject *record_locked(PyObject *recipe, PyObject *const *operands, PyObject *out, PyObject *device)
{
    int is_trial = !device;
    if (is_trial && !(device = device_for_trial(recipe, operands, out)))
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    PyObject *args = begin(device) ? read_operands(recipe, operands, device, is_trial) : NULL;
    if (!args || args == Py_None)
        return args;
    config.large_operations += NUMBER(recipe, Recipe_size) >= config.large;
    PyObject *node = new_node(SLOT(recipe, Recipe_op), args), *site = node ? user_site(NULL, NULL) : NULL;
    PyObject *then = SLOT(recipe, Recipe_then), *storage = NULL, *result = NULL;
    if (site && then != Py_None)
        Py_SETREF(node, count_work(node, site) < 0 ? NULL : CALL(then, node));
    if (site && node && out)
        result = store(HANDLE(out), node, site) ? Py_NewRef(out) : NULL;
    else if (site && node && (storage = new_storage(device)) && attach(storage, node, site))
        result = new_handle(storage, SLOT(recipe, Recipe_layout), 0, NULL);
    Py_XDECREF(node), Py_XDECREF(site), Py_XDECREF(storage);
    return result;
}

/* Given a `device`, every array must be at home there. Otherwise it is a trial: None unless all is plain. */
PyObject *record(PyObject *recipe, PyObject *const *operands, PyObject *out, PyObject *device)
{
    if (out && !(IS_HANDLE(out) && HANDLE(out)->storage))
        return PyErr_Format(PyExc_TypeError, "The target of a recorded operation must have a storage.");
    return lock() < 0 ? NULL : unlock(record_locked(recipe, operands, out, device));
}
