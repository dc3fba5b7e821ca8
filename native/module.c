/* The module: its settings, and the functions by which Python introduces its classes. */

#include "native.h"

PyTypeObject *NodeClass, *StorageClass, *AccessClass, *BufferClass, *HostClass, *HandleClass;
#define X(class, name) Py_ssize_t class##_##name;
SLOTS(X)
#undef X

static PyMemberDef config_members[] = {
    {"small", T_PYSSIZET, offsetof(Config, small)},
    {"large", T_PYSSIZET, offsetof(Config, large)},
    {"always_fused", T_PYSSIZET, offsetof(Config, always_fused)},
    {"unwatched_work", T_PYSSIZET, offsetof(Config, unwatched_work)},
    {"large_operations", T_PYSSIZET, offsetof(Config, large_operations)},
    {"store_subscr", T_PYSSIZET, offsetof(Config, store_subscr)},
    {"is_tiered", T_BOOL, offsetof(Config, is_tiered)},
    {"on_numpy", T_BOOL, offsetof(Config, on_numpy)},
    {"thorough", T_BOOL, offsetof(Config, thorough)},
    {"like_cupy", T_BOOL, offsetof(Config, like_cupy)},
    {"has_choice", T_BOOL, offsetof(Config, has_choice)},
    {"default_is_host", T_BOOL, offsetof(Config, default_is_host)},
#define X(name) {#name, T_OBJECT, offsetof(Config, name)},
    CONFIG_OBJECTS(X)
#undef X
        {NULL},
};

static PyObject *end_tiers(PyObject *self, PyObject *nothing)
{
    config.is_tiered = config.on_numpy = 0;
    Py_RETURN_NONE;
}

static PyTypeObject ConfigType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "numweld._native.Config",
    .tp_basicsize = sizeof(Config),
    .tp_members = config_members,
    .tp_methods = (PyMethodDef[]){{"end_tiers", end_tiers, METH_NOARGS}, {NULL}},
};

Config config = {PyObject_HEAD_INIT(&ConfigType)};

/* Whether the running Python code is a library's that knows only NumPy's arrays. Python is asked once for a module. */
int caller_expects_numpy(void)
{
    static PyObject *answers, *name_key;
    if (!answers && !((name_key = PyUnicode_InternFromString("__name__")) && (answers = PyDict_New())))
        return -1;
    PyObject *globals = PyEval_GetGlobals(), *name = globals ? PyDict_GetItemWithError(globals, name_key) : NULL;
    if (!name || !PyUnicode_CheckExact(name))
        return PyErr_Occurred() ? -1 : 0;
    PyObject *answer = PyDict_GetItemWithError(answers, name);
    if (answer)
        return answer == Py_True;
    Py_INCREF(name);
    answer = CALL(config.expects_numpy, globals);
    int found = !answer || PyDict_SetItem(answers, name, answer) < 0 ? -1 : answer == Py_True;
    Py_DECREF(name), Py_XDECREF(answer);
    return found;
}

static PyObject *share_slots(PyObject *module, PyObject *class)
{
    static const struct {
        const char *class, *name;
        Py_ssize_t *offset;
    } slots[] = {
#define X(class, name) {#class, #name, &class##_##name},
        SLOTS(X)
#undef X
    };
    if (!PyType_Check(class))
        return PyErr_Format(PyExc_TypeError, "%R is not a class", class);
    PyTypeObject *type = (PyTypeObject *)class;
    for (size_t k = 0; k < Py_ARRAY_LENGTH(slots); k++) {
        if (strcmp(slots[k].class, type->tp_name))
            continue;
        PyObject *slot = PyDict_GetItemString(type->tp_dict, slots[k].name);
        if (!slot || !Py_IS_TYPE(slot, &PyMemberDescr_Type))
            return PyErr_Format(PyExc_TypeError, "%s has no slot '%s'. Build numweld again.", type->tp_name,
                                slots[k].name);
        *slots[k].offset = ((PyMemberDescrObject *)slot)->d_member->offset;
    }
    PyTypeObject **kept = !strcmp(type->tp_name, "Node")      ? &NodeClass
                          : !strcmp(type->tp_name, "Storage") ? &StorageClass
                          : !strcmp(type->tp_name, "Access")  ? &AccessClass
                          : !strcmp(type->tp_name, "Buffer")  ? &BufferClass
                                                              : NULL;
    if (kept)
        *kept = (PyTypeObject *)Py_NewRef(class);
    return Py_NewRef(class);
}

static void host_dealloc(PyObject *x)
{
    PyTypeObject *type = Py_TYPE(x);
    PyArray_Type.tp_dealloc(x);
    Py_DECREF(type);
}

/* NumPy asks this of an operand when its own functions make a result. It would make a subclass's scalars arrays. */
static PyObject *array_wrap(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    if (!IS_HOST(self) || !count || count > 3 || !PyArray_CheckExact(args[0])) {
        PyObject *inherited = PyObject_GetAttrString((PyObject *)&PyArray_Type, "__array_wrap__");
        PyObject *bound = inherited ? PyMethod_New(inherited, self) : NULL;
        PyObject *result = bound ? PyObject_Vectorcall(bound, args, count, NULL) : NULL;
        Py_XDECREF(inherited), Py_XDECREF(bound);
        return result;
    }
    if (count == 3 && args[2] == Py_True && !FIELDS(args[0])->nd)
        return PyArray_Return((PyArrayObject *)Py_NewRef(args[0]));
    PyObject *result = Py_REFCNT(args[0]) == 1 ? Py_NewRef(args[0]) : plain_view(args[0]);
    return result ? claim(result) : NULL;
}

/* Python gives every class a header for the cycle collector. Without it, NumPy's own array can change its class to
   ours at no cost. Neither class can be part of a cycle that NumPy's array could not. */
static void drop_collector(PyTypeObject *type, destructor dealloc)
{
    type->tp_flags &= ~Py_TPFLAGS_HAVE_GC;
    type->tp_traverse = NULL;
    type->tp_clear = NULL;
    type->tp_name = "numweld.ndarray"; /* as errors show it */
    type->tp_free = PyObject_Free;
    type->tp_dealloc = dealloc;
}

static PyObject *set_classes(PyObject *module, PyObject *args)
{
    PyTypeObject *host, *handle;
    PyObject *fronts;
    if (!PyArg_ParseTuple(args, "O!O!O!", &PyType_Type, &host, &PyType_Type, &handle, &PyDict_Type, &fronts))
        return NULL;
    if (PyArray_ImportNumPyAPI() < 0 || install_operators(fronts) < 0)
        return NULL;
    if (host->tp_base != &PyArray_Type || host->tp_basicsize != PyArray_Type.tp_basicsize || host->tp_dictoffset ||
        handle->tp_base != &HandleBase || handle->tp_basicsize != HandleBase.tp_basicsize || handle->tp_dictoffset)
        return PyErr_Format(PyExc_TypeError, "An array class must add no fields to its base.");
    static PyMethodDef wrap_definition = {
        "__array_wrap__",
        (PyCFunction)(void *)array_wrap,
        METH_FASTCALL,
        "__array_wrap__($self, array, context=None, return_scalar=True, /)\n--\n\n",
    };
    PyObject *wrap = PyDescr_NewMethod(&PyArray_Type, &wrap_definition);
    int status = wrap ? PyObject_SetAttrString((PyObject *)host, wrap_definition.ml_name, wrap) : -1;
    Py_XDECREF(wrap);
    if (status < 0)
        return NULL;
    handle->tp_flags |= PyArray_Type.tp_flags & Py_TPFLAGS_SEQUENCE; /* for `match`, in the versions that allow it */
    drop_collector(host, host_dealloc);
    drop_collector(handle, HandleBase.tp_dealloc);
    /* The slots get no methods to match, so `ndarray.__getitem__` is still NumPy's, which takes any subclass. */
    fill_operator_slots(host);
    host->tp_as_sequence->sq_item = handle->tp_as_sequence->sq_item = item_at; /* which iteration uses */
    HostClass = (PyTypeObject *)Py_NewRef(host);
    HandleClass = (PyTypeObject *)Py_NewRef(handle);
    Py_RETURN_NONE;
}

static PyObject *py_over(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    if (count < 2 || count > 4)
        return PyErr_Format(PyExc_TypeError, "over takes a storage, a layout, an offset and a base");
    Py_ssize_t offset = count > 2 ? PyLong_AsSsize_t(args[2]) : 0;
    if (offset == -1 && PyErr_Occurred())
        return NULL;
    return new_handle(args[0], args[1], offset, count > 3 && args[3] != Py_None ? args[3] : NULL);
}

static PyObject *py_claim(PyObject *module, PyObject *array)
{
    if (!PyArray_CheckExact(array))
        return PyErr_Format(PyExc_TypeError, "%R is not NumPy's own class", Py_TYPE(array));
    return claim(Py_NewRef(array));
}

static PyObject *py_plain(PyObject *module, PyObject *array)
{
    return PyArray_Check(array) ? plain_view(array) : PyErr_Format(PyExc_TypeError, "%R is no array", Py_TYPE(array));
}

static PyObject *py_wrap(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    PyObject *view = count ? py_plain(module, args[0]) : PyErr_Format(PyExc_TypeError, "wrap takes an array");
    if (view && count > 1 && IS_HOST(args[1]))
        rebase(view, args[1]);
    return view ? claim(view) : NULL;
}

static PyObject *py_record(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    if (count != 4 || !(PyList_CheckExact(args[1]) || PyTuple_CheckExact(args[1])) ||
        PySequence_Fast_GET_SIZE(args[1]) < PyTuple_GET_SIZE(SLOT(args[0], Recipe_accesses)))
        return PyErr_Format(PyExc_TypeError, "record takes a recipe, its operands, a target and a device");
    return record(args[0], PySequence_Fast_ITEMS(args[1]), args[2] == Py_None ? NULL : args[2],
                  args[3] == Py_None ? NULL : args[3]);
}

static PyObject *py_put_on_tape(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    if (count != 3 || !Py_IS_TYPE(args[0], StorageClass) || !Py_IS_TYPE(args[1], NodeClass))
        return PyErr_Format(PyExc_TypeError, "put_on_tape takes a storage, a node and a site");
    return put_on_tape(args[0], args[1], args[2]) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *py_holds_ours(PyObject *module, PyObject *x)
{
    return PyBool_FromLong(holds(x, 0));
}

static PyMethodDef functions[] = {
    {"holds_ours", py_holds_ours, METH_O},
    {"leads_to_a_buffer", leads_to_a_buffer, METH_O},
    {"list_nodes", list_nodes, METH_VARARGS},
    {"replay_key", (PyCFunction)(void *)replay_key, METH_FASTCALL},
    {"user_site", user_site, METH_NOARGS},
    {"call_where_they_lie", (PyCFunction)(void *)call_where_they_lie, METH_FASTCALL},
    {"getitem", (PyCFunction)(void *)numpy_get, METH_FASTCALL},
    {"share_slots", share_slots, METH_O},
    {"set_classes", set_classes, METH_VARARGS},
    {"over", (PyCFunction)(void *)py_over, METH_FASTCALL},
    {"claim", py_claim, METH_O},
    {"plain", py_plain, METH_O},
    {"wrap", (PyCFunction)(void *)py_wrap, METH_FASTCALL},
    {"record", (PyCFunction)(void *)py_record, METH_FASTCALL},
    {"put_on_tape", (PyCFunction)(void *)py_put_on_tape, METH_FASTCALL},
    {NULL},
};

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "numweld._native", NULL, -1, functions};
    fill_operator_slots(&HandleBase);
    PyObject *module = PyModule_Create(&definition);
    if (!module || PyType_Ready(&ConfigType) < 0 || PyType_Ready(&CrossingType) < 0 ||
        PyModule_AddObjectRef(module, "config", (PyObject *)&config) < 0 || PyModule_AddType(module, &HandleBase) < 0 ||
        PyModule_AddType(module, &FrontType) < 0 || PyModule_AddType(module, &GuardType) < 0 ||
        PyModule_AddType(module, &RouteType) < 0 || PyModule_AddType(module, &LockType) < 0 ||
        PyModule_AddType(module, &WorkersType) < 0 ||
        PyModule_AddIntConstant(module, "COPY_KERNEL", (long)copy_kernel) < 0 ||
        PyModule_AddIntConstant(module, "MOVE_MASKED", (long)move_masked) < 0 ||
        PyModule_AddIntConstant(module, "MASK_KERNEL", (long)mask_kernel) < 0)
        Py_CLEAR(module);
    return module;
}
