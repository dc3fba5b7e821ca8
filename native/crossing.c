/* A Crossing passes each call or operator on to its target, with NumPy's arrays in place of ours for a library. */

#include "routes.h"

_Thread_local PyFrameObject *calling_a_library;

/* A function, class or module may stand for one of NumPy's, or be meant for a compiler. */
static int is_code(PyObject *x)
{
    return PyFunction_Check(x) || PyModule_Check(x) || (Py_TYPE(x)->tp_call && PyObject_TypeCheck(x, &FrontType)) ||
           (PyType_Check(x) && PyType_HasFeature((PyTypeObject *)x, Py_TPFLAGS_HEAPTYPE));
}

/* Calls `function` for the target: the target itself, or an operator whose first operand it is. No Python frame comes
   between the user's and the library's, since libraries look at their caller for warnings and for variables. */
static PyObject *cross(Crossing *crossing, PyObject *function, PyObject *const *args, size_t flagged_count,
                       PyObject *names)
{
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count), total = count + (names ? PyTuple_GET_SIZE(names) : 0);
    Owner owner = crossing->owner;
    /* `map`, `partial` and pools pass their arguments on to the function that they are given. */
    if (owner == STANDARD_LIBRARY && function == crossing->target && total > 1 && PyCallable_Check(args[0]) &&
        (owner = owner_of(args[0])) == FAILED)
        return NULL;
    int is_needed = owner == LIBRARY, needs_python = total > MOST_ARGUMENTS;
    for (Py_ssize_t k = 0; k < total && !is_needed; k++)
        is_needed = holds(args[k], 1);
    count_run(crossing->route, is_needed);
    if (owner != LIBRARY)
        return PyObject_Vectorcall(function, args, flagged_count, names);
    unsigned hosts = 0;
    for (Py_ssize_t k = 0; k < total && !needs_python; k++) {
        hosts |= IS_HOST(args[k]) << k;
        needs_python = !IS_HOST(args[k]) && (holds(args[k], 0) || is_code(args[k]));
    }
    PyFrameObject *before = calling_a_library;
    PyObject *result = NULL, *given = needs_python ? PyList_New(total) : NULL;
    for (Py_ssize_t k = 0; given && k < total; k++)
        PyList_SET_ITEM(given, k, Py_NewRef(args[k]));
    /* This changes the list. */
    PyObject *finish = given ? CALL(config.cross, crossing->target, given, function, names ? names : Py_None) : NULL;
    if (finish && PyTuple_CheckExact(finish)) { /* numweld has made the call in the library's place */
        result = Py_NewRef(PyTuple_GET_ITEM(finish, 0));
        return Py_DECREF(finish), Py_DECREF(given), result;
    }
    calling_a_library = PyEval_GetFrame();
    if (finish)
        result = PyObject_Vectorcall(function, PySequence_Fast_ITEMS(given), count, names);
    else if (!needs_python)
        result = hosts ? call_on_views(function, args, count, names, hosts, AS_IS, 0)
                       : PyObject_Vectorcall(function, args, flagged_count, names);
    calling_a_library = before;
    if (finish) {
        PyObject *kind, *error, *traceback;
        PyErr_Fetch(&kind, &error, &traceback);
        PyObject *finished = CALL(finish, result ? result : Py_None);
        if (result || !finished) {
            Py_XSETREF(result, finished);
            Py_XDECREF(kind), Py_XDECREF(error), Py_XDECREF(traceback);
        } else {
            Py_DECREF(finished);
            PyErr_Restore(kind, error, traceback);
        }
    }
    Py_XDECREF(finish), Py_XDECREF(given);
    return result;
}

PyObject *crossing_call(PyObject *self, PyObject *const *args, size_t count, PyObject *names)
{
    return cross((Crossing *)self, ((Crossing *)self)->target, args, count, names);
}

static PyObject *operate(PyObject *self, PyObject **function, const char *module, const char *name, PyObject *b,
                         PyObject *c)
{
    if (!*function) {
        PyObject *owner = PyImport_ImportModule(module);
        *function = owner ? PyObject_GetAttrString(owner, name) : NULL;
        Py_XDECREF(owner);
    }
    Crossing *crossing = (Crossing *)self;
    return *function ? cross(crossing, *function, (PyObject *[]){crossing->target, b, c}, c ? 3 : 2, NULL) : NULL;
}

#define CROSSING_OPERATORS(X) \
    X(add, "add") X(subtract, "sub") X(multiply, "mul") X(true_divide, "truediv") X(floor_divide, "floordiv") \
    X(remainder, "mod") X(lshift, "lshift") X(rshift, "rshift") X(and, "and_") X(or, "or_") X(xor, "xor") \
    X(matrix_multiply, "matmul")
#define X(slot, name) \
    static PyObject *crossing_##slot(PyObject *self, PyObject *b) \
    { \
        static PyObject *function; \
        return operate(self, &function, "_operator", name, b, NULL); \
    }
CROSSING_OPERATORS(X)
X(item, "getitem")
X(pow, "pow")
#undef X

/* NumPy's own array, such as a library's result, would bring an index that is a handle to the host. Ours does not. */
static PyObject *crossing_get(PyObject *self, PyObject *key)
{
    Crossing *crossing = (Crossing *)self;
    if (!is_numpys_own(crossing->target) || !is_fusable(crossing->target) || !holds(key, 1))
        return crossing_item(self, key);
    count_run(crossing->route, 1);
    PyObject *view = view_of_array(crossing->target), *found = view ? PyObject_GetItem(claim(view), key) : NULL;
    Py_XDECREF(view);
    return found;
}

static PyObject *crossing_power(PyObject *self, PyObject *b, PyObject *modulus)
{
    return crossing_pow(self, b);
}

static PyObject *crossing_compare(PyObject *self, PyObject *b, int which)
{
    static const char *names[] = {[Py_LT] = "lt", [Py_LE] = "le", [Py_EQ] = "eq",
                                  [Py_NE] = "ne", [Py_GT] = "gt", [Py_GE] = "ge"};
    static PyObject *functions[6];
    return operate(self, &functions[which], "_operator", names[which], b, NULL);
}

static int crossing_set(PyObject *self, PyObject *key, PyObject *value)
{
    static PyObject *set, *delete;
    PyObject *done = operate(self, value ? &set : &delete, "_operator", value ? "setitem" : "delitem", key, value);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

static int crossing_set_attribute(PyObject *self, PyObject *name, PyObject *value)
{
    static PyObject *set, *delete;
    PyObject *done = operate(self, value ? &set : &delete, "builtins", value ? "setattr" : "delattr", name, value);
    Py_XDECREF(done);
    return done ? 0 : -1;
}

static void crossing_dealloc(Crossing *crossing)
{
    Py_DECREF(crossing->target), Py_DECREF(crossing->route);
    PyObject_Free(crossing);
}

PyTypeObject CrossingType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "numweld._native.Crossing",
    .tp_basicsize = sizeof(Crossing),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_dealloc = (destructor)crossing_dealloc,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(Crossing, vectorcall),
    .tp_richcompare = crossing_compare,
    .tp_setattro = crossing_set_attribute,
    .tp_as_mapping = &(PyMappingMethods){.mp_subscript = crossing_get, .mp_ass_subscript = crossing_set},
#define X(slot, name) .nb_##slot = crossing_##slot,
    .tp_as_number = &(PyNumberMethods){CROSSING_OPERATORS(X).nb_power = crossing_power},
#undef X
};
