/* The steps of plain.c that every small operation takes, here so that they can be inlined. */

#define POOLED_AXES 6
#define POOL_DEPTH 8
extern PyObject *view_pool[POOLED_AXES][POOL_DEPTH];
extern int views_pooled[POOLED_AXES];

/* What to do with the arrays that a call returns: leave them, make them ours, or that unless they were arguments. */
typedef enum { AS_IS, AS_OURS, AS_OURS_OR_GIVEN } Results;

typedef struct {
    PyObject *const *given, *const *passed;
    Py_ssize_t count, small;
    Results results;
} Call;

/* How long NumPy takes for each element: a matrix times a vector is quick, and a function such as `exp` is slow. */
typedef enum { QUICK = -1, USUAL, SLOW } Pace;

int is_within_reach(Handle *x, int writing);
int stays_on_numpy(Py_ssize_t size, Pace pace);
PyObject *blank_view(int ndim);
PyObject *plain_view(PyObject *x);
void rebase(PyObject *view, PyObject *host);
PyObject *as_ours(Call *call, PyObject *result);
PyObject *call_on_views(PyObject *function, PyObject *const *given, size_t count, PyObject *names, unsigned viewed,
                        Results results, Py_ssize_t small);

static inline Py_ssize_t size_of(PyObject *array)
{
    Py_ssize_t size = 1;
    for (int axis = 0; axis < FIELDS(array)->nd; axis++)
        size *= FIELDS(array)->dimensions[axis];
    return size;
}

/* The size below which NumPy may be given an operation, with no word to Python. */
static inline Py_ssize_t numpy_limit(void)
{
    return config.on_numpy ? config.always_fused : config.small;
}

static inline PyObject *claim(PyObject *array)
{
    Py_SET_TYPE(array, (PyTypeObject *)Py_NewRef(HostClass));
    return array;
}

static inline int is_plain_value(PyObject *x)
{
    return PyFloat_CheckExact(x) || PyLong_CheckExact(x) || x == Py_None || PyType_Check(x) || PyArray_DescrCheck(x) ||
           PySet_Contains(config.plain_types, (PyObject *)Py_TYPE(x)) > 0;
}

/* A first test only: Python has the exact list. */
static inline int is_fusable(PyObject *array)
{
    PyArray_Descr *dtype = FIELDS(array)->descr;
    int number = dtype->type_num;
    return (number <= NPY_CDOUBLE ? number != NPY_LONGDOUBLE : number == NPY_HALF) && PyArray_ISNBO(dtype->byteorder);
}

static inline PyObject *new_view(PyArray_Descr *dtype, int ndim, npy_intp *shape, npy_intp *strides, char *data,
                                 PyObject *base)
{
    PyObject *view =
        ndim < POOLED_AXES && views_pooled[ndim] ? view_pool[ndim][--views_pooled[ndim]] : blank_view(ndim);
    if (!view)
        return NULL;
    PyArrayObject_fields *fields = FIELDS(view);
    for (int axis = 0; axis < ndim; axis++)
        fields->dimensions[axis] = shape[axis], fields->strides[axis] = strides[axis];
    fields->data = data, fields->base = Py_NewRef(base);
    if (fields->descr != dtype)
        Py_SETREF(fields->descr, (PyArray_Descr *)Py_NewRef(dtype));
    return view;
}

static inline PyObject *view_of_array(PyObject *array)
{
    PyArrayObject_fields *own = FIELDS(array);
    PyObject *view = new_view(own->descr, own->nd, own->dimensions, own->strides, own->data, array);
    if (view)
        FIELDS(view)->flags = own->flags & ~(NPY_ARRAY_OWNDATA | NPY_ARRAY_WRITEBACKIFCOPY);
    return view;
}

/* Drops a reference to a view, and keeps the object for another if nobody else has kept it. */
static inline void release_view(PyObject *view)
{
    PyArrayObject_fields *fields = FIELDS(view);
    int ndim = fields->nd;
    if (Py_REFCNT(view) > 1 || fields->weakreflist || fields->_buffer_info || !PyArray_CheckExact(view) ||
        fields->flags & NPY_ARRAY_OWNDATA || ndim >= POOLED_AXES || views_pooled[ndim] == POOL_DEPTH) {
        Py_DECREF(view);
        return;
    }
    view_pool[ndim][views_pooled[ndim]++] = view;
    Py_CLEAR(fields->base);
}

static inline void release_views(PyObject *const *views, unsigned which)
{
    for (; which; which >>= 1, views++)
        if (which & 1)
            release_view(*views);
}
