/* `x[mask]`, `x[mask] = values` and `nonzero`, for arrays in C order. The mask is read 64 elements at a time, and only
   the true ones are visited. `runtime/cpu/masking.py` shares a long mask's pieces among the cores. */

#include "native.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define PIECE (1 << 14) /* elements of the mask in one item of work */
#define SHORTEST 256 /* NumPy is as quick on a shorter mask */

enum { COUNT, PACK, UNPACK, INDICES };

/* `starts` has each piece's count, or where its items start in `packed`; and then one more, where they all end. An
   index is a place divided by `step`, modulo `extent`. */
typedef struct {
    int64_t action;
    const char *mask;
    int64_t length, *starts, itemsize;
    char *full, *packed;
    int64_t step, extent;
} Masking;

/* A bit for each of up to 64 elements. */
static inline uint64_t bits_of(const char *mask, int64_t left)
{
    uint64_t bits = 0;
#ifdef __SSE2__
    if (left >= 64) {
        for (int k = 0; k < 4; k++) {
            __m128i zeros = _mm_cmpeq_epi8(_mm_loadu_si128((const __m128i *)mask + k), _mm_setzero_si128());
            bits |= (uint64_t)_mm_movemask_epi8(zeros) << 16 * k;
        }
        return ~bits;
    }
#endif
    for (int k = 0; k < Py_MIN(left, 64); k++)
        bits |= (uint64_t)(mask[k] != 0) << k;
    return bits;
}

static int64_t count_true(const char *mask, int64_t length)
{
    int64_t count = 0, place = 0;
#ifdef __SSE2__
    __m128i sums = _mm_setzero_si128();
    for (; place + 16 <= length; place += 16) {
        __m128i ones = _mm_min_epu8(_mm_loadu_si128((const __m128i *)(mask + place)), _mm_set1_epi8(1));
        sums = _mm_add_epi64(sums, _mm_sad_epu8(ones, _mm_setzero_si128()));
    }
    count = sums[0] + sums[1];
#endif
    for (; place < length; place++)
        count += mask[place] != 0;
    return count;
}

/* It never goes past `end`, even if another thread changes the mask meanwhile. */
static inline Py_ALWAYS_INLINE void move(Masking own, int64_t first, int64_t stop, int64_t done, int64_t end,
                                         int action, int64_t itemsize)
{
    for (; first < stop; first += 64) {
        uint64_t bits = bits_of(own.mask + first, stop - first);
        int64_t run = !~bits && done + 64 <= end && action != INDICES ? 64 : 1;
        for (; bits && done < end; bits = run > 1 ? 0 : bits & (bits - 1), done += run) {
            int64_t place = first + __builtin_ctzll(bits);
            char *full = own.full + place * itemsize, *packed = own.packed + done * itemsize;
            if (action == INDICES)
                *(int64_t *)packed = own.extent == own.length ? place : place / own.step % own.extent;
            else if (run > 1)
                memcpy(action == PACK ? packed : full, action == PACK ? full : packed, 64 * itemsize);
            else
                memcpy(action == PACK ? packed : full, action == PACK ? full : packed, itemsize);
        }
    }
}

static void move_any(Masking *own, int64_t first, int64_t stop, int64_t done, int64_t end)
{
#define SIZED(size) \
    own->action == PACK ? move(*own, first, stop, done, end, PACK, size) \
                        : move(*own, first, stop, done, end, UNPACK, size)
    if (own->action == INDICES)
        move(*own, first, stop, done, end, INDICES, 8);
    else if (own->itemsize == 8)
        SIZED(8);
    else if (own->itemsize == 4)
        SIZED(4);
    else if (own->itemsize == 1)
        SIZED(1);
    else if (own->itemsize == 16)
        SIZED(16);
    else
        SIZED(own->itemsize);
#undef SIZED
}

/* For compiled loops, which have counted the mask themselves. */
void move_masked(int64_t unpacks, const char *mask, int64_t length, int64_t count, int64_t itemsize, char *full,
                 char *packed)
{
    move_any(&(Masking){unpacks ? UNPACK : PACK, mask, length, NULL, itemsize, full, packed}, 0, length, 0, count);
}

void mask_kernel(void *arguments, int64_t start, int64_t stop)
{
    Masking *own = arguments;
    if (own->action != COUNT)
        return move_any(own, start * PIECE, Py_MIN(stop * PIECE, own->length), own->starts[start], own->starts[stop]);
    for (int64_t piece = start; piece < stop; piece++)
        own->starts[piece] = count_true(own->mask + piece * PIECE, Py_MIN(PIECE, own->length - piece * PIECE));
}

/* Whether the key is one mask over the leading axes of `x`, and both suit `move`. It then fills `own`, and `shape` with
   that of the selection, whose number of axes it gives. */
static int take_apart(PyArrayObject *x, PyObject *key, Masking *own, npy_intp *shape)
{
    key = PyTuple_CheckExact(key) && PyTuple_GET_SIZE(key) == 1 ? PyTuple_GET_ITEM(key, 0) : key;
    PyArrayObject *mask = (PyArrayObject *)key;
    if (!IS_REAL(key) || PyArray_TYPE(mask) != NPY_BOOL || size_of(key) < SHORTEST || !PyArray_IS_C_CONTIGUOUS(mask) ||
        !PyArray_IS_C_CONTIGUOUS(x) || !is_fusable((PyObject *)x) || PyArray_NDIM(mask) > PyArray_NDIM(x) ||
        !PyArray_CompareLists(PyArray_DIMS(mask), PyArray_DIMS(x), PyArray_NDIM(mask)))
        return 0;
    *own = (Masking){.mask = PyArray_BYTES(mask), .length = size_of(key), .full = PyArray_BYTES(x)};
    own->itemsize = PyArray_NBYTES(x) / own->length;
    int ndim = 1;
    shape[0] = count_true(own->mask, own->length);
    for (int axis = PyArray_NDIM(mask); axis < PyArray_NDIM(x); axis++)
        shape[ndim++] = PyArray_DIM(x, axis);
    return ndim;
}

/* `x[key]` for an array of NumPy's own class; None if NumPy must do it. */
PyObject *get_masked(PyObject *x, PyObject *key)
{
    Masking own;
    npy_intp shape[NPY_MAXDIMS];
    int ndim = take_apart((PyArrayObject *)x, key, &own, shape);
    if (!ndim)
        Py_RETURN_NONE;
    PyObject *packed = PyArray_Empty(ndim, shape, (PyArray_Descr *)Py_NewRef(FIELDS(x)->descr), 0);
    if (packed) {
        own.action = PACK, own.packed = FIELDS(packed)->data;
        move_any(&own, 0, own.length, 0, shape[0]);
    }
    return packed;
}

static int overlaps(PyArrayObject *x, const char *start, int64_t nbytes)
{
    return PyArray_BYTES(x) < start + nbytes && start < PyArray_BYTES(x) + PyArray_NBYTES(x);
}

/* `x[key] = value`, if there is a value for each chosen element. The answer is 0 if NumPy must do it. */
int set_masked(PyObject *x, PyObject *key, PyObject *value)
{
    Masking own;
    npy_intp shape[NPY_MAXDIMS];
    PyArrayObject *full = (PyArrayObject *)x, *packed = (PyArrayObject *)value;
    /* Any other flag may ask NumPy to warn of the write. */
    int usual = NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_F_CONTIGUOUS | NPY_ARRAY_OWNDATA | NPY_ARRAY_ALIGNED;
    if (!IS_REAL(value) || PyArray_DESCR(packed) != PyArray_DESCR(full) || !PyArray_IS_C_CONTIGUOUS(packed) ||
        (PyArray_FLAGS(full) & ~usual) != NPY_ARRAY_WRITEABLE)
        return 0;
    int ndim = take_apart(full, key, &own, shape);
    if (!ndim || ndim != PyArray_NDIM(packed) || !PyArray_CompareLists(shape, PyArray_DIMS(packed), ndim) ||
        overlaps(full, own.mask, own.length) || overlaps(full, PyArray_BYTES(packed), PyArray_NBYTES(packed)))
        return 0;
    own.action = UNPACK, own.packed = PyArray_BYTES(packed);
    move_any(&own, 0, own.length, 0, shape[0]);
    return 1;
}
