/* The re-entrant lock on all pending work; see `lazy/lock.py`. The GIL guards its fields, so it costs next to nothing
   until two threads want it. Then the one that lets go hands it straight to one that waits. */

#include "native.h"

static unsigned long owner; /* 0 while it is free, or on its way to a waiter */
static Py_ssize_t depth, waiters;
static PyThread_type_lock gate; /* closed, except to let one waiter through */

static int wait_for_lock(void)
{
    if (!gate && !((gate = PyThread_allocate_lock()) && PyThread_acquire_lock(gate, NOWAIT_LOCK)))
        return PyErr_NoMemory(), -1;
    PyLockStatus status;
    do {
        waiters++;
        Py_BEGIN_ALLOW_THREADS status = PyThread_acquire_lock_timed(gate, -1, 1);
        Py_END_ALLOW_THREADS waiters--;
        if (status != PY_LOCK_ACQUIRED && !waiters && PyThread_acquire_lock(gate, NOWAIT_LOCK))
            break; /* it was handed over as the signal came, and the handler will run when it is released */
        if (status != PY_LOCK_ACQUIRED && Py_MakePendingCalls() < 0)
            return -1;
    } while (status != PY_LOCK_ACQUIRED && depth);
    return 0;
}

int lock(void)
{
    unsigned long thread = PyThread_get_thread_ident();
    if (owner == thread)
        return depth++, 0;
    if (depth && wait_for_lock() < 0)
        return -1;
    return owner = thread, depth = 1, 0;
}

static int let_go(void)
{
    if (owner != PyThread_get_thread_ident())
        return PyErr_SetString(PyExc_RuntimeError, "This thread does not have the lock."), -1;
    if (!--depth && (owner = 0, waiters))
        depth = 1, PyThread_release_lock(gate);
    return 0;
}

/* Releases the lock, runs the signal handlers that it held back, and passes on `result` unless one of them raises. */
PyObject *unlock(PyObject *result)
{
    if (let_go() < 0)
        return Py_XDECREF(result), NULL;
    if (!PyDict_GET_SIZE(config.held_back))
        return result;
    PyObject *kind, *error, *traceback;
    PyErr_Fetch(&kind, &error, &traceback);
    PyObject *done = PyObject_CallNoArgs(config.run_handlers);
    if (!done)
        return Py_XDECREF(result), Py_XDECREF(kind), Py_XDECREF(error), Py_XDECREF(traceback), NULL;
    Py_DECREF(done);
    PyErr_Restore(kind, error, traceback);
    return result;
}

static PyObject *lock_acquire(PyObject *self, PyObject *nothing)
{
    return lock() < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *lock_try_acquire(PyObject *self, PyObject *nothing)
{
    return PyBool_FromLong((!depth || owner == PyThread_get_thread_ident()) && lock() == 0);
}

static PyObject *lock_release(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    return unlock(Py_NewRef(Py_None));
}

static PyObject *lock_release_quietly(PyObject *self, PyObject *nothing)
{
    return let_go() < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *lock_is_owned(PyObject *self, PyObject *nothing)
{
    return PyBool_FromLong(owner == PyThread_get_thread_ident());
}

static PyObject *lock_forget_waiters(PyObject *self, PyObject *nothing)
{
    waiters = 0, gate = NULL;
    Py_RETURN_NONE;
}

PyTypeObject LockType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "numweld._native.Lock",
    .tp_basicsize = sizeof(PyObject),
    .tp_new = PyType_GenericNew,
    .tp_methods =
        (PyMethodDef[]){
            {"acquire", lock_acquire, METH_NOARGS},
            {"release", (PyCFunction)(void *)lock_release, METH_FASTCALL},
            {"__enter__", lock_acquire, METH_NOARGS},
            {"__exit__", (PyCFunction)(void *)lock_release, METH_FASTCALL},
            {"release_quietly", lock_release_quietly, METH_NOARGS},
            {"is_owned", lock_is_owned, METH_NOARGS},
            {"try_acquire", lock_try_acquire, METH_NOARGS},
            {"forget_waiters", lock_forget_waiters, METH_NOARGS},
            {NULL},
        },
};
