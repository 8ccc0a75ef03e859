/* The operations of the backend interface, on input that Python has checked. */
#include "binding.h"

#include <string.h>

/* A search is an object of its own, so that several threads can share it. */
static const char SEARCH_CAPSULE[] = "geomkit.search";

static void free_search(PyObject *capsule)
{
    release(PyCapsule_GetContext(capsule));
}

static const Search *read_search(Call *call, PyObject *capsule, const Sides *sides)
{
    hold_gil(call);
    const Search *search = PyCapsule_GetPointer(capsule, SEARCH_CAPSULE);
    bool fits = search && search->count == sides->a->count && search->gate.count == sides->b->count;
    return require(call, fits) ? search : NULL;
}

static PyObject *call_search(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *a, *keys_a_object, *b, *keys_b_object;
    if (!PyArg_ParseTuple(arguments, "OOOO", &a, &keys_a_object, &b, &keys_b_object)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    Sides sides;
    const Key *keys_a, *keys_b;
    job->scratch_left = 0; /* the search outlives the call */
    Search *search = allocate(job, 1, sizeof(Search));
    if (read_sides(&call, a, b, &sides) &&
        read_keys(&call, keys_a_object, sides.a->count, &keys_a) &&
        read_keys(&call, keys_b_object, sides.b->count, &keys_b) &&
        prepare_search(job, sides.a, keys_a, sides.b, keys_b, search)) {
        hold_gil(&call);
        PyObject *capsule = PyCapsule_New(search, SEARCH_CAPSULE, free_search);
        if (require(&call, capsule != NULL)) {
            call.results[call.result_count++] = capsule;
            PyCapsule_SetContext(capsule, job->allocations);
            job->allocations = NULL;
        }
    }
    return finish(&call, ONE_RESULT, 0);
}

static PyObject *call_extents(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *kind, *values, *offsets, *heights;
    if (!PyArg_ParseTuple(arguments, "OOOO", &kind, &values, &offsets, &heights)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    Shapes shapes;
    bool are_valid = false;
    if (read_values(&call, kind, values, offsets, &shapes)) {
        size_t count = shapes.count;
        shapes.heights = shapes.offsets ? borrow_numbers(&call, heights, 1, &count) : NULL;
        Extent *extents = new_extents(&call, shapes.count);
        are_valid =
            extents && require(&call, count == shapes.count) && find_extents(job, &shapes, extents);
    }
    return finish(&call, NUMBER_AND_RESULTS, are_valid);
}

/* Reads a `Divisor`, or for boxes and quads also a `Similarity`. */
static bool read_measure(Call *call, PyObject *number, const Sides *sides, int *choice)
{
    long count = sides->a->kind <= QUADS ? (long)MEASURE_COUNT : (long)DIVISOR_COUNT;
    return read_choice(call, number, count, choice);
}

static bool read_matrix(Call *call, PyObject *array, const Sides *sides, Matrix *out)
{
    const Py_buffer *view = borrow_packed(call, array, PyBUF_WRITABLE | PyBUF_FORMAT);
    out->cells = view ? view->buf : NULL;
    return view && require(call, read_element(view, &out->element) && out->element <= FLOAT32 &&
                                     view->ndim == 2 && (size_t)view->shape[0] == sides->a->count &&
                                     (size_t)view->shape[1] == sides->b->count);
}

static PyObject *call_matrix(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *a, *b, *measure_object, *out_object;
    Py_ssize_t start, stop;
    if (!PyArg_ParseTuple(arguments, "OOOOnn", &a, &b, &measure_object, &out_object, &start,
                          &stop)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    Sides sides;
    Range part;
    Matrix out;
    int choice;
    if (!read_sides(&call, a, b, &sides) || !read_part(&call, start, stop, sides.a->count, &part) ||
        !read_measure(&call, measure_object, &sides, &choice) ||
        !read_matrix(&call, out_object, &sides, &out)) {
        return finish(&call, NOTHING, 0);
    }
    if (choice < DIVISOR_COUNT) {
        fill_matrix(job, sides.a, sides.b, part, (Divisor)choice, out);
    } else if (require(&call, sides.a->kind == BOXES || out.element == FLOAT64)) {
        fill_similarities(job, sides.a, sides.b, part, (Similarity)choice, out);
    }
    return finish(&call, NUMBER_AND_RESULTS, job->has_open_pairs);
}

static PyObject *call_aligned(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *a, *i, *b, *j, *measure_object, *out;
    if (!PyArg_ParseTuple(arguments, "OOOOOO", &a, &i, &b, &j, &measure_object, &out)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    Sides sides;
    int choice;
    if (read_sides(&call, a, b, &sides) && read_measure(&call, measure_object, &sides, &choice)) {
        const Py_buffer *rows_a = borrow_packed(&call, i, 0);
        const Py_buffer *rows_b = borrow_packed(&call, j, 0);
        const Py_buffer *values = borrow_packed(&call, out, PyBUF_WRITABLE);
        if (rows_a && rows_b && values &&
            require(&call, rows_a->len == values->len && rows_b->len == values->len &&
                               rows_a->itemsize == 8 && rows_b->itemsize == 8 &&
                               values->itemsize == 8)) {
            size_t count = (size_t)values->len / 8;
            bool is_overlap = choice < DIVISOR_COUNT;
            measure_aligned(job, sides.a, rows_a->buf, sides.b, rows_b->buf, count,
                            is_overlap ? (Divisor)choice : BY_UNION, values->buf);
            if (!is_overlap) {
                align_similarities(job, sides.a, rows_a->buf, sides.b, rows_b->buf, count,
                                   (Similarity)choice, values->buf);
            }
        }
    }
    return finish(&call, NOTHING, 0);
}

static PyObject *call_pairs(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *a, *b, *capsule, *divisor_object;
    Py_ssize_t start, stop;
    double floor;
    if (!PyArg_ParseTuple(arguments, "OOOOdnn", &a, &b, &capsule, &divisor_object, &floor, &start,
                          &stop)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    Sides sides;
    Range part;
    int divisor = BY_UNION;
    bool measured = divisor_object != Py_None;
    size_t next = 0;
    if (read_sides(&call, a, b, &sides) && read_part(&call, start, stop, sides.a->count, &part) &&
        (!measured || read_choice(&call, divisor_object, DIVISOR_COUNT, &divisor))) {
        const Search *search = read_search(&call, capsule, &sides);
        Cutoff cutoff = {(Divisor)divisor, floor};
        Pairs pairs = {0};
        next = search ? list_pairs(job, sides.a, sides.b, search, part, cutoff, &pairs) : 0;
        if (measured) {
            filter_pairs(job, sides.a, sides.b, cutoff, &pairs);
        }
        add_rows(&call, pairs.i, pairs.count);
        add_rows(&call, pairs.j, pairs.count);
        size_t values = measured ? pairs.count : 0;
        double *overlaps = new_vector(&call, values, numpy.float64);
        if (overlaps && values) {
            memcpy(overlaps, pairs.overlap, values * sizeof(double));
        }
    }
    return finish(&call, NUMBER_AND_RESULTS, next);
}

/* Hands the rows and overlaps of a batch to Python as bytes, and gets the overlaps back. */
static void complete_batch(Job *job, Batch *batch)
{
    Call *call = (Call *)job;
    hold_gil(call);
    Py_ssize_t rows = (Py_ssize_t)(batch->count * sizeof(Row));
    Py_ssize_t size = (Py_ssize_t)(batch->count * sizeof(double));
    PyObject *bytes = PyObject_CallFunction(call->complete, "y#y#y#", (char *)batch->i, rows,
                                            (char *)batch->j, rows, (char *)batch->overlap, size);
    if (require(call, bytes && PyBytes_Size(bytes) == size)) {
        memcpy(batch->overlap, PyBytes_AsString(bytes), (size_t)size);
    }
    Py_XDECREF(bytes);
}

/* Starts a call whose arguments are a `Contest`, as `../compiled.pyi` has it. */
static bool begin_contest(Call *call, PyObject *arguments, Candidates *candidates, Divisor *divisor,
                          double *number)
{
    PyObject *shapes, *scores, *keys, *divisor_object;
    int choice = 0;
    begin(call);
    bool parsed = PyArg_ParseTuple(arguments, "OOOOdO", &shapes, &scores, &keys, &divisor_object,
                                   number, &call->complete);
    candidates->complete = complete_batch;
    if (!require(call, parsed) || !read_choice(call, divisor_object, DIVISOR_COUNT, &choice)) {
        return false;
    }
    *divisor = (Divisor)choice;
    return read_candidates(call, shapes, scores, keys, candidates);
}

void add_survivors(Call *call, const Candidates *candidates, Cutoff cutoff)
{
    bool *keep = new_vector(call, candidates->shapes.count, numpy.boolean);
    if (keep) {
        suppress(&call->job, candidates, cutoff, keep);
    }
}

static PyObject *call_suppress(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Call call;
    Candidates candidates;
    Cutoff cutoff;
    if (begin_contest(&call, arguments, &candidates, &cutoff.divisor, &cutoff.floor)) {
        add_survivors(&call, &candidates, cutoff);
    }
    return finish(&call, ONE_RESULT, 0);
}

static PyObject *call_group(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Call call;
    Candidates candidates;
    Cutoff cutoff;
    size_t groups = 0;
    if (begin_contest(&call, arguments, &candidates, &cutoff.divisor, &cutoff.floor)) {
        int64_t *members = new_vector(&call, candidates.shapes.count, numpy.int64);
        int64_t *starts = new_vector(&call, candidates.shapes.count, numpy.int64);
        groups = members && starts ? group(&call.job, &candidates, cutoff, members, starts) : 0;
    }
    return finish(&call, NUMBER_AND_RESULTS, groups);
}

static PyObject *call_decay(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Call call;
    Candidates candidates;
    Divisor divisor;
    double sigma;
    if (begin_contest(&call, arguments, &candidates, &divisor, &sigma)) {
        double *scores = new_vector(&call, candidates.shapes.count, numpy.float64);
        if (scores) {
            decay(&call.job, &candidates, divisor, sigma, scores);
        }
    }
    return finish(&call, ONE_RESULT, 0);
}

static PyObject *call_fuse(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *contest, *weights, *sources, *can_seed, *frames;
    long long height;
    if (!PyArg_ParseTuple(arguments, "O!OOOOL", &PyTuple_Type, &contest, &weights, &sources,
                          &can_seed, &frames, &height)) {
        return NULL;
    }
    Call call;
    Candidates candidates;
    Divisor divisor;
    double threshold;
    bool done = false;
    if (begin_contest(&call, contest, &candidates, &divisor, &threshold)) {
        size_t count = 0;
        Terms terms = {borrow_numbers(&call, weights, 1, &count), NULL, NULL, NULL, height};
        Kind kind = candidates.shapes.kind;
        size_t frame_count = count;
        terms.frames = kind == QUADS ? borrow_numbers(&call, frames, 4, &frame_count) : NULL;
        int64_t *labels = new_vector(&call, count, numpy.int64);
        done = labels &&
               require(&call, (kind <= QUADS || kind == RUNS) && count == candidates.shapes.count &&
                                  frame_count == count) &&
               read_keys(&call, sources, count, &terms.sources) &&
               read_keys(&call, can_seed, count, &terms.can_seed) &&
               fuse(&call.job, &candidates, divisor, threshold, &terms, labels);
    }
    return finish(&call, done ? ONE_RESULT : NOTHING, 0);
}

static PyObject *call_assign(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *i_object, *j_object;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(arguments, "OOn", &i_object, &j_object, &count)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    const Key *i, *j;
    if (read_keys(&call, i_object, (size_t)count, &i) &&
        read_keys(&call, j_object, (size_t)count, &j) && require(&call, i && j)) {
        bool *accepted = new_vector(&call, (size_t)count, numpy.boolean);
        if (accepted) {
            assign(job, i, j, (size_t)count, accepted);
        }
    }
    return finish(&call, ONE_RESULT, 0);
}

/* Returns a cleared flag for each of a set's rows, which must hold these ends of pairs. */
static bool *flags_for_set(Call *call, Py_ssize_t rows, const Key *ends, size_t count)
{
    bool fits = rows >= 0 && ends;
    for (size_t pair = 0; fits && pair < count; pair++) {
        fits = ends[pair] < (size_t)rows;
    }
    bool *flags = require(call, fits) ? allocate(&call->job, (size_t)rows, sizeof(bool)) : NULL;
    return flags ? memset(flags, 0, (size_t)rows * sizeof(bool)) : NULL;
}

static void add_rows_not_taken(Call *call, const bool *taken, size_t rows, size_t count)
{
    int64_t *rest = new_vector(call, rows - count, numpy.int64);
    for (size_t row = 0; rest && row < rows; row++) {
        if (!taken[row]) {
            *rest++ = (int64_t)row;
        }
    }
}

static PyObject *call_match(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *i_object, *j_object, *values_object;
    Py_ssize_t rows_a, rows_b;
    if (!PyArg_ParseTuple(arguments, "OOOnn", &i_object, &j_object, &values_object, &rows_a,
                          &rows_b)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    size_t count;
    const Key *i, *j;
    const double *values = borrow_numbers(&call, values_object, 1, &count);
    if (!read_keys(&call, i_object, count, &i) || !read_keys(&call, j_object, count, &j)) {
        return finish(&call, NOTHING, 0);
    }
    bool *const taken[] = {flags_for_set(&call, rows_a, i, count),
                           flags_for_set(&call, rows_b, j, count)};
    const Item *accepted = match(job, i, j, values, &count, taken);
    int64_t *pairs = new_matrix(&call, numpy.empty, count, 2, numpy.int64);
    add_rows_not_taken(&call, taken[0], (size_t)rows_a, count);
    add_rows_not_taken(&call, taken[1], (size_t)rows_b, count);
    double *own_values = new_vector(&call, count, numpy.float64);
    for (size_t k = 0; own_values && k < count; k++) {
        pairs[2 * k] = i[accepted[k].row];
        pairs[2 * k + 1] = j[accepted[k].row];
        own_values[k] = values[accepted[k].row];
    }
    return finish(&call, NUMBER_AND_RESULTS, count);
}

static PyObject *call_best_first(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *scores_object, *keys_object;
    if (!PyArg_ParseTuple(arguments, "OO", &scores_object, &keys_object)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    Table table;
    const Key *keys;
    if (read_column(&call, scores_object, &table) &&
        read_keys(&call, keys_object, table.rows, &keys)) {
        int64_t *order = new_vector(&call, table.rows, numpy.int64);
        const Item *items = best_first(job, as_doubles(job, &table), keys, table.rows);
        for (size_t k = 0; order && items && k < table.rows; k++) {
            order[k] = items[k].row;
        }
    }
    return finish(&call, ONE_RESULT, 0);
}

PyMethodDef operations[] = {
    {"extents", call_extents, METH_VARARGS, NULL},
    {"search", call_search, METH_VARARGS, NULL},
    {"matrix", call_matrix, METH_VARARGS, NULL},
    {"aligned", call_aligned, METH_VARARGS, NULL},
    {"pairs", call_pairs, METH_VARARGS, NULL},
    {"suppress", call_suppress, METH_VARARGS, NULL},
    {"group", call_group, METH_VARARGS, NULL},
    {"decay", call_decay, METH_VARARGS, NULL},
    {"fuse", call_fuse, METH_VARARGS, NULL},
    {"assign", call_assign, METH_VARARGS, NULL},
    {"match", call_match, METH_VARARGS, NULL},
    {"best_first", call_best_first, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
