/* The operations on a YOLO network's output, which is float32. */
#include "binding.h"

/* Borrows an array with this many axes, and writes their lengths. */
static const float *borrow_floats(Call *call, PyObject *array, int axes, size_t *lengths)
{
    const Py_buffer *view = borrow_packed(call, array, 0);
    bool usable = view && view->ndim == axes && view->itemsize == sizeof(float);
    for (int axis = 0; axis < axes; axis++) {
        usable = usable && view->shape[axis] <= MOST_ROWS;
        lengths[axis] = usable ? (size_t)view->shape[axis] : 0;
    }
    return require(call, usable) ? view->buf : NULL;
}

static PyObject *call_pick_anchors(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *output;
    Py_ssize_t classes;
    float threshold;
    if (!PyArg_ParseTuple(arguments, "Onf", &output, &classes, &threshold)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    size_t shape[2];
    const float *values = borrow_floats(&call, output, 2, shape);
    if (require(&call, values && classes > 0 && 4 + (size_t)classes <= shape[0])) {
        Anchors anchors = {values, shape[1], (size_t)classes, shape[0] - 4 - (size_t)classes};
        Picks picks = pick_anchors(job, &anchors, threshold);
        double *table =
            new_matrix(&call, numpy.empty, 6 + anchors.extras, picks.count, numpy.float64);
        if (table) {
            write_picks(job, &anchors, &picks, table);
        }
    }
    return finish(&call, ONE_RESULT, 0);
}

/* Returns the pixels between two sides of a window; none if they are not on the image. */
static Range between(int64_t start, int64_t stop, size_t pixels)
{
    const int64_t ends[] = {start, stop};
    return range_at(ends, 0, pixels);
}

/* Returns how many spans it made, and the arrays; or None if they need more room. */
static PyObject *call_draw_masks(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *planes, *coefficients_object, *windows_object, *across, *down;
    Py_ssize_t capacity;
    if (!PyArg_ParseTuple(arguments, "OOOOOn", &planes, &coefficients_object, &windows_object,
                          &across, &down, &capacity)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    size_t shape[3], numbers, masks;
    const float *values = borrow_floats(&call, planes, 3, shape);
    Prototypes prototypes = {
        .values = values, .count = shape[0], .height = shape[1], .width = shape[2]};
    prototypes.across = borrow_numbers(&call, across, 1, &prototypes.image_width);
    prototypes.down = borrow_numbers(&call, down, 1, &prototypes.image_height);
    const double *coefficients = borrow_numbers(&call, coefficients_object, 1, &numbers);
    const int64_t *windows = borrow_numbers(&call, windows_object, 4, &masks);
    Span *spans = new_matrix(&call, numpy.empty, (size_t)capacity, 2, numpy.int64);
    SpanList list = {spans, 0, 0, (size_t)capacity};
    int64_t *offsets = new_vector(&call, masks + 1, numpy.int64);
    bool done = offsets && require(&call, shape[1] && shape[2] && numbers == masks * shape[0]);
    if (done) {
        offsets[0] = 0;
    }
    for (size_t mask = 0; done && mask < masks; mask++) {
        const int64_t *sides = windows + 4 * mask;
        Window window = {between(sides[0], sides[2], prototypes.image_width),
                         between(sides[1], sides[3], prototypes.image_height)};
        Mark mark = mark_memory(job);
        done = draw_mask(job, &prototypes, coefficients + mask * shape[0], window, &list);
        offsets[mask + 1] = (int64_t)(list.first = list.count);
        release_since(job, mark);
    }
    return finish(&call, done ? NUMBER_AND_RESULTS : NOTHING, list.count);
}

PyMethodDef yolo_functions[] = {
    {"pick_anchors", call_pick_anchors, METH_VARARGS, NULL},
    {"draw_masks", call_draw_masks, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
