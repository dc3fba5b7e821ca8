/* The places in the user's code where a value may pass to a library. `scripts/routing.py` puts a Route at each.

   `route(f)` gives `f` itself, or a Crossing: an object that passes each call or operator on to `f`, with NumPy's
   arrays in place of ours if `f` is a library's. A Guard chooses between a piece of code with its routes and the same
   piece without. Once each route has run many times and met neither a library nor a handle, the guard takes itself
   out of its code's constants, and the plain piece runs from then on. */

#include "native.h"

#define TRIAL_RUNS 200

typedef enum { FAILED = -1, OURS_OR_USERS, LIBRARY, STANDARD_LIBRARY } Owner;

typedef struct {
    PyObject_HEAD
    PyObject *tables; /* the tuples of constants that hold it */
    Py_ssize_t watching;
} Guard;

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    Guard *guard;
    int runs_left; /* 0 once it has passed its trial, and negative once it is known to be needed */
} Route;

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *target;
    Route *route;
    Owner owner;
} Crossing;

static _Thread_local PyFrameObject *calling_a_library; /* the frame that this thread's latest crossing was made from */

static void count_run(Route *route, int is_needed)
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

/* Whose an object, a callable or a frame is. Python is asked once for each class, code or C function. */
static Owner owner_of(PyObject *x)
{
    static struct {
        void *key;
        PyObject *kept;
        Owner answer;
    } known[1024];
    if (PyFloat_CheckExact(x) || PyLong_CheckExact(x) || PyList_CheckExact(x) || IS_HOST(x) || IS_HANDLE(x) ||
        !config.owner_of)
        return OURS_OR_USERS;
    while (PyMethod_Check(x))
        x = PyMethod_GET_FUNCTION(x);
    PyObject *kept = PyFunction_Check(x) ? PyFunction_GET_CODE(x)
                     : PyFrame_Check(x)  ? (PyObject *)PyFrame_GetCode((PyFrameObject *)x)
                     : PyType_Check(x)   ? x
                                         : (PyObject *)Py_TYPE(x);
    if (PyFrame_Check(x))
        Py_DECREF(kept); /* the frame keeps it */
    /* A class and its instances may differ, so their keys do. */
    void *key = PyCFunction_Check(x) ? (void *)((PyCFunctionObject *)x)->m_ml : (char *)kept + (kept == x);
    size_t place = ((uintptr_t)key / 16 + (kept == x)) % Py_ARRAY_LENGTH(known);
    if (known[place].key == key)
        return known[place].answer;
    PyThreadState_EnterTracing(PyThreadState_Get()); /* a debugger has no business in there */
    PyObject *found = CALL(config.owner_of, x); /* an answer for this one object alone comes in a tuple */
    PyThreadState_LeaveTracing(PyThreadState_Get());
    Owner answer = found ? PyLong_AsLong(PyTuple_Check(found) ? PyTuple_GET_ITEM(found, 0) : found) : FAILED;
    if (found && !PyTuple_Check(found)) {
        known[place].key = key, known[place].answer = answer;
        Py_XSETREF(known[place].kept, Py_NewRef(kept));
    }
    Py_XDECREF(found);
    return answer;
}

static int is_numpys_own(PyObject *x)
{
    return HostClass && PyArray_CheckExact(x); /* NumPy's C API is loaded along with our classes */
}

static int is_container(PyObject *x)
{
    return PyType_FastSubclass(Py_TYPE(x),
                               Py_TPFLAGS_LIST_SUBCLASS | Py_TPFLAGS_TUPLE_SUBCLASS | Py_TPFLAGS_DICT_SUBCLASS);
}

/* Whether `x` is or holds one of our arrays, or with `handles_only`, a handle.
   It gives up on a container after a long run of other items, so that a call costs little whatever it is given. */
static int holds_ours(PyObject *x, int handles_only, int *budget)
{
    if (IS_HANDLE(x) || (!handles_only && IS_HOST(x)))
        return 1;
    if (!is_container(x))
        return 0;
    PyObject *item;
    for (Py_ssize_t k = 0, place = 0; k < 1000 && --*budget >= 0; k++) {
        if (PyDict_Check(x) ? !PyDict_Next(x, &place, NULL, &item) : k >= Py_SIZE(x))
            break;
        if (holds_ours(PyDict_Check(x) ? item : PySequence_Fast_ITEMS(x)[k], handles_only, budget))
            return 1;
    }
    return 0;
}

int holds(PyObject *x, int handles_only)
{
    return holds_ours(x, handles_only, &(int){handles_only ? 16 : 4000});
}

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

static PyObject *crossing_call(PyObject *self, PyObject *const *args, size_t count, PyObject *names)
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
