/* Make masks, their strings, and polygons. Those that make spans or edges return how many, and the
 * arrays. A result of None means a damaged string, or too little capacity. */
#include "binding.h"

static const double *borrow_points(Call *call, PyObject *array, size_t *count)
{
    return borrow_numbers(call, array, 2, count);
}

static int64_t *new_offsets(Call *call, size_t ranges)
{
    int64_t *offsets = new_vector(call, ranges + 1, numpy.int64);
    if (offsets) {
        offsets[0] = 0;
    }
    return offsets;
}

static SpanList new_spans(Call *call, size_t capacity)
{
    return (SpanList){new_matrix(call, numpy.empty, capacity, 2, numpy.int64), 0, 0, capacity};
}

static PyObject *call_decode(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *bounds_object, *sizes_object;
    const char *text;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(arguments, "y#OO", &text, &length, &bounds_object, &sizes_object)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    size_t masks, texts;
    const int64_t *bounds = borrow_offsets(&call, bounds_object, &texts);
    const int64_t *sizes = borrow_numbers(&call, sizes_object, 1, &masks);
    SpanList list = new_spans(&call, (size_t)length / 2);
    int64_t *offsets = new_offsets(&call, masks);
    bool done = offsets && require(&call, texts == masks);
    for (size_t mask = 0; done && mask < masks; mask++) {
        done = decode_counts(job, text, range_at(bounds, mask, (size_t)length), sizes[mask], &list);
        offsets[mask + 1] = (int64_t)(list.first = list.count);
    }
    return finish(&call, done ? NUMBER_AND_RESULTS : NOTHING, list.count);
}

static PyObject *call_encode(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *spans_object, *offsets_object, *sizes_object;
    if (!PyArg_ParseTuple(arguments, "OOO", &spans_object, &offsets_object, &sizes_object)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    size_t span_count, masks, size_count;
    const Span *spans = borrow_numbers(&call, spans_object, 2, &span_count);
    const int64_t *offsets = borrow_offsets(&call, offsets_object, &masks);
    const uint64_t *sizes = borrow_numbers(&call, sizes_object, 1, &size_count);
    PyObject *strings = sizes && masks == size_count ? PyList_New(0) : NULL;
    if (require(&call, strings != NULL)) {
        call.results[call.result_count++] = strings;
    }
    for (size_t mask = 0; strings && mask < masks && job->state == RUNNING; mask++) {
        Range own = range_at(offsets, mask, span_count);
        size_t count = own.stop - own.start;
        Mark mark = mark_memory(job);
        char *text = allocate(job, 2 * count + 1, LONGEST_NUMBER);
        size_t length = text ? encode_counts(job, spans + own.start, count, sizes[mask], text) : 0;
        hold_gil(&call);
        if (job->state == RUNNING) {
            PyObject *string = PyUnicode_FromStringAndSize(text, (Py_ssize_t)length);
            require(&call, string && PyList_Append(strings, string) == 0);
            Py_XDECREF(string);
        }
        release_since(job, mark);
    }
    return finish(&call, ONE_RESULT, 0);
}

static PyObject *call_bounds(PyObject *Py_UNUSED(module), PyObject *mask)
{
    Call call;
    Job *job = begin(&call);
    Pixels pixels;
    if (try_pixels(&call, mask, &pixels)) {
        Window window = bound_pixels(job, &pixels);
        int64_t *sides = new_vector(&call, 4, numpy.int64);
        if (sides) {
            sides[0] = (int64_t)window.x.start;
            sides[1] = (int64_t)window.y.start;
            sides[2] = (int64_t)window.x.stop;
            sides[3] = (int64_t)window.y.stop;
        }
    }
    return finish(&call, ONE_RESULT, 0);
}

static Placement placement(long long left, long long top, long long height)
{
    return (Placement){(uint64_t)left, (uint64_t)top, (uint64_t)height};
}

static PyObject *call_scan(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *mask;
    long long left, top, height;
    if (!PyArg_ParseTuple(arguments, "OLLL", &mask, &left, &top, &height)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    Pixels pixels;
    if (!try_pixels(&call, mask, &pixels)) {
        return finish(&call, NOTHING, 0);
    }
    size_t count;
    const Item *changes = find_changes(job, &pixels, &count);
    SpanList list = new_spans(&call, count / 2);
    if (list.spans) {
        pair_changes(changes, placement(left, top, height), &list);
    }
    return finish(&call, NUMBER_AND_RESULTS, list.count);
}

static PyObject *call_paint(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *mask, *spans_object;
    long long left, top, height;
    if (!PyArg_ParseTuple(arguments, "OOLLL", &mask, &spans_object, &left, &top, &height)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    size_t count;
    const Span *spans = borrow_numbers(&call, spans_object, 2, &count);
    const Py_buffer *view = borrow_packed(&call, mask, PyBUF_WRITABLE);
    if (view && require(&call, view->ndim == 2 && view->itemsize == 1) && height) {
        paint_spans(job, spans, count, placement(left, top, height), view->buf,
                    (size_t)view->shape[0], (size_t)view->shape[1]);
    }
    return finish(&call, NOTHING, 0);
}

static PyObject *call_fill(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *points_object, *rings_object, *shapes_object, *canvases_object;
    Py_ssize_t capacity;
    if (!PyArg_ParseTuple(arguments, "OOOOn", &points_object, &rings_object, &shapes_object,
                          &canvases_object, &capacity)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    size_t point_count, ring_count, shape_count, masks;
    const double *points = borrow_points(&call, points_object, &point_count);
    const int64_t *ring_starts = borrow_offsets(&call, rings_object, &ring_count);
    const int64_t *shape_starts = borrow_offsets(&call, shapes_object, &shape_count);
    const int64_t *canvases = borrow_numbers(&call, canvases_object, 2, &masks);
    SpanList list = new_spans(&call, (size_t)capacity);
    int64_t *offsets = new_offsets(&call, masks);
    bool done = offsets && require(&call, shape_count == masks);
    for (size_t mask = 0; done && mask < masks; mask++) {
        Range rings = range_at(shape_starts, mask, ring_count);
        Range own = members_of(ring_starts, rings, point_count);
        Outline outline = {.points = points + 2 * own.start,
                           .ring_starts = ring_starts + rings.start,
                           .point_count = own.stop - own.start,
                           .ring_count = rings.stop - rings.start,
                           .first_point = own.start,
                           .height = (size_t)canvases[2 * mask],
                           .width = (size_t)canvases[2 * mask + 1]};
        Mark mark = mark_memory(job);
        done = require(&call, outline.height <= UINT32_MAX && outline.width <= UINT32_MAX) &&
               fill_as_coco(job, &outline, &list);
        offsets[mask + 1] = (int64_t)(list.first = list.count);
        release_since(job, mark);
    }
    return finish(&call, done ? NUMBER_AND_RESULTS : NOTHING, list.count);
}

static PyObject *call_make_valid(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *points_object, *rings_object, *parts_object, *shapes_object;
    Py_ssize_t capacity;
    if (!PyArg_ParseTuple(arguments, "OOOOn", &points_object, &rings_object, &parts_object,
                          &shapes_object, &capacity)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    Nested nested;
    size_t shapes;
    nested.xy = borrow_points(&call, points_object, &nested.points);
    nested.ring_starts = borrow_offsets(&call, rings_object, &nested.rings);
    nested.part_starts = borrow_offsets(&call, parts_object, &nested.parts);
    nested.shape_starts = borrow_offsets(&call, shapes_object, &shapes);
    EdgeList list = {.capacity = (size_t)capacity};
    list.edges =
        new_matrix(&call, numpy.empty, list.capacity, LAYOUTS[POLYGONS].row_length, numpy.float64);
    Extent *extents = new_extents(&call, shapes);
    int64_t *offsets = new_offsets(&call, shapes);
    bool done = job->state == RUNNING;
    for (size_t shape = 0; done && shape < shapes; shape++) {
        done = add_polygon(job, &nested, shape, &list, &extents[shape]);
        offsets[shape + 1] = (int64_t)list.count;
        if (list.limit_passed && job->state == RUNNING) {
            hold_gil(&call);
            PyObject *shape_and_limit = Py_BuildValue("ni", (Py_ssize_t)shape, list.limit_passed);
            if (shape_and_limit) {
                PyErr_SetObject(PyExc_OverflowError, shape_and_limit);
                Py_DECREF(shape_and_limit);
            }
            refuse(&call);
        }
    }
    return finish(&call, done ? NUMBER_AND_RESULTS : NOTHING, list.count);
}

PyMethodDef makers[] = {
    {"decode", call_decode, METH_VARARGS, NULL},
    {"encode", call_encode, METH_VARARGS, NULL},
    {"bounds", call_bounds, METH_O, NULL},
    {"scan", call_scan, METH_VARARGS, NULL},
    {"paint", call_paint, METH_VARARGS, NULL},
    {"fill", call_fill, METH_VARARGS, NULL},
    {"make_valid", call_make_valid, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
