/* The operator slots of both array classes. Each calls the front that Python has named for it. */

#include "native.h"

#define SCALAR_OPERATORS(X) X(add, ) X(subtract, ) X(multiply, ) X(true_divide, )
#define OTHERS(X) X(divmod) X(power) X(inplace_power) X(negative) X(positive) X(absolute) X(invert)
#define X(name, unused) static PyObject *name##_front, *inplace_##name##_front;
BINARY_OPERATORS(X)
#undef X
#define X(name) static PyObject *name##_front;
OTHERS(X)
#undef X
static PyObject *comparison_fronts[6];

#define BINARY(name) \
    static PyObject *name##_slot(PyObject *a, PyObject *b) \
    { \
        return front_call(name##_front, (PyObject *[]){a, b}, 2, NULL); \
    }
#define UNARY(name) \
    static PyObject *name##_slot(PyObject *a) { return front_call(name##_front, &a, 1, NULL); }
#define POWER(name) \
    static PyObject *name##_slot(PyObject *a, PyObject *b, PyObject *modulus) \
    { \
        return modulus == Py_None ? front_call(name##_front, (PyObject *[]){a, b}, 2, NULL) \
                                  : Py_NewRef(Py_NotImplemented); \
    }

#define X(name, unused) BINARY(name) BINARY(inplace_##name)
BINARY_OPERATORS(X)
#undef X
BINARY(divmod)
POWER(power)
POWER(inplace_power)
UNARY(negative)
UNARY(positive)
UNARY(absolute)
UNARY(invert)

static PyObject *compare(PyObject *a, PyObject *b, int which)
{
    return front_call(comparison_fronts[which], (PyObject *[]){a, b}, 2, NULL);
}

void fill_operator_slots(PyTypeObject *type)
{
#define X(name, unused) \
    type->tp_as_number->nb_##name = name##_slot, type->tp_as_number->nb_inplace_##name = inplace_##name##_slot;
    BINARY_OPERATORS(X)
#undef X
#define X(name) type->tp_as_number->nb_##name = name##_slot;
    OTHERS(X)
#undef X
    type->tp_richcompare = compare;
    type->tp_as_mapping->mp_subscript = get_item;
    type->tp_as_mapping->mp_ass_subscript = set_item;
}

/* NumPy's scalars pass an operation with an array to one shared slot, which takes the long way round for a class that
   is not NumPy's own. With ours on the right it now declines, so that Python asks our slot. Nothing else changes. */
#define X(name, unused) \
    static binaryfunc numpys_##name; \
    static PyObject *scalar_##name(PyObject *a, PyObject *b) \
    { \
        return (IS_HOST(b) || IS_HANDLE(b)) && is_plain_value(a) ? Py_NewRef(Py_NotImplemented) : numpys_##name(a, b); \
    }
SCALAR_OPERATORS(X)
#undef X

static richcmpfunc numpys_compare;
static PyObject *scalar_compare(PyObject *a, PyObject *b, int which)
{
    return (IS_HOST(b) || IS_HANDLE(b)) && is_plain_value(a) ? Py_NewRef(Py_NotImplemented)
                                                             : numpys_compare(a, b, which);
}

static void let_scalars_defer(void)
{
    numpys_compare = PyGenericArrType_Type.tp_richcompare, PyGenericArrType_Type.tp_richcompare = scalar_compare;
    PyNumberMethods *slots = PyGenericArrType_Type.tp_as_number;
#define X(name, unused) numpys_##name = slots->nb_##name, slots->nb_##name = scalar_##name;
    SCALAR_OPERATORS(X)
#undef X
}

static int install(PyObject *fronts, const char *name, PyObject **place)
{
    PyObject *front = PyDict_GetItemString(fronts, name);
    if (!front || !PyObject_TypeCheck(front, &FrontType))
        return PyErr_Format(PyExc_KeyError, "The operator %s has no front.", name), 1;
    *place = Py_NewRef(front);
    return 0;
}

int install_operators(PyObject *fronts)
{
    static const char *comparisons[] = {[Py_LT] = "lt", [Py_LE] = "le", [Py_EQ] = "eq",
                                        [Py_NE] = "ne", [Py_GT] = "gt", [Py_GE] = "ge"};
    int failed = 0;
#define X(name, unused) \
    failed = failed || install(fronts, #name, &name##_front) || \
             install(fronts, "inplace_" #name, &inplace_##name##_front);
    BINARY_OPERATORS(X)
#undef X
#define X(name) failed = failed || install(fronts, #name, &name##_front);
    OTHERS(X)
#undef X
    for (int which = 0; which < 6; which++)
        failed = failed || install(fronts, comparisons[which], &comparison_fronts[which]);
    if (!failed && !numpys_add)
        let_scalars_defer();
    return -failed;
}
