/* Make masks and polygons. Each returns how many spans or edges, and the arrays; or else None. */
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
        done = outline.height <= MOST_ROWS && outline.width <= MOST_ROWS &&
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
    list.spare = allocate(job, list.capacity, sizeof(Edge));
    Extent *extents = new_extents(&call, shapes);
    int64_t *offsets = new_offsets(&call, shapes);
    bool done = job->state == RUNNING;
    for (size_t shape = 0; done && shape < shapes; shape++) {
        done = add_polygon(job, &nested, shape, &list, &extents[shape]);
        offsets[shape + 1] = (int64_t)list.count;
    }
    return finish(&call, done ? NUMBER_AND_RESULTS : NOTHING, list.count);
}

PyMethodDef makers[] = {
    {"decode", call_decode, METH_VARARGS, NULL},
    {"fill", call_fill, METH_VARARGS, NULL},
    {"make_valid", call_make_valid, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
