/* The threads that share a CPU kernel's work.

   Each thread has a share of the chunks, the same from one kernel to the next, so that its data stays in its cache. It
   takes from the others' shares once its own is done. A thread reads the job only after it has won a chunk, and the job
   cannot change until that chunk is finished. Between kernels a helper spins for a moment, and then sleeps. */

#include "native.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#define SPINS 1000 /* each yields the core; together they last about as long as the Python between two kernels */
#define MOST_THREADS 256

typedef void Kernel(void *arguments, int64_t start, int64_t stop);
typedef struct Workers Workers;

typedef struct {
    _Atomic uint64_t chunks; /* the end in the high half, and the next in the low */
    pthread_t thread;
    Workers *workers;
    char padding[104]; /* to keep each share in a cache line of its own */
} Share;

struct Workers {
    PyObject_HEAD
    Kernel *kernel;
    void *arguments;
    int64_t items, per_chunk;
    _Atomic int64_t unfinished;
    _Atomic int sharing, sleepers, is_stopping;
    _Atomic unsigned jobs;
    int threads; /* the caller, and the helpers that have started */
    int is_busy; /* the GIL guards these two */
    pthread_mutex_t mutex;
    pthread_cond_t wakeup;
    Share shares[MOST_THREADS];
};

static void work(Workers *workers, int own)
{
    int sharing = workers->sharing;
    for (int k = 0; own < sharing && k < sharing; k++) {
        _Atomic uint64_t *chunks = &workers->shares[(own + k) % sharing].chunks;
        uint64_t left = *chunks;
        while ((uint32_t)left < left >> 32) {
            /* The owner takes from the front, and others from the back. */
            uint64_t rest = k ? left - (1ull << 32) : left + 1;
            if (!atomic_compare_exchange_weak(chunks, &left, rest))
                continue;
            int64_t start = (int64_t)(k ? rest >> 32 : (uint32_t)left) * workers->per_chunk;
            workers->kernel(workers->arguments, start, Py_MIN(start + workers->per_chunk, workers->items));
            workers->unfinished--;
            left = rest;
        }
    }
}

static void *help(void *given)
{
    Share *share = given;
    Workers *workers = share->workers;
    int own = (int)(share - workers->shares);
    for (int idle = 0; !workers->is_stopping; sched_yield()) {
        unsigned seen = workers->jobs;
        if (workers->unfinished && own < workers->sharing)
            work(workers, own), idle = 0;
        else if (++idle >= SPINS) {
            pthread_mutex_lock(&workers->mutex);
            workers->sleepers++;
            while ((workers->jobs == seen || own >= workers->sharing) && !workers->is_stopping)
                pthread_cond_wait(&workers->wakeup, &workers->mutex);
            workers->sleepers--;
            idle = 0;
            pthread_mutex_unlock(&workers->mutex);
        }
    }
    return NULL;
}

static void wake(Workers *workers)
{
    pthread_mutex_lock(&workers->mutex);
    pthread_cond_broadcast(&workers->wakeup);
    pthread_mutex_unlock(&workers->mutex);
}

/* There may be fewer afterwards, if the process may have no more. Helpers take no signals. */
static void start_helpers(Workers *workers, int threads)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (; workers->threads < threads; workers->threads++) {
        Share *share = &workers->shares[workers->threads];
        share->workers = workers;
        if (pthread_create(&share->thread, NULL, help, share))
            break;
#ifdef __linux__
        pthread_setname_np(share->thread, "numweld-helper");
#endif
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void share_out(Workers *workers, Kernel *kernel, void *arguments, int64_t items, int64_t per_chunk,
                      int64_t threads)
{
    per_chunk = Py_MAX(per_chunk, 1 + (items >> 31));
    int64_t chunks = (items + per_chunk - 1) / per_chunk;
    threads = workers->is_busy ? 1 : Py_MIN(Py_MIN(threads, chunks), MOST_THREADS);
    if (workers->threads < threads)
        start_helpers(workers, (int)threads);
    threads = Py_MIN(threads, workers->threads);
    workers->is_busy += threads > 1;
    Py_BEGIN_ALLOW_THREADS;
    if (threads > 1) {
        workers->kernel = kernel, workers->arguments = arguments;
        workers->items = items, workers->per_chunk = per_chunk;
        workers->sharing = (int)threads;
        workers->unfinished = chunks;
        for (int k = 0; k < threads; k++)
            workers->shares[k].chunks = (uint64_t)(chunks * (k + 1) / threads) << 32 | chunks * k / threads;
        workers->jobs++;
        if (workers->sleepers)
            wake(workers);
        work(workers, 0);
        while (workers->unfinished)
            sched_yield();
    } else if (items > 0)
        kernel(arguments, 0, items);
    Py_END_ALLOW_THREADS;
    workers->is_busy -= threads > 1;
}

static PyObject *run_kernel(Workers *workers, PyObject *args)
{
    long long kernel, arguments, items, per_chunk, threads;
    if (!PyArg_ParseTuple(args, "LLLLL", &kernel, &arguments, &items, &per_chunk, &threads))
        return NULL;
    share_out(workers, (Kernel *)kernel, (void *)arguments, items, per_chunk, threads);
    Py_RETURN_NONE;
}

typedef struct {
    PyObject *function, *error_type, *error, *traceback;
} Calls;

static void call_kernel(void *arguments, int64_t start, int64_t stop)
{
    Calls *calls = arguments;
    PyGILState_STATE state = PyGILState_Ensure();
    for (; start < stop && !calls->error_type; start++) {
        PyObject *result = PyObject_CallFunction(calls->function, "L", (long long)start);
        if (!result && !calls->error_type)
            PyErr_Fetch(&calls->error_type, &calls->error, &calls->traceback);
        PyErr_Clear();
        Py_XDECREF(result);
    }
    PyGILState_Release(state);
}

static PyObject *call_each(Workers *workers, PyObject *args)
{
    Calls calls = {NULL};
    long long count, threads;
    if (!PyArg_ParseTuple(args, "OLL", &calls.function, &count, &threads))
        return NULL;
    share_out(workers, call_kernel, &calls, count, 1, Py_IsInitialized() ? threads : 1); /* not while Python closes */
    PyErr_Restore(calls.error_type, calls.error, calls.traceback);
    return calls.error_type ? NULL : Py_NewRef(Py_None);
}

/* Helpers that are in another thread's job are left to it. */
static PyObject *stop_helpers(Workers *workers, PyObject *nothing)
{
    if (workers->is_busy)
        Py_RETURN_NONE;
    workers->is_stopping = 1;
    wake(workers);
    for (; workers->threads > 1; workers->threads--)
        pthread_join(workers->shares[workers->threads - 1].thread, NULL);
    workers->is_stopping = 0;
    Py_RETURN_NONE;
}

/* It is never freed, since its helpers may outlive the interpreter. */
static PyObject *new_workers(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    Workers *workers = (Workers *)type->tp_alloc(type, 0);
    if (workers) {
        workers->threads = 1;
        pthread_mutex_init(&workers->mutex, NULL);
        pthread_cond_init(&workers->wakeup, NULL);
    }
    return Py_XNewRef(workers);
}

/* A kernel whose arguments are a target and a source, and whose items are bytes. */
void copy_kernel(void *arguments, int64_t start, int64_t stop)
{
    char **ends = arguments;
    memcpy(ends[0] + start, ends[1] + start, stop - start);
}

PyTypeObject WorkersType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "numweld._native.Workers",
    .tp_basicsize = sizeof(Workers),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = new_workers,
    .tp_methods =
        (PyMethodDef[]){
            {"run", (PyCFunction)run_kernel, METH_VARARGS},
            {"call", (PyCFunction)call_each, METH_VARARGS},
            {"stop", (PyCFunction)stop_helpers, METH_NOARGS},
            {NULL},
        },
};
