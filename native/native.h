/* What the files of numweld._native share. docs/architecture.md says why each part is native.

   They are compiled as one unit, and so share one table of NumPy's functions. */

#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#define MOST_ARGUMENTS 12 /* a longer call is left to Python */
#define FIELDS(array) ((PyArrayObject_fields *)(array))
#define CALL(function, ...) \
    PyObject_Vectorcall(function, (PyObject *[]){__VA_ARGS__}, \
                        sizeof((PyObject *[]){__VA_ARGS__}) / sizeof(void *), NULL)

/* ---- module.c: what Python tells this module. `_native.pyi` describes each member. ---- */

#define CONFIG_OBJECTS(X) \
    X(default_device) X(unchecked_errstate) X(error_state) X(plain_types) X(shown_classes) X(small_on) \
    X(stream_on) X(layout) \
    X(materialise) X(adopt) X(export) X(get_item) X(set_item) X(meet_library) X(expects_numpy) \
    X(held_back) X(run_handlers) X(tape) X(look) X(begin) X(attach) X(read) X(store) X(snapshot) X(our_folders) \
    X(owner_of) X(cross) X(override) X(stays_on_numpy) X(watchers) X(note_if_on_gpu) X(assignments)

typedef struct {
    PyObject_HEAD
    Py_ssize_t small, large, always_fused, unwatched_work, large_operations, store_subscr;
    char thorough, like_cupy, has_choice, default_is_host, is_tiered, on_numpy;
#define X(name) PyObject *name;
    CONFIG_OBJECTS(X)
#undef X
} Config;
extern Config config;

/* The `__slots__` of Python classes that are read and written here directly. */
#define SLOTS(X) \
    X(Buffer, address) X(Buffer, nbytes) X(Buffer, memory) X(Buffer, stream) X(Buffer, site) X(Buffer, last_use) \
    X(Op, dtype) X(Op, run) X(Op, size) X(Op, weight) X(Op, name) X(Op, nbytes) \
    X(Node, op) X(Node, args) X(Node, buffer) X(Node, notes) X(Node, owner) X(Node, site) \
    X(Storage, device) X(Storage, node) X(Storage, host) X(Storage, export) X(Storage, parked) \
    X(Storage, small_operations) \
    X(Tape, owners) X(Tape, sites) X(Tape, stream) X(Tape, at_once) X(Tape, unread) X(Tape, next_look) \
    X(Layout, shape) X(Layout, strides) X(Layout, dtype) X(Layout, writeable) X(Layout, _shape_only) X(Layout, access) \
    X(Access, run) X(Access, flat) X(Access, views) X(Access, boundaries) X(Access, updates) X(Access, window) \
    X(Recipe, op) X(Recipe, layout) X(Recipe, accesses) X(Recipe, lead) X(Recipe, then) X(Recipe, size)

#define X(class, name) extern Py_ssize_t class##_##name;
SLOTS(X)
#undef X
#define SLOT(object, offset) (*(PyObject **)((char *)(object) + (offset)))
#define NUMBER(object, offset) PyLong_AsSsize_t(SLOT(object, offset))
#define SET_SLOT(object, offset, value) Py_XSETREF(SLOT(object, offset), Py_NewRef(value))

extern PyTypeObject *NodeClass, *StorageClass, *AccessClass, *BufferClass;
extern PyTypeObject *HostClass, *HandleClass; /* the two public classes; NULL until NumPy is loaded */

int caller_expects_numpy(void);

/* ---- lock.c ---- */

extern PyTypeObject LockType;
int lock(void);
PyObject *unlock(PyObject *result);

/* ---- handle.c: a large array ---- */

#define INLINE_AXES 4

typedef struct {
    PyObject_HEAD
    PyObject *storage; /* NULL for a selection that has not been compacted, and for a stand-in */
    PyObject *stands_for; /* the host array that a selection turned out to be, or NULL */
    PyObject *layout; /* NULL until it is asked for; the fields below say the same */
    PyObject *base, *weak_references;
    PyArray_Descr *dtype;
    Py_ssize_t offset, size;
    int ndim;
    int flags; /* NumPy's; until ALIGNED is set, the contiguity has not been worked out */
    npy_intp *shape; /* followed by the strides */
    npy_intp inline_shape[2 * INLINE_AXES];
} Handle;

extern PyTypeObject HandleBase;
#define IS_HOST(x) Py_IS_TYPE(x, HostClass)
#define IS_HANDLE(x) Py_IS_TYPE(x, HandleClass)
#define IS_REAL(x) (IS_HOST(x) || PyArray_CheckExact(x))
#define HANDLE(x) ((Handle *)(x))

static inline PyObject *unwrapped(PyObject *x)
{
    return IS_HANDLE(x) && HANDLE(x)->stands_for ? HANDLE(x)->stands_for : x;
}

PyObject *new_handle(PyObject *storage, PyObject *layout, Py_ssize_t offset, PyObject *base);
PyObject *handle_view(Handle *x, PyArrayObject *whole, PyArrayObject *view);
PyObject *layout_of(Handle *x);
PyObject *handle_owning(PyArrayObject *array);

#include "plain.h"

/* ---- front.c, indexing.c, assignment.c and operators.c: functions, subscripts and operators ---- */

typedef enum { NO_KERNEL, BROADCAST, PRODUCT, SQUARE, RANGE } Growth;

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *native, *ufunc, *on_mask, *general, *recipes, *rewrites, *extents, *dict;
    Growth growth;
    unsigned extent_places;
    int pure_up_to, in_place, multiplies, is_slow;
} Front;

extern PyTypeObject FrontType;
PyObject *front_call(PyObject *front, PyObject *const *args, size_t count, PyObject *names);
PyObject *call_where_they_lie(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *numpy_get(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *item_at(PyObject *x, Py_ssize_t place);
PyObject *get_item(PyObject *x, PyObject *key);
int set_item(PyObject *x, PyObject *key, PyObject *value);
PyObject *assign_to_slice(Handle *x, PyObject *key, PyObject *value);
int install_operators(PyObject *fronts);
void fill_operator_slots(PyTypeObject *type);

/* The binary operators that have an in-place form: the slot's name, and the C API's. */
#define BINARY_OPERATORS(X) \
    X(add, Add) X(subtract, Subtract) X(multiply, Multiply) X(true_divide, TrueDivide) X(floor_divide, FloorDivide) \
    X(remainder, Remainder) X(lshift, Lshift) X(rshift, Rshift) X(and, And) X(or, Or) X(xor, Xor) \
    X(matrix_multiply, MatrixMultiply)

/* ---- record.c, listing.c and replay.c ---- */

PyObject *record(PyObject *recipe, PyObject *const *operands, PyObject *out, PyObject *device);
PyObject *list_nodes(PyObject *module, PyObject *args);
PyObject *leads_to_a_buffer(PyObject *module, PyObject *node);
PyObject *replay_key(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *user_site(PyObject *module, PyObject *nothing);
PyObject *new_storage(PyObject *device);
int put_on_tape(PyObject *storage, PyObject *node, PyObject *site);

/* ---- masks.c and workers.c ---- */

PyObject *get_masked(PyObject *x, PyObject *key);
int set_masked(PyObject *x, PyObject *key, PyObject *value);
void move_masked(int64_t unpacks, const char *mask, int64_t length, int64_t count, int64_t itemsize, char *full,
                 char *packed);
void mask_kernel(void *arguments, int64_t start, int64_t stop);
extern PyTypeObject WorkersType;
void copy_kernel(void *arguments, int64_t start, int64_t stop);

/* ---- routes.c, crossing.c and owners.c: the user's calls and operators, on their way to libraries ---- */

extern PyTypeObject GuardType, RouteType, CrossingType;
int holds(PyObject *x, int handles_only);
