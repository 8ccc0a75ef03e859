/* The operations on the rings of shapes, one shape at a time. */
#include "binding.h"

/* Borrows the four arrays of a `Rings`, and returns how many shapes they hold. */
static size_t borrow_rings(Call *call, PyObject *const arrays[4], Nested *nested)
{
    size_t shapes = 0;
    nested->xy = borrow_numbers(call, arrays[0], 2, &nested->points);
    nested->ring_starts = borrow_offsets(call, arrays[1], &nested->rings);
    nested->part_starts = borrow_offsets(call, arrays[2], &nested->parts);
    nested->shape_starts = borrow_offsets(call, arrays[3], &shapes);
    return require(call, nested->points <= MOST_ROWS) ? shapes : 0;
}

static PyObject *call_are_simple(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *rings[4];
    if (!PyArg_ParseTuple(arguments, "(OOOO)", &rings[0], &rings[1], &rings[2], &rings[3])) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    Nested nested;
    size_t shapes = borrow_rings(&call, rings, &nested);
    bool *out = new_vector(&call, shapes, numpy.boolean);
    for (size_t shape = 0; out && shape < shapes && keep_going(job, 1); shape++) {
        Mark mark = mark_memory(job);
        out[shape] = is_simple(job, &nested, shape);
        release_since(job, mark);
    }
    return finish(&call, ONE_RESULT, 0);
}

static PyObject *call_simplify(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *rings[4], *budgets_object;
    double tolerance;
    Py_ssize_t fewest;
    if (!PyArg_ParseTuple(arguments, "(OOOO)Odn", &rings[0], &rings[1], &rings[2], &rings[3],
                          &budgets_object, &tolerance, &fewest)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    Nested nested;
    size_t shapes = borrow_rings(&call, rings, &nested);
    size_t count = 0;
    const double *budgets = borrow_numbers(&call, budgets_object, 1, &count);
    if (require(&call, job->state == RUNNING && count == shapes)) {
        bool *keep =
            new_result(&call, numpy.zeros, PyLong_FromSize_t(nested.points), numpy.boolean);
        for (size_t shape = 0; keep && shape < shapes && keep_going(job, 1); shape++) {
            Mark mark = mark_memory(job);
            simplify(job, &nested, shape, (Limits){budgets[shape], tolerance, (size_t)fewest},
                     keep);
            release_since(job, mark);
        }
    }
    return finish(&call, ONE_RESULT, 0);
}

PyMethodDef simplify_functions[] = {
    {"are_simple", call_are_simple, METH_VARARGS, NULL},
    {"simplify", call_simplify, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
