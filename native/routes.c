/* The places in the user's code where a value may pass to a library. `scripts/routing.py` puts a Route at each.

   `route(f)` gives `f` itself, or a Crossing to it (see crossing.c). A Guard chooses between a piece of code with its
   routes and the same piece without. Once each route has run many times and met neither a library nor a handle, the
   guard takes itself out of its code's constants, and the plain piece runs from then on. */

#include "routes.h"

#define TRIAL_RUNS 200

void count_run(Route *route, int is_needed)
{
    if (route->runs_left <= 0 || (route->runs_left = is_needed ? -1 : route->runs_left - 1))
        return;
    Guard *guard = route->guard;
    if (!guard || --guard->watching)
        return;
    for (Py_ssize_t t = 0; t < PyList_GET_SIZE(guard->tables); t++) {
        PyTupleObject *table = (PyTupleObject *)PyList_GET_ITEM(guard->tables, t);
        for (Py_ssize_t k = 0; k < Py_SIZE(table); k++)
            if (table->ob_item[k] == (PyObject *)guard)
                Py_SETREF(table->ob_item[k], Py_NewRef(Py_None));
    }
}

static PyObject *route_call(PyObject *self, PyObject *const *args, size_t count, PyObject *names)
{
    Route *route = (Route *)self;
    if (PyVectorcall_NARGS(count) != 1)
        return PyErr_Format(PyExc_TypeError, "A route takes one object.");
    Owner owner = owner_of(args[0]);
    if (owner == FAILED)
        return NULL;
    int is_plain = !route->runs_left || (owner == OURS_OR_USERS && !is_numpys_own(args[0]));
    if (route->runs_left <= 0 && owner != LIBRARY && is_plain)
        return Py_NewRef(args[0]);
    Crossing *crossing = PyObject_New(Crossing, &CrossingType);
    if (crossing) {
        crossing->vectorcall = crossing_call, crossing->owner = owner;
        crossing->target = Py_NewRef(args[0]), crossing->route = (Route *)Py_NewRef(self);
    }
    return (PyObject *)crossing;
}

/* `value` in NumPy's form, for a library to keep. */
static PyObject *given_away(PyObject *value)
{
    if (!config.cross) /* the function was pickled, and this process redirects nothing */
        return Py_NewRef(value);
    PyObject *given = Py_BuildValue("[O]", value), *finish = given ? CALL(config.cross, Py_None, given) : NULL;
    PyObject *result = finish ? Py_NewRef(PyList_GET_ITEM(given, 0)) : NULL;
    Py_XDECREF(finish), Py_XDECREF(given);
    return result;
}

/* The right side of `target += value`. */
static PyObject *route_operand(Route *route, PyObject *const *args, Py_ssize_t count)
{
    Owner owner = count == 2 ? owner_of(args[0]) : (PyErr_BadArgument(), FAILED);
    if (owner == FAILED)
        return NULL;
    count_run(route, owner == LIBRARY || IS_HANDLE(args[1]));
    return owner == LIBRARY && holds(args[1], 0) ? given_away(args[1]) : Py_NewRef(args[1]);
}

/* What a function returns, which is in NumPy's form if a library called it. */
static PyObject *route_result(Route *route, PyObject *value)
{
    int budget = 16, is_library = 0;
    if (holds_ours(value, 0, &budget)) {
        PyFrameObject *caller = PyFrame_GetBack(PyEval_GetFrame());
        Owner owner = !caller || caller == calling_a_library ? LIBRARY : owner_of((PyObject *)caller);
        Py_XDECREF(caller);
        if (owner == FAILED)
            return NULL;
        is_library = owner == LIBRARY;
    }
    count_run(route, is_library || holds(value, 1));
    return is_library ? given_away(value) : Py_NewRef(value);
}

static PyObject *route_to_numpy(Route *route, PyObject *value)
{
    return IS_HANDLE(value) ? given_away(value) : Py_NewRef(value);
}

/* A decorator for the user's `__array_ufunc__` and `__array_function__`. */
static PyObject *route_override(Route *route, PyObject *method)
{
    return config.override ? CALL(config.override, method) : Py_NewRef(method);
}

/* The class that `type(x)` has given, as a program written for NumPy expects to find it. */
static PyObject *route_type(Route *route, PyObject *class)
{
    PyObject *shown = config.shown_classes && PyType_Check(class) ? PyDict_GetItem(config.shown_classes, class) : NULL;
    return Py_NewRef(shown ? shown : class);
}

static PyObject *route_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    Guard *guard = NULL;
    Route *route = PyArg_ParseTuple(args, "|O!", &GuardType, &guard) ? (Route *)type->tp_alloc(type, 0) : NULL;
    if (route) {
        route->vectorcall = route_call, route->runs_left = TRIAL_RUNS, route->guard = (Guard *)Py_XNewRef(guard);
        if (guard)
            guard->watching++;
    }
    return (PyObject *)route;
}

static void route_dealloc(Route *route)
{
    Py_XDECREF(route->guard);
    PyObject_Free(route);
}

PyTypeObject RouteType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "numweld._native.Route",
    .tp_basicsize = sizeof(Route),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_new = route_new,
    .tp_dealloc = (destructor)route_dealloc,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(Route, vectorcall),
    .tp_members = (PyMemberDef[]){{"guard", T_OBJECT, offsetof(Route, guard), READONLY}, {NULL}},
    .tp_methods =
        (PyMethodDef[]){
            {"operand", (PyCFunction)(void *)route_operand, METH_FASTCALL},
            {"result", (PyCFunction)route_result, METH_O},
            {"to_numpy", (PyCFunction)route_to_numpy, METH_O},
            {"type", (PyCFunction)route_type, METH_O},
            {"override", (PyCFunction)route_override, METH_O},
            {NULL},
        },
};

static PyObject *guard_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    Guard *guard = (Guard *)type->tp_alloc(type, 0);
    if (guard && !(guard->tables = PyList_New(0)))
        Py_CLEAR(guard);
    return (PyObject *)guard;
}

static void guard_dealloc(Guard *guard)
{
    Py_XDECREF(guard->tables);
    PyObject_Free(guard);
}

static Py_hash_t hash_as_none(PyObject *guard) /* so that the hash of its code does not change */
{
    return PyObject_Hash(Py_None);
}

PyTypeObject GuardType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "numweld._native.Guard",
    .tp_basicsize = sizeof(Guard),
    .tp_new = guard_new,
    .tp_dealloc = (destructor)guard_dealloc,
    .tp_hash = hash_as_none,
    .tp_members = (PyMemberDef[]){{"tables", T_OBJECT, offsetof(Guard, tables), READONLY}, {NULL}},
};
