/* Whether a value is a library's, and whether it holds any of our arrays. */

#include "routes.h"

/* Whose an object, a callable or a frame is. Python is asked once for each class, code or C function. */
Owner owner_of(PyObject *x)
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

int is_numpys_own(PyObject *x)
{
    return HostClass && PyArray_CheckExact(x); /* NumPy's C API is loaded along with our classes */
}

int is_container(PyObject *x)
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
