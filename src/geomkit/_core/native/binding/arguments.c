/* Read the arguments that are more than an array. */
#include "binding.h"

const Layout LAYOUTS[KIND_COUNT] = {
    [BOXES] = {4, false}, [QUADS] = {8, false},   [BITMASKS] = {0, false},
    [RUNS] = {2, true},   [POLYGONS] = {5, true},
};

bool read_choice(Call *call, PyObject *number, long count, int *choice)
{
    hold_gil(call);
    long value = number ? PyLong_AsLong(number) : -1;
    *choice = (int)value;
    return require(call, value >= 0 && value < count);
}

static bool read_offsets(Call *call, PyObject *offsets, Shapes *shapes)
{
    shapes->records = shapes->count;
    shapes->offsets = borrow_offsets(call, offsets, &shapes->count);
    return shapes->offsets != NULL;
}

bool read_values(Call *call, PyObject *kind, PyObject *values, PyObject *offsets, Shapes *shapes)
{
    int choice = 0;
    if (!read_choice(call, kind, KIND_COUNT, &choice)) {
        return false;
    }
    const Py_buffer *view = borrow_packed(call, values, 0);
    if (!view || !require(call, view->itemsize == 8)) {
        return false;
    }
    *shapes = (Shapes){.kind = (Kind)choice, .count = (size_t)view->shape[0], .values = view->buf};
    size_t row_length = LAYOUTS[choice].row_length;
    if (!require(call, row_length ? holds(view, shapes->count, row_length * 8) : view->ndim == 3)) {
        return false;
    }
    if (!row_length) {
        shapes->lines = (size_t)view->shape[1];
        shapes->words = (size_t)view->shape[2];
    }
    return (!LAYOUTS[choice].is_ragged || read_offsets(call, offsets, shapes)) &&
           require(call, shapes->count <= MOST_ROWS);
}

bool read_shapes(Call *call, PyObject *object, Shapes *shapes)
{
    hold_gil(call);
    PyObject *fields[FIELD_COUNT] = {NULL};
    for (int field = 0; field < FIELD_COUNT && call->job.state == RUNNING; field++) {
        fields[field] = PyObject_GetAttr(object, field_names[field]);
        require(call, fields[field] != NULL);
    }
    bool read = call->job.state == RUNNING &&
                read_values(call, fields[KIND], fields[VALUES], fields[OFFSETS], shapes);
    const Py_buffer *view = read ? borrow_packed(call, fields[EXTENTS], 0) : NULL;
    read = view && require(call, holds(view, shapes->count, sizeof(Extent)) && view->itemsize == 8);
    if (read) {
        shapes->extents = view->buf;
        shapes->has_rings = fields[RINGS] != Py_None;
    }
    for (int field = 0; field < FIELD_COUNT; field++) {
        Py_XDECREF(fields[field]);
    }
    return read;
}

bool read_sides(Call *call, PyObject *a, PyObject *b, Sides *sides)
{
    sides->a = &sides->storage[0];
    sides->b = &sides->storage[a == b ? 0 : 1];
    return read_shapes(call, a, &sides->storage[0]) &&
           (a == b || read_shapes(call, b, &sides->storage[1])) &&
           require(call, sides->a->kind == sides->b->kind);
}

bool read_candidates(Call *call, PyObject *shapes, PyObject *scores, PyObject *keys,
                     Candidates *candidates)
{
    Table table;
    if (!read_shapes(call, shapes, &candidates->shapes) || !read_column(call, scores, &table) ||
        !require(call, table.rows == candidates->shapes.count)) {
        return false;
    }
    candidates->scores = as_doubles(&call->job, &table);
    return read_keys(call, keys, table.rows, &candidates->keys);
}

bool read_part(Call *call, Py_ssize_t start, Py_ssize_t stop, size_t count, Range *part)
{
    *part = (Range){(size_t)start, (size_t)stop};
    return require(call, 0 <= start && start <= stop && part->stop <= count);
}
