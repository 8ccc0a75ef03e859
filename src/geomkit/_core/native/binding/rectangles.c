/* The operations on rectangles, which take plain coordinates. */
#include "binding.h"

static Enclosure *new_enclosures(Call *call, size_t count)
{
    return new_matrix(call, numpy.empty, count, sizeof(Enclosure) / sizeof(double), numpy.float64);
}

static PyObject *call_enclose_quads(PyObject *Py_UNUSED(module), PyObject *corners)
{
    Call call;
    Job *job = begin(&call);
    size_t count = 0;
    const double *xy = borrow_numbers(&call, corners, 8, &count);
    Enclosure *out = new_enclosures(&call, count);
    if (out) {
        enclose_quads(job, xy, count, out);
    }
    return finish(&call, ONE_RESULT, 0);
}

static PyObject *call_enclose_points(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *points_object, *offsets_object;
    if (!PyArg_ParseTuple(arguments, "OO", &points_object, &offsets_object)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    size_t points = 0;
    size_t count = 0;
    const double *xy = borrow_numbers(&call, points_object, 2, &points);
    const int64_t *offsets = borrow_offsets(&call, offsets_object, &count);
    Enclosure *out = new_enclosures(&call, count);
    if (out) {
        enclose_points(job, xy, points, offsets, count, out);
    }
    return finish(&call, ONE_RESULT, 0);
}

static PyObject *call_corners(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *boxes_object, *cosines_object, *sines_object;
    if (!PyArg_ParseTuple(arguments, "OOO", &boxes_object, &cosines_object, &sines_object)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    size_t counts[3] = {0, 0, 0};
    const double *boxes = borrow_numbers(&call, boxes_object, 5, &counts[0]);
    const double *cosines = borrow_numbers(&call, cosines_object, 1, &counts[1]);
    const double *sines = borrow_numbers(&call, sines_object, 1, &counts[2]);
    if (require(&call, job->state == RUNNING && counts[0] == counts[1] && counts[0] == counts[2])) {
        PyObject *shape = Py_BuildValue("nii", (Py_ssize_t)counts[0], 4, 2);
        double *corners = new_result(&call, numpy.empty, shape, numpy.float64);
        if (corners) {
            find_corners(job, boxes, cosines, sines, counts[0], corners);
        }
    }
    return finish(&call, ONE_RESULT, 0);
}

PyMethodDef rectangles[] = {
    {"enclose_quads", call_enclose_quads, METH_O, NULL},
    {"enclose_points", call_enclose_points, METH_VARARGS, NULL},
    {"corners", call_corners, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
