/* What owners.c, crossing.c and routes.c share. */

#pragma once

#include "native.h"

typedef enum { FAILED = -1, OURS_OR_USERS, LIBRARY, STANDARD_LIBRARY } Owner;

typedef struct {
    PyObject_HEAD
    PyObject *tables; /* the tuples of constants that hold it */
    Py_ssize_t watching;
} Guard;

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    Guard *guard;
    int runs_left; /* 0 once it has passed its trial, and negative once it is known to be needed */
} Route;

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *target;
    Route *route;
    Owner owner;
} Crossing;

extern _Thread_local PyFrameObject *calling_a_library; /* the frame that this thread's latest crossing was made from */

Owner owner_of(PyObject *x);
int is_numpys_own(PyObject *x);
int is_container(PyObject *x);
void count_run(Route *route, int is_needed);
PyObject *crossing_call(PyObject *self, PyObject *const *args, size_t count, PyObject *names);
