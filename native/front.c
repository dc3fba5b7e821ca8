/* The front of each of our functions, ufuncs, methods and operators. It settles the two common cases: small arrays go
   to NumPy, and an operation whose recipe is known is recorded. Python's `general` function has all the rest. */

#include "native.h"
#include "survey.h"

/* Records the operation if its recipe is known. The answer is None if it is not. */
static PyObject *try_recipe(Front *front, PyObject *const *args, Py_ssize_t count)
{
    Py_ssize_t inputs = front->pure_up_to;
    if (inputs > 2 || count < inputs || count > inputs + 1)
        Py_RETURN_NONE;
    PyObject *out = front->in_place ? args[0] : count > inputs ? args[inputs] : NULL;
    PyObject *lead = out ? out : IS_HANDLE(args[0]) ? args[0] : args[inputs - 1];
    if (!IS_HANDLE(lead) || !HANDLE(lead)->storage)
        Py_RETURN_NONE;
    if (front->rewrites && !out && HANDLE(lead)->dtype->kind == 'f' &&
        (PyFloat_CheckExact(args[1]) || PyLong_CheckExact(args[1]))) {
        PyObject *cheaper = PyDict_GetItem(front->rewrites, args[1]); /* another front, and any second operand for it */
        if (cheaper) {
            PyObject *operands[] = {lead, PyTuple_GET_ITEM(cheaper, PyTuple_GET_SIZE(cheaper) - 1)};
            return front_call(PyTuple_GET_ITEM(cheaper, 0), operands, PyTuple_GET_SIZE(cheaper), NULL);
        }
    }
    PyObject *operands[2] = {NULL}, *key = PyTuple_New(inputs + (out != NULL)), *result = NULL;
    for (Py_ssize_t k = 0; key && k < PyTuple_GET_SIZE(key); k++) {
        PyObject *x = k < inputs ? args[k] : out;
        if (k < inputs && !(x = operands[k] = IS_HOST(x) ? CALL(config.snapshot, x, lead) : Py_NewRef(x)))
            goto done;
        PyObject *part = IS_HANDLE(x) && HANDLE(x)->storage ? layout_of(HANDLE(x)) : (PyObject *)Py_TYPE(x);
        if (!part)
            goto done;
        PyTuple_SET_ITEM(key, k, Py_NewRef(part));
    }
    PyObject *recipe = key ? Py_XNewRef(PyDict_GetItemWithError(front->recipes, key)) : NULL;
    if (recipe && recipe != Py_None)
        result = record(recipe, operands, out, NULL);
    else if (!PyErr_Occurred())
        result = Py_NewRef(Py_None);
    Py_XDECREF(recipe);
done:
    Py_XDECREF(key), Py_XDECREF(operands[0]), Py_XDECREF(operands[1]);
    return result;
}

static inline int starts_large(PyObject *const *args)
{
    return IS_HANDLE(args[0]) && HANDLE(args[0])->size >= config.small;
}

static inline Results results_of(Front *front, Py_ssize_t count)
{
    return count <= front->pure_up_to || front->recipes ? AS_OURS_OR_GIVEN : AS_OURS;
}

/* Counts a call on large arrays in the NumPy tier. A library's own work on a host array is not the program's. */
static int is_for_numpy(Front *front, Survey *survey)
{
    Pace pace = front->is_slow ? SLOW : front->multiplies && survey->has_vector ? QUICK : USUAL;
    int is_library = survey->has_handle || survey->largest < config.small ? 0 : caller_expects_numpy();
    return is_library ? is_library : stays_on_numpy(survey->largest, pace);
}

static Py_NO_INLINE PyObject *any_call(Front *front, PyObject *const *args, size_t flagged_count, PyObject *names)
{
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count), total = count + (names ? PyTuple_GET_SIZE(names) : 0);
    if (total > MOST_ARGUMENTS)
        return PyObject_Vectorcall(front->general, args, flagged_count, names);
    unsigned written = front->in_place | (~0u << count); /* any keyword may be `out` */
    Survey survey = survey_of(args, total, count <= front->pure_up_to, written);
    for (Py_ssize_t k = count; k < total; k++)
        survey.is_unusual |= !PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(names, k - count), "device");
    Py_ssize_t small = config.small;
    if (!survey.arrays && config.has_choice && !front->recipes) {
        PyObject *found = CALL(config.small_on, Py_None);
        if (!found)
            return NULL;
        small = PyLong_AsSsize_t(found);
        Py_DECREF(found);
    }
    if (!survey.is_unusual) {
        int is_numpys = front->growth == NO_KERNEL || survey.unfusable;
        int is_counted = !is_numpys && config.on_numpy && survey.arrays;
        Py_ssize_t limit = is_counted ? config.always_fused : small;
        if (!is_numpys && (survey.largest < limit || !survey.arrays)) {
            is_numpys = (front->growth == BROADCAST && survey.arrays < 2) ||
                        !(result_size(front, args, count, names) >= (survey.arrays ? limit : Py_MAX(limit, 2)));
            if (is_numpys && is_counted && (is_numpys = is_for_numpy(front, &survey)) < 0)
                return NULL;
        }
        if (is_numpys) {
            int writes = (survey.reachable & written) != 0; /* the storage must not leave the host meanwhile */
            if (writes && lock() < 0)
                return NULL;
            if (writes && survey_of(args, total, 1, written).is_unusual) /* it left while this thread waited */
                return unlock(PyObject_Vectorcall(front->general, args, flagged_count, names));
            int is_mask =
                front->on_mask && count == 1 && !names && starts_large(args) && HANDLE(args[0])->dtype->kind == 'b';
            PyObject *result = call_on_views(is_mask ? front->on_mask : front->native, args, count, names,
                                             survey.hosts | survey.reachable, results_of(front, count), small);
            if (result && is_counted && survey.largest < small && IS_HANDLE(result) && config.on_numpy &&
                stays_on_numpy(HANDLE(result)->size, USUAL) < 0)
                Py_CLEAR(result);
            return writes ? unlock(result) : result;
        }
    }
    if (!survey.has_handle) {
        int is_library = caller_expects_numpy();
        if (is_library)
            return is_library < 0 ? NULL : call_on_views(front->native, args, count, names, survey.hosts, AS_IS, 0);
    } else if (front->recipes && !names && count && !starts_large(args)) {
        PyObject *result = try_recipe(front, args, count);
        if (result != Py_None)
            return result;
        Py_DECREF(result);
    }
    if (survey.unfusable &
        survey.hosts) /* the general code takes an array of ours to have a dtype that kernels handle */
        return call_on_views(front->general, args, count, names, survey.unfusable & survey.hosts, AS_IS, 0);
    return PyObject_Vectorcall(front->general, args, flagged_count, names);
}

/* Multiplies `size` by a whole number. The answer is 0 if `x` is anything else. */
static inline int count_extent(PyObject *x, double *size)
{
    int overflow;
    return PyLong_CheckExact(x) && (*size *= PyLong_AsLongAndOverflow(x, &overflow), !overflow);
}

static inline int is_plain_list(PyObject *x)
{
    Survey survey = {0};
    return (PyList_CheckExact(x) || PyTuple_CheckExact(x)) &&
           (survey_items(&survey, x, 0), !survey.is_unusual && !survey.arrays);
}

static inline int is_number_or_host(PyObject *x)
{
    return IS_HOST(x) || PyFloat_CheckExact(x) || PyLong_CheckExact(x) || PyArray_IsScalar(x, Floating);
}

static inline PyObject *call_quickly(PyObject *function, PyObject *const *args, Py_ssize_t count)
{
    PyCFunctionObject *built_in = (PyCFunctionObject *)function;
    if (PyCFunction_CheckExact(function) && built_in->m_ml->ml_flags == (METH_FASTCALL | METH_KEYWORDS))
        return ((_PyCFunctionFastWithKeywords)(void *)built_in->m_ml->ml_meth)(built_in->m_self, args, count, NULL);
    PyTypeObject *type = Py_TYPE(function);
    vectorcallfunc call = type->tp_flags & Py_TPFLAGS_HAVE_VECTORCALL
                              ? *(vectorcallfunc *)((char *)function + type->tp_vectorcall_offset)
                              : NULL;
    return (call ? call : PyObject_Vectorcall)(function, args, count, NULL);
}

/* Whether it is a stored matrix times a vector that BLAS takes as they lie, as `policy.why_numpy_multiplies` finds. */
static int is_for_blas(PyObject *a, PyObject *b)
{
    int is_left = IS_HANDLE(a) && HANDLE(a)->ndim == 2;
    PyObject *larger = is_left ? a : b, *vector = is_left ? b : a;
    Handle *matrix = HANDLE(larger);
    /* A profile must be told of the call. In the NumPy tier that would have it counted, and so change later bits. */
    int is_watched = PyList_GET_SIZE(config.watchers) && !config.on_numpy;
    if (!config.default_is_host || config.has_choice || config.thorough || is_watched || !IS_HANDLE(larger) ||
        matrix->ndim != 2 || !is_within_reach(matrix, 0) || matrix->size < config.small ||
        !(IS_HANDLE(vector) ? HANDLE(vector)->ndim == 1 && is_within_reach(HANDLE(vector), 0)
                            : IS_REAL(vector) && FIELDS(vector)->nd == 1))
        return 0;
    npy_intp *strides = matrix->shape + 2;
    return (matrix->dtype->type_num == NPY_DOUBLE || matrix->dtype->type_num == NPY_FLOAT) &&
           matrix->dtype == (IS_HANDLE(vector) ? HANDLE(vector)->dtype : FIELDS(vector)->descr) &&
           Py_MIN(strides[0], strides[1]) == PyDataType_ELSIZE(matrix->dtype) &&
           Py_MIN(matrix->shape[0], matrix->shape[1]) > 8;
}

/* The commonest calls take few steps here: a large handle with a recipe, or up to three small host arrays, numbers
   or shapes. */
PyObject *front_call(PyObject *self, PyObject *const *args, size_t flagged_count, PyObject *names)
{
    Front *front = (Front *)self;
    Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
    if (names || count > 3 || front->growth == SQUARE)
        return any_call(front, args, flagged_count, names);
    if (front->multiplies && count == 2 && is_for_blas(args[0], args[1])) {
        unsigned viewed = (PyArray_CheckExact(args[0]) ? 0 : 1) | (PyArray_CheckExact(args[1]) ? 0 : 2);
        return call_on_views(front->native, args, 2, NULL, viewed, AS_OURS, config.small);
    }
    if (front->recipes && count && !config.on_numpy && starts_large(args)) {
        PyObject *result = try_recipe(front, args, count);
        if (result != Py_None)
            return result;
        Py_DECREF(result);
    }
    PyArrayObject_fields *last = NULL;
    unsigned hosts = 0;
    double size = 1;
    for (Py_ssize_t k = 0; k < count; k++) {
        PyObject *x = args[k];
        int is_usual = 1;
        if (IS_HOST(x)) {
            PyArrayObject_fields *own = FIELDS(x);
            int is_alike = last && front->growth == BROADCAST && last->nd == own->nd;
            for (int axis = 0; is_alike && axis < own->nd; axis++)
                is_alike = last->dimensions[axis] == own->dimensions[axis];
            size *= is_alike ? 1 : Py_MAX(size_of(x), 1);
            last = own, hosts |= 1u << k, is_usual = is_fusable(x);
        } else if (front->growth == RANGE)
            is_usual = count == 1 && count_extent(x, &size);
        else if (!(front->extent_places >> k & 1))
            is_usual = is_plain_value(x) || is_plain_list(x);
        else if (!PyTuple_CheckExact(x))
            is_usual = count_extent(x, &size);
        else
            for (Py_ssize_t axis = 0; is_usual && axis < PyTuple_GET_SIZE(x); axis++)
                is_usual = count_extent(PyTuple_GET_ITEM(x, axis), &size);
        if (!is_usual)
            return any_call(front, args, flagged_count, names);
    }
    if (size >= config.small || (config.has_choice && !hosts && !front->recipes))
        return any_call(front, args, flagged_count, names);
    PyObject *passed[4], *function = front->native;
    for (Py_ssize_t k = 0; k < count; k++)
        if (!(passed[k] = hosts >> k & 1 ? view_of_array(args[k]) : args[k]))
            return release_views(passed, hosts & ((1u << k) - 1)), NULL;
    Py_ssize_t passed_count = count;
    if (front->ufunc && is_number_or_host(args[0]) && is_number_or_host(args[count - 1])) {
        function = front->ufunc;
        if (front->in_place)
            passed[passed_count++] = passed[0];
    }
    PyObject *result = call_quickly(function, passed, passed_count);
    if (result && PyArray_CheckExact(result) && Py_REFCNT(result) == 1 && !FIELDS(result)->base &&
        size_of(result) < config.small)
        claim(result);
    else if (result && (PyArray_CheckExact(result) || PyTuple_Check(result) || PyList_CheckExact(result)))
        result = as_ours(&(Call){args, passed, count, config.small, results_of(front, count)}, result);
    release_views(passed, hosts);
    return result;
}

/* The fallback's quick way, for a call that only reads arrays which are in the CPU's memory, whatever their size. */
PyObject *call_where_they_lie(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    unsigned viewed = 0;
    if (count < 1 || count > MOST_ARGUMENTS || !(config.default_is_host || config.on_numpy) || config.has_choice)
        Py_RETURN_NOTIMPLEMENTED;
    for (Py_ssize_t k = 1; k < count; k++) {
        PyObject *x = unwrapped(args[k]);
        if (IS_HANDLE(x) ? !is_within_reach(HANDLE(x), 0) : !IS_REAL(x) && !is_plain_value(x))
            Py_RETURN_NOTIMPLEMENTED;
        viewed |= (IS_HANDLE(x) || IS_HOST(x)) << (k - 1);
    }
    return call_on_views(args[0], args + 1, count - 1, NULL, viewed, AS_OURS_OR_GIVEN, config.small);
}

static int front_init(Front *front, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"native",   "general", "growth",     "extents", "pure_up_to", "recipes", "rewrites",
                            "in_place", "ufunc",   "multiplies", "is_slow", "on_mask",    NULL};
    PyObject *native, *general, *extents, *recipes = NULL, *rewrites = NULL, *ufunc = NULL, *on_mask = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OOiO!i|O!O!pOppO", names, &native, &general, &front->growth,
                                     &PyFrozenSet_Type, &extents, &front->pure_up_to, &PyDict_Type, &recipes,
                                     &PyDict_Type, &rewrites, &front->in_place, &ufunc, &front->multiplies,
                                     &front->is_slow, &on_mask))
        return -1;
    Py_XSETREF(front->native, Py_NewRef(native));
    Py_XSETREF(front->general, Py_NewRef(general));
    Py_XSETREF(front->extents, Py_NewRef(extents));
    Py_XSETREF(front->recipes, Py_XNewRef(recipes));
    Py_XSETREF(front->rewrites, Py_XNewRef(rewrites));
    Py_XSETREF(front->ufunc, ufunc == Py_None ? NULL : Py_XNewRef(ufunc));
    Py_XSETREF(front->on_mask, on_mask == Py_None ? NULL : Py_XNewRef(on_mask));
    front->vectorcall = front_call, front->extent_places = 0;
    for (int place = 0; place < MOST_ARGUMENTS; place++) {
        PyObject *number = PyLong_FromLong(place);
        front->extent_places |= (PySet_Contains(extents, number) > 0) << place;
        Py_DECREF(number);
    }
    Py_TYPE(front)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL; /* before Python 3.12, a subclass does not inherit it */
    return 0;
}

#define FRONT_OBJECTS(X) X(native) X(ufunc) X(on_mask) X(general) X(recipes) X(rewrites) X(extents) X(dict)

static int front_traverse(Front *front, visitproc visit, void *arg)
{
#define X(name) Py_VISIT(front->name);
    FRONT_OBJECTS(X)
#undef X
    return 0;
}

static void front_dealloc(Front *front)
{
    PyObject_GC_UnTrack(front);
#define X(name) Py_CLEAR(front->name);
    FRONT_OBJECTS(X)
#undef X
    Py_TYPE(front)->tp_free(front);
}

static PyObject *bind(PyObject *front, PyObject *instance, PyObject *class)
{
    return instance && instance != Py_None ? PyMethod_New(front, instance) : Py_NewRef(front);
}

/* Makes a subclass bind as a function does, with Python's own shortcut for a method that is called at once. */
static PyObject *bind_as_methods(PyTypeObject *class, PyObject *nothing)
{
    class->tp_descr_get = bind;
    class->tp_flags |= Py_TPFLAGS_METHOD_DESCRIPTOR | Py_TPFLAGS_IMMUTABLETYPE;
    Py_RETURN_NONE;
}

PyTypeObject FrontType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "numweld._native.Front",
    .tp_basicsize = sizeof(Front),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_HAVE_GC,
    .tp_new = PyType_GenericNew,
    .tp_init = (initproc)front_init,
    .tp_traverse = (traverseproc)front_traverse,
    .tp_dealloc = (destructor)front_dealloc,
    .tp_call = PyVectorcall_Call,
    .tp_vectorcall_offset = offsetof(Front, vectorcall),
    .tp_dictoffset = offsetof(Front, dict),
    .tp_members = (PyMemberDef[]){{"_native", T_OBJECT, offsetof(Front, native), READONLY}, {NULL}},
    .tp_methods = (PyMethodDef[]){{"_bind_as_methods", (PyCFunction)bind_as_methods, METH_NOARGS | METH_CLASS}, {NULL}},
    .tp_getset = (PyGetSetDef[]){{"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict}, {NULL}},
};
