/* What a front can tell of a call before it is made: what its arguments are like, and roughly its result's size. */

/* What a call's arguments are like. The sets have a bit for each argument. */
typedef struct {
    unsigned hosts, reachable, unfusable;
    int arrays, has_handle, has_vector, is_unusual;
    Py_ssize_t largest;
} Survey;

/* A list of arrays is most often all of one kind, so only its start is looked at. NumPy still gives the right answer
   for a handle further on, by the protocols. */
static void survey_items(Survey *survey, PyObject *items, int depth)
{
    for (Py_ssize_t k = 0; k < Py_MIN(Py_SIZE(items), depth ? 1 : 16); k++) {
        PyObject *item = PySequence_Fast_ITEMS(items)[k];
        if (PyFloat_CheckExact(item) || PyLong_CheckExact(item))
            continue;
        if (IS_HANDLE(item))
            survey->has_handle = survey->is_unusual = 1;
        else if (IS_REAL(item))
            survey->arrays++, survey->largest = Py_MAX(survey->largest, size_of(item));
        else if ((PyList_CheckExact(item) || PyTuple_CheckExact(item)) && depth < NPY_MAXDIMS)
            survey_items(survey, item, depth + 1);
        else if (!is_plain_value(item))
            survey->is_unusual = 1;
    }
}

static Survey survey_of(PyObject *const *args, Py_ssize_t count, int is_pure, unsigned written)
{
    Survey survey = {0};
    for (Py_ssize_t k = 0; k < count; k++) {
        PyObject *x = unwrapped(args[k]);
        if (IS_REAL(x)) {
            survey.arrays++, survey.largest = Py_MAX(survey.largest, size_of(x));
            survey.has_vector |= FIELDS(x)->nd == 1;
            survey.hosts |= IS_HOST(x) << k, survey.unfusable |= !is_fusable(x) << k;
        } else if (IS_HANDLE(x)) {
            survey.arrays++, survey.has_handle = 1, survey.largest = Py_MAX(survey.largest, HANDLE(x)->size);
            survey.has_vector |= HANDLE(x)->ndim == 1;
            if (is_pure && HANDLE(x)->size < numpy_limit() && is_within_reach(HANDLE(x), written >> k & 1) &&
                SLOT(HANDLE(x)->storage, Storage_device) == config.default_device)
                survey.reachable |= 1u << k;
            else
                survey.is_unusual = 1;
        } else if (PyList_CheckExact(x) || PyTuple_CheckExact(x))
            survey_items(&survey, x, 0);
        else if (!is_plain_value(x))
            survey.is_unusual = 1;
    }
    return survey;
}

static double number_in(PyObject *x)
{
    if (PyFloat_CheckExact(x))
        return PyFloat_AS_DOUBLE(x);
    double found = PyLong_CheckExact(x) ? PyLong_AsDouble(x) : PyArray_IsScalar(x, Number) ? PyFloat_AsDouble(x) : 1;
    return found == -1 && PyErr_Occurred() ? (PyErr_Clear(), 1) : found;
}

/* Roughly how many elements the result will have. A wrong guess costs time, and changes no answer. */
static double result_size(Front *front, PyObject *const *args, Py_ssize_t count, PyObject *names)
{
    Py_ssize_t total = count + (names ? PyTuple_GET_SIZE(names) : 0);
    npy_intp extents[NPY_MAXDIMS];
    double size = 1;
    int ndim = 0;
    if (front->growth == RANGE && count)
        return count == 1 ? number_in(args[0])
                          : (number_in(args[1]) - number_in(args[0])) / (count > 2 ? number_in(args[2]) : 1);
    for (Py_ssize_t k = 0; k < total; k++) {
        PyObject *x = unwrapped(args[k]);
        if (IS_REAL(x) || IS_HANDLE(x)) {
            int own = IS_HANDLE(x) ? HANDLE(x)->ndim : FIELDS(x)->nd;
            npy_intp *shape = IS_HANDLE(x) ? HANDLE(x)->shape : FIELDS(x)->dimensions;
            for (int back = 0; back < own; back++) {
                npy_intp extent = shape[own - 1 - back];
                extents[back] = back >= ndim                 ? extent
                                : front->growth == BROADCAST ? Py_MAX(extents[back], extent)
                                                             : Py_MIN(extents[back] * extent, INT_MAX);
            }
            ndim = Py_MAX(ndim, own);
        } else if (k < count ? front->extent_places >> k & 1
                             : PySet_Contains(front->extents, PyTuple_GET_ITEM(names, k - count)) > 0) {
            int is_shape = PyTuple_CheckExact(x) || PyList_CheckExact(x);
            for (Py_ssize_t axis = 0; axis < (is_shape ? Py_MIN(Py_SIZE(x), NPY_MAXDIMS) : 1); axis++)
                size *= number_in(is_shape ? PySequence_Fast_ITEMS(x)[axis] : x);
        }
    }
    while (ndim)
        size *= extents[--ndim];
    return front->growth == SQUARE ? size * size : size;
}
