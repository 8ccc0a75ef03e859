/* One call: when it holds the GIL, how it fails, and what it returns. */
#include "binding.h"

/* A call keeps the GIL for about 0.1 ms, since getting it back can take far longer. After that it
 * takes the GIL only to look for Ctrl-C, about every 50 ms. */
enum { WORK_WITH_GIL = 10000, WORK_BETWEEN_SIGNALS = 5000000 };

void hold_gil(Call *call)
{
    if (call->paused) {
        PyEval_RestoreThread(call->paused);
        call->paused = NULL;
        call->job.work_left = WORK_WITH_GIL;
    }
}

static void check_in(Job *job)
{
    Call *call = (Call *)job;
    hold_gil(call);
    PyObject *answer = PyErr_CheckSignals() < 0 ? NULL : PyObject_CallNoArgs(stop_if_abandoned);
    if (!answer) {
        job->state = STOPPED;
        return;
    }
    Py_DECREF(answer);
    call->paused = PyEval_SaveThread();
    job->work_left = WORK_BETWEEN_SIGNALS;
}

Job *begin(Call *call)
{
    call->job = (Job){RUNNING, WORK_WITH_GIL, check_in, NULL, call->scratch, SCRATCH_BYTES, false};
    call->paused = NULL;
    call->view_count = call->result_count = 0;
    return &call->job;
}

void refuse(Call *call)
{
    hold_gil(call);
    if (call->job.state == RUNNING) {
        call->job.state = STOPPED;
        if (!PyErr_Occurred()) {
            PyErr_SetString(PyExc_ValueError, "an argument of the compiled core is malformed");
        }
    }
}

PyObject *finish(Call *call, Answer answer, size_t number)
{
    release(call->job.allocations);
    hold_gil(call);
    PyObject **results = call->results;
    PyObject *value = NULL;
    if (call->job.state == OUT_OF_MEMORY) {
        PyErr_NoMemory();
    } else if (call->job.state == BAD_ROW) {
        PyErr_SetString(PyExc_IndexError, "a row is out of range");
    } else if (call->job.state == RUNNING && answer == NUMBER_AND_RESULTS) {
        static const char *const FORMATS[] = {"(n)", "(nO)", "(nOO)", "(nOOO)", "(nOOOO)"};
        for (int k = call->result_count; k < MOST_RESULTS; k++) {
            results[k] = NULL;
        }
        value = Py_BuildValue(FORMATS[call->result_count], (Py_ssize_t)number, results[0],
                              results[1], results[2], results[3]);
    } else if (call->job.state == RUNNING) {
        value = Py_NewRef(answer == ONE_RESULT && call->result_count ? results[0] : Py_None);
    }
    while (call->view_count > 0) {
        PyBuffer_Release(&call->views[--call->view_count]);
    }
    while (call->result_count > 0) {
        Py_DECREF(results[--call->result_count]);
    }
    return value;
}
