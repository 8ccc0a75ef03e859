/* Shortcuts: a caller's own arguments come in, and None goes out if Python has to look at them. */
#include "binding.h"

#include <math.h>

/* A larger matrix takes the way through Python, which can share it among threads. */
enum { MOST_SHORTCUT_CELLS = 1 << 18 };
/* About what suppression allocates. It affects speed, never a result. */
enum { CONTEST_BYTES_A_ROW = 212 };

static const double *try_coordinates(Job *job, const Table *table)
{
    const double *values = as_doubles(job, table);
    Table packed = packed_table(values, table->rows, table->columns);
    return values && are_coordinates(job, &packed) ? values : NULL;
}

static bool try_prepare(Job *job, Kind kind, const Table *table, Shapes *shapes)
{
    *shapes = (Shapes){.kind = kind, .count = table->rows, .values = try_coordinates(job, table)};
    Extent *extents = shapes->values ? allocate(job, table->rows, sizeof(Extent)) : NULL;
    shapes->extents = extents;
    return extents && find_extents(job, shapes, extents) && job->state == RUNNING;
}

/* Takes boxes as (N, 4), and quads as (N, 8) or (N, 4, 2). */
static bool try_shape_table(Call *call, int kind, PyObject *array, Table *table)
{
    const Py_buffer *view = try_table(call, array, table);
    return view && kind <= QUADS && table->columns == LAYOUTS[kind].row_length &&
           (view->ndim == 2 || (kind == QUADS && view->shape[1] == 4));
}

static PyObject *call_try_coordinates(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                      Py_ssize_t count)
{
    Call call;
    Job *job = begin(&call);
    Table table;
    bool plain = false;
    if (require(&call, count == 2 && PyTuple_Check(arguments[1]))) {
        const Py_buffer *view = try_table(&call, arguments[0], &table);
        plain = view && view->ndim == PyTuple_Size(arguments[1]) + 1;
        for (int axis = 1; plain && axis < view->ndim; axis++) {
            Py_ssize_t length = PyLong_AsSsize_t(PyTuple_GetItem(arguments[1], axis - 1));
            plain = require(&call, length >= 0) && view->shape[axis] == length;
        }
        plain = plain && are_coordinates(job, &table);
    }
    PyObject *none = finish(&call, NOTHING, 0);
    Py_XDECREF(none);
    return none ? PyBool_FromLong(plain) : NULL;
}

/* `choice` is a `Divisor` or a `Similarity`. */
static void add_matrix(Call *call, const Shapes *a, const Shapes *b, int choice, bool is_wide)
{
    bool is_overlap = choice < DIVISOR_COUNT;
    /* A search writes only the cells of pairs that meet. */
    bool searches = a->kind == QUADS || is_overlap;
    Matrix out = {new_matrix(call, searches ? numpy.zeros : numpy.empty, a->count, b->count,
                             is_wide ? numpy.float64 : numpy.float32),
                  is_wide ? FLOAT64 : FLOAT32};
    if (searches) {
        fill_matrix(&call->job, a, b, (Range){0, a->count}, is_overlap ? (Divisor)choice : BY_UNION,
                    out);
    }
    if (!is_overlap && require(call, a->kind == BOXES || is_wide)) {
        fill_similarities(&call->job, a, b, (Range){0, a->count}, (Similarity)choice, out);
    }
}

static PyObject *call_try_matrix(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                 Py_ssize_t count)
{
    Call call;
    Job *job = begin(&call);
    int kind, choice;
    if (!require(&call, count == 5) || !read_choice(&call, arguments[0], KIND_COUNT, &kind) ||
        !read_choice(&call, arguments[3], MEASURE_COUNT, &choice)) {
        return finish(&call, NOTHING, 0);
    }
    size_t other = arguments[1] == arguments[2] ? 0 : 1;
    Table tables[2];
    Shapes sides[2];
    if (try_shape_table(&call, kind, arguments[1], &tables[0]) &&
        (!other || try_shape_table(&call, kind, arguments[2], &tables[1])) &&
        (uint64_t)tables[0].rows * tables[other].rows <= MOST_SHORTCUT_CELLS &&
        try_prepare(job, (Kind)kind, &tables[0], &sides[0]) &&
        (!other || try_prepare(job, (Kind)kind, &tables[1], &sides[1]))) {
        add_matrix(&call, &sides[0], &sides[other], choice, arguments[4] == numpy.float64);
    }
    return finish(&call, ONE_RESULT, 0);
}

/* Reads the score and the class of rows of (x1, y1, x2, y2, score) or that and a class. */
static bool try_scores(Job *job, const Table *predictions, Candidates *candidates)
{
    Table column = some_columns(predictions, 4, 1);
    candidates->scores = try_coordinates(job, &column);
    candidates->keys = NULL;
    if (candidates->scores && predictions->columns == 6) {
        column = some_columns(predictions, 5, 1);
        candidates->keys = as_keys(job, &column);
        return candidates->keys != NULL;
    }
    return candidates->scores != NULL;
}

static PyObject *call_try_suppress(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                   Py_ssize_t count)
{
    Call call;
    Job *job = begin(&call);
    int kind, divisor;
    if (!require(&call, count == 5) || !read_choice(&call, arguments[0], KIND_COUNT, &kind) ||
        !read_choice(&call, arguments[4], DIVISOR_COUNT, &divisor) ||
        !PyFloat_Check(arguments[3])) {
        return finish(&call, NOTHING, 0);
    }
    double threshold = PyFloat_AsDouble(arguments[3]);
    Table predictions, table;
    const Py_buffer *view = try_table(&call, arguments[1], &predictions);
    if (!(threshold > 0 && threshold < 1) || !view || view->ndim != 2 || predictions.columns < 5 ||
        predictions.columns > 6) {
        return finish(&call, NOTHING, 0);
    }
    reserve(job, predictions.rows, CONTEST_BYTES_A_ROW);
    table = some_columns(&predictions, 0, 4);
    Candidates candidates;
    if ((kind == BOXES || try_shape_table(&call, kind, arguments[2], &table)) &&
        table.rows == predictions.rows && try_scores(job, &predictions, &candidates) &&
        try_prepare(job, (Kind)kind, &table, &candidates.shapes)) {
        add_survivors(&call, &candidates, (Cutoff){(Divisor)divisor, nextafter(threshold, 1)});
    }
    return finish(&call, ONE_RESULT, 0);
}

#define FASTCALL(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL

PyMethodDef shortcuts[] = {
    {"try_coordinates", FASTCALL(call_try_coordinates), NULL},
    {"try_matrix", FASTCALL(call_try_matrix), NULL},
    {"try_suppress", FASTCALL(call_try_suppress), NULL},
    {NULL, NULL, 0, NULL},
};
