/* The key under which `lazy/replay.py` knows a flush. The nodes get the slots that `listing.c` would give them. */

#include "native.h"

enum { ESCAPES = 1, IS_HELD = 2, IS_UNWANTED = 4, HAS_SITE = 8, IS_SHARED = 16, IS_SET_ASIDE = 32, SPENT = 64 };

/* They are kept from one call to the next. `places` is a hash table of slots, each plus one, and is left empty. */
static struct {
    intptr_t *words, *uses, *places, **filled;
    Py_ssize_t length, room;
} walk;

static intptr_t *place_of(PyObject *nodes, PyObject *node)
{
    size_t mask = walk.room - 1, at = (uintptr_t)node * 0x9E3779B97F4A7C15u >> 32 & mask;
    while (walk.places[at] && PyList_GET_ITEM(nodes, walk.places[at] - 1) != node)
        at = (at + 1) & mask;
    return &walk.places[at];
}

/* Its slot, which is new if it had none. -1 is an error. */
static Py_ssize_t slot_of(PyObject *nodes, PyObject *node)
{
    intptr_t *place = place_of(nodes, node);
    if (!*place) {
        if (PyList_Append(nodes, node) < 0)
            return -1;
        *place = PyList_GET_SIZE(nodes);
        walk.filled[*place - 1] = place;
        walk.uses[*place - 1] = 1; /* by `nodes` */
    }
    return *place - 1;
}

static PyObject *referent(PyObject *reference)
{
    return PyWeakref_CheckRef(reference) ? ((PyWeakReference *)reference)->wr_object : reference;
}

static intptr_t flags_of(PyObject *node, intptr_t uses, PyObject *unwanted)
{
    PyObject *owner = SLOT(node, Node_owner);
    int is_for_good = owner != Py_None && !PyWeakref_CheckRef(owner), is_pending = SLOT(node, Node_buffer) == Py_None;
    intptr_t flags = (Py_REFCNT(node) > uses || is_for_good) * ESCAPES | (referent(owner) != Py_None) * IS_HELD |
                     (SLOT(node, Node_site) != Py_None) * HAS_SITE;
    for (Py_ssize_t k = 0; k < PySequence_Fast_GET_SIZE(unwanted); k++)
        flags |= (PySequence_Fast_ITEMS(unwanted)[k] == node) * IS_UNWANTED;
    PyObject *notes = is_pending ? SLOT(node, Node_notes) : Py_None;
    if (notes != Py_None) {
        PyObject *spent = PyDict_GetItemString(notes, "recomputed");
        flags |= !!PyDict_GetItemString(notes, "set aside") * IS_SET_ASIDE | (spent ? PyLong_AsLong(spent) * SPENT : 0);
    }
    return flags | (is_pending && Py_REFCNT(node) > uses + 1) * IS_SHARED;
}

/* 1 if it is done, 0 if it needs more room, and -1 for an error. The table stays at most half full. */
static int write_key(PyObject *roots, PyObject *unwanted, PyObject *nodes, PyObject *scalars)
{
    Py_ssize_t most = walk.room / 4;
    if (PyList_GET_SIZE(roots) >= most)
        return 0;
    for (Py_ssize_t k = 0; k < PyList_GET_SIZE(roots); k++)
        if (slot_of(nodes, PyList_GET_ITEM(roots, k)) < 0)
            return -1;
    walk.words[0] = PyList_GET_SIZE(nodes), walk.length = 1;
    for (Py_ssize_t next = 0; next < PyList_GET_SIZE(nodes); next++) {
        PyObject *node = PyList_GET_ITEM(nodes, next), *args = SLOT(node, Node_args);
        if (walk.length + PyTuple_GET_SIZE(args) + 2 >= most)
            return 0;
        walk.words[walk.length++] = (intptr_t)SLOT(node, Node_op);
        for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(args); k++) {
            PyObject *arg = PyTuple_GET_ITEM(args, k);
            int is_node = Py_IS_TYPE(arg, NodeClass);
            Py_ssize_t slot = is_node ? slot_of(nodes, arg) : PyList_Append(scalars, arg);
            if (slot < 0)
                return -1;
            walk.words[walk.length++] = is_node ? slot : -1;
            walk.uses[slot] += is_node;
        }
    }
    for (Py_ssize_t slot = 0; slot < PyList_GET_SIZE(nodes); slot++)
        walk.words[walk.length++] = flags_of(PyList_GET_ITEM(nodes, slot), walk.uses[slot], unwanted);
    return 1;
}

static int make_room(Py_ssize_t room)
{
    intptr_t *memory = PyMem_RawCalloc(4 * room, sizeof(intptr_t));
    if (!memory)
        return PyErr_NoMemory(), -1;
    PyMem_RawFree(walk.words);
    walk.words = memory, walk.uses = memory + room, walk.places = memory + 2 * room, walk.room = room;
    walk.filled = (intptr_t **)(memory + 3 * room);
    return 0;
}

PyObject *replay_key(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    if (count != 2 || !PyList_CheckExact(args[0]) || !(PyList_CheckExact(args[1]) || PyTuple_CheckExact(args[1])))
        return PyErr_Format(PyExc_TypeError, "replay_key takes a list of nodes, and those that are unwanted");
    PyObject *nodes = PyList_New(0), *scalars = PyList_New(0), *result = NULL;
    int status = nodes && scalars && (walk.room || make_room(1024) == 0) ? 0 : -1;
    while (!status && !(status = write_key(args[0], args[1], nodes, scalars)))
        if ((status = make_room(2 * walk.room)) == 0) {
            PyList_SetSlice(nodes, 0, PY_SSIZE_T_MAX, NULL); /* emptying a list cannot fail */
            PyList_SetSlice(scalars, 0, PY_SSIZE_T_MAX, NULL);
        }
    for (Py_ssize_t slot = 0; nodes && slot < PyList_GET_SIZE(nodes); slot++)
        *walk.filled[slot] = 0;
    if (status > 0) /* the bytes come first, since making a tuple may run a finaliser that flushes */
        result = Py_BuildValue("NOO", PyBytes_FromStringAndSize((char *)walk.words, walk.length * sizeof(intptr_t)),
                               nodes, scalars);
    Py_XDECREF(nodes), Py_XDECREF(scalars);
    return result;
}
