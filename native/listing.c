/* The walk that `graph/listing.py` makes over a graph at every flush. */

#include "native.h"

typedef struct {
    PyObject *nodes, *slots, *structure, *scalars, *uses;
} Lists;

static int append_number(PyObject *list, Py_ssize_t value)
{
    PyObject *number = PyLong_FromSsize_t(value);
    int status = number ? PyList_Append(list, number) : -1;
    Py_XDECREF(number);
    return status;
}

/* Lists one argument: a scalar, a node that has a slot, or a node that now gets one. */
static int list_argument(Lists *lists, PyObject *arg, Py_ssize_t own_references)
{
    if (!Py_IS_TYPE(arg, NodeClass))
        return PyList_Append(lists->scalars, arg) < 0 ? -1 : append_number(lists->structure, -1);
    Py_ssize_t count = PyList_GET_SIZE(lists->nodes);
    PyObject *next = PyLong_FromSsize_t(count), *slot = next ? PyDict_SetDefault(lists->slots, arg, next) : NULL;
    Py_XDECREF(next);
    if (!slot || PyList_Append(lists->structure, slot) < 0)
        return -1;
    Py_ssize_t place = PyLong_AsSsize_t(slot);
    if (place == count) {
        /* An owner that is no weak reference has the node for good, which counts as a reference from outside. */
        PyObject *owner = SLOT(arg, Node_owner);
        int is_held_for_good = owner != Py_None && !PyWeakref_CheckRef(owner);
        if (PyList_Append(lists->nodes, arg) < 0)
            return -1;
        return append_number(lists->uses, own_references + 1 - is_held_for_good);
    }
    PyObject *uses = PyLong_FromSsize_t(PyLong_AsSsize_t(PyList_GET_ITEM(lists->uses, place)) + 1);
    return uses ? PyList_SetItem(lists->uses, place, uses) : -1;
}

PyObject *list_nodes(PyObject *module, PyObject *args)
{
    Lists lists;
    Py_ssize_t own_references, work = 0;
    if (!PyArg_ParseTuple(args, "O!O!O!O!O!n", &PyList_Type, &lists.nodes, &PyDict_Type, &lists.slots, &PyList_Type,
                          &lists.structure, &PyList_Type, &lists.scalars, &PyList_Type, &lists.uses, &own_references))
        return NULL;
    for (Py_ssize_t next = 0; next < PyList_GET_SIZE(lists.nodes); next++) { /* it grows as arguments are found */
        PyObject *node = PyList_GET_ITEM(lists.nodes, next), *operands = SLOT(node, Node_args);
        if (PyList_Append(lists.structure, SLOT(node, Node_op)) < 0)
            return NULL;
        work += SLOT(node, Node_site) == Py_None ? 0 : NUMBER(SLOT(node, Node_op), Op_weight);
        for (Py_ssize_t k = 0; k < PyTuple_GET_SIZE(operands); k++)
            if (list_argument(&lists, PyTuple_GET_ITEM(operands, k), own_references) < 0)
                return NULL;
    }
    return PyLong_FromSsize_t(work);
}

/* Whether one path of large operands leads from a value to a buffer. `lazy/storing.py` asks it of each held value. */
PyObject *leads_to_a_buffer(PyObject *module, PyObject *node)
{
    if (!Py_IS_TYPE(node, NodeClass))
        return PyErr_Format(PyExc_TypeError, "%R is not a node", node);
    Py_ssize_t size = NUMBER(SLOT(node, Node_op), Op_size) / 8, nbytes = NUMBER(SLOT(node, Node_op), Op_nbytes) / 4;
    while (node && SLOT(node, Node_buffer) == Py_None) {
        PyObject *args = SLOT(node, Node_args);
        node = NULL;
        for (Py_ssize_t k = 0; !node && k < PyTuple_GET_SIZE(args); k++) {
            PyObject *arg = PyTuple_GET_ITEM(args, k);
            if (Py_IS_TYPE(arg, NodeClass) && NUMBER(SLOT(arg, Node_op), Op_size) > size &&
                NUMBER(SLOT(arg, Node_op), Op_nbytes) > nbytes)
                node = arg;
        }
    }
    return PyBool_FromLong(node != NULL);
}
