/* The binding, and the only file that knows Python. `compiled.pyi` gives the signatures.
 *
 * Each function borrows its arrays through the buffer protocol, checks their sizes, runs one
 * operation of `core.h`, and ends in `finish`, which gives everything back. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <math.h>
#include <string.h>

#include "core.h"

/* A call keeps the GIL for about 0.1 ms, since getting it back can take far longer. After that it
 * takes the GIL only to look for Ctrl-C, about every 50 ms. */
enum { WORK_WITH_GIL = 10000, WORK_BETWEEN_SIGNALS = 5000000 };
/* A larger matrix takes the way through Python, which can share it among threads. */
enum { MOST_SHORTCUT_CELLS = 1 << 18 };
/* About what suppression allocates. It affects speed, never a result. */
enum { CONTEST_BYTES_A_ROW = 200 };
enum { MOST_VIEWS = 16, MOST_RESULTS = 3, SCRATCH_BYTES = 12288 };

static const char GATE_CAPSULE[] = "geomkit.gate";

static struct {
    PyObject *ndarray, *empty, *zeros, *float64, *float32, *int64, *boolean;
} numpy;

enum { KIND, VALUES, OFFSETS, EXTENTS, FIELD_COUNT };
static PyObject *field_names[FIELD_COUNT]; /* of a `Shapes` */

/* From `threads.py`. Only the main thread gets signals, so this is how the others hear of one. */
static PyObject *stop_if_abandoned;

/* ---- One call ---- */

typedef struct {
    Job job;               /* first, so that a Job pointer is a Call pointer */
    PyThreadState *paused; /* while the GIL is released */
    Py_buffer views[MOST_VIEWS];
    PyObject *results[MOST_RESULTS];
    int view_count, result_count;
    char scratch[SCRATCH_BYTES];
} Call;

static void hold_gil(Call *call)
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

static Job *begin(Call *call)
{
    call->job = (Job){RUNNING, WORK_WITH_GIL, check_in, NULL, call->scratch, SCRATCH_BYTES};
    call->paused = NULL;
    call->view_count = call->result_count = 0;
    return &call->job;
}

/* Stops the call, with Python's pending error if there is one. Returns false. */
static bool refuse(Call *call)
{
    hold_gil(call);
    if (call->job.state == RUNNING) {
        call->job.state = STOPPED;
        if (!PyErr_Occurred()) {
            PyErr_SetString(PyExc_ValueError, "an argument of the compiled core is malformed");
        }
    }
    return false;
}

static bool require(Call *call, bool condition)
{
    return condition || refuse(call);
}

/* What a call returns: None; its first result, or None if it made none; or a tuple. */
typedef enum { NOTHING, ONE_RESULT, NUMBER_AND_RESULTS } Answer;

static PyObject *finish(Call *call, Answer answer, size_t number)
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
        static const char *const FORMATS[] = {"(n)", "(nO)", "(nOO)", "(nOOO)"};
        for (int k = call->result_count; k < MOST_RESULTS; k++) {
            results[k] = NULL;
        }
        value = Py_BuildValue(FORMATS[call->result_count], (Py_ssize_t)number, results[0],
                              results[1], results[2]);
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

/* ---- Arrays ---- */

static const Py_buffer *borrow(Call *call, PyObject *array, int flags)
{
    hold_gil(call);
    Py_buffer *view = &call->views[call->view_count];
    if (call->job.state != RUNNING || call->view_count == MOST_VIEWS ||
        PyObject_GetBuffer(array, view, flags) < 0) {
        return NULL;
    }
    call->view_count++;
    return view;
}

/* Borrows an array that our own Python code laid out: contiguous and aligned. */
static const Py_buffer *borrow_packed(Call *call, PyObject *array, int flags)
{
    const Py_buffer *view = borrow(call, array, PyBUF_ND | flags);
    bool usable = view && view->ndim > 0 &&
                  (!view->len || (uintptr_t)view->buf % (size_t)view->itemsize == 0);
    return require(call, usable) ? view : NULL;
}

static bool holds(const Py_buffer *view, size_t count, size_t size)
{
    return view && (size_t)view->len % size == 0 && (size_t)view->len / size == count;
}

/* Borrows 8-byte numbers, and says how many groups of `group` they make. */
static const void *borrow_numbers(Call *call, PyObject *array, size_t group, size_t *groups)
{
    const Py_buffer *view = borrow_packed(call, array, 0);
    *groups = view ? (size_t)view->len / 8 / group : 0;
    return view && require(call, view->itemsize == 8) ? view->buf : NULL;
}

/* Borrows offsets, and says how many ranges they mark. */
static const int64_t *borrow_offsets(Call *call, PyObject *array, size_t *ranges)
{
    const int64_t *offsets = borrow_numbers(call, array, 1, ranges);
    bool usable = offsets && require(call, *ranges > 0 && *ranges <= MOST_ROWS);
    *ranges = usable ? *ranges - 1 : 0;
    return usable ? offsets : NULL;
}

/* Makes an array for the answer with `numpy.empty` or `numpy.zeros`. It takes over `shape`. */
static void *new_result(Call *call, PyObject *make, PyObject *shape, PyObject *dtype)
{
    PyObject *array = shape ? PyObject_CallFunctionObjArgs(make, shape, dtype, NULL) : NULL;
    Py_XDECREF(shape);
    if (array) {
        call->results[call->result_count++] = array;
    }
    const Py_buffer *view = array ? borrow(call, array, PyBUF_WRITABLE) : NULL;
    return require(call, view != NULL) ? view->buf : NULL;
}

static void *new_vector(Call *call, size_t length, PyObject *dtype)
{
    hold_gil(call);
    bool running = call->job.state == RUNNING;
    return running ? new_result(call, numpy.empty, PyLong_FromSize_t(length), dtype) : NULL;
}

static void *new_matrix(Call *call, PyObject *make, size_t rows, size_t columns, PyObject *dtype)
{
    hold_gil(call);
    if (call->job.state != RUNNING) {
        return NULL;
    }
    return new_result(call, make, Py_BuildValue("nn", (Py_ssize_t)rows, (Py_ssize_t)columns),
                      dtype);
}

static Extent *new_extents(Call *call, size_t count)
{
    return new_matrix(call, numpy.empty, count, sizeof(Extent) / sizeof(double), numpy.float64);
}

static void add_rows(Call *call, const Row *rows, size_t count)
{
    int64_t *wide = new_vector(call, count, numpy.int64);
    for (size_t k = 0; wide && k < count; k++) {
        wide[k] = rows[k];
    }
}

static bool read_element(const Py_buffer *view, Element *element)
{
    const char *format = view->format;
    const char own_byte_order = PY_LITTLE_ENDIAN ? '<' : '>';
    format += *format == '@' || *format == '=' || *format == own_byte_order;
    int letter = format[0] && !format[1] ? format[0] : '?';
    bool is_wide = view->itemsize == 8;
    if (letter == 'd' || letter == 'f') {
        *element = is_wide ? FLOAT64 : FLOAT32;
        return true;
    }
    *element = is_wide ? INT64 : INT32;
    return letter == 'q' || letter == 'l' || letter == 'i';
}

/* Looks at a caller's argument. Returns NULL, with no error, unless it is a plain array. */
static const Py_buffer *try_table(Call *call, PyObject *array, Table *table)
{
    if ((PyObject *)Py_TYPE(array) != numpy.ndarray || call->job.state != RUNNING) {
        return NULL;
    }
    const Py_buffer *view = borrow(call, array, PyBUF_RECORDS_RO);
    if (!view) {
        PyErr_Clear(); /* some dtypes have no buffer format */
        return NULL;
    }
    if (view->ndim < 1 || view->ndim > 3 || !read_element(view, &table->element)) {
        return NULL;
    }
    Py_ssize_t outer = view->ndim > 1 ? view->shape[1] : 1;
    Py_ssize_t inner = view->ndim > 2 ? view->shape[2] : 1;
    if (view->shape[0] > MOST_ROWS || outer < 1 || inner < 1 || outer > MOST_COLUMNS / inner) {
        return NULL;
    }
    table->data = view->buf;
    table->rows = (size_t)view->shape[0];
    table->row_step = view->strides[0];
    table->columns = 0;
    for (Py_ssize_t major = 0; major < outer; major++) {
        for (Py_ssize_t minor = 0; minor < inner; minor++) {
            table->column_offsets[table->columns++] =
                (major ? major * view->strides[1] : 0) + (minor ? minor * view->strides[2] : 0);
        }
    }
    return view;
}

static bool read_column(Call *call, PyObject *array, Table *table)
{
    return require(call, try_table(call, array, table) && table->columns == 1);
}

/* Reads one key for each of `count` rows, or None. */
static bool read_keys(Call *call, PyObject *array, size_t count, const Key **keys)
{
    Table table;
    *keys = NULL;
    if (array != Py_None && read_column(call, array, &table)) {
        *keys = table.rows == count ? as_keys(&call->job, &table) : NULL;
        return require(call, *keys != NULL);
    }
    return call->job.state == RUNNING;
}

/* ---- Shapes ---- */

/* How each kind's values are laid out: rows of this many 8-byte numbers, or 0 for any grid. */
static const struct {
    size_t row_length;
    bool is_ragged; /* whether offsets give each shape several rows */
} LAYOUTS[KIND_COUNT] = {
    [BOXES] = {4, false}, [QUADS] = {8, false},   [BITMASKS] = {0, false},
    [RUNS] = {2, true},   [POLYGONS] = {5, true},
};

static bool read_choice(Call *call, PyObject *number, long count, int *choice)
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

static bool read_values(Call *call, PyObject *kind, PyObject *values, PyObject *offsets,
                        Shapes *shapes)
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

/* Reads a `Shapes` of Python's. */
static bool read_shapes(Call *call, PyObject *object, Shapes *shapes)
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
    }
    for (int field = 0; field < FIELD_COUNT; field++) {
        Py_XDECREF(fields[field]);
    }
    return read;
}

/* Two sets of one kind. If they are one object, `b` is `a`, which means each pair once. */
typedef struct {
    Shapes storage[2];
    const Shapes *a, *b;
} Sides;

static bool read_sides(Call *call, PyObject *a, PyObject *b, Sides *sides)
{
    sides->a = &sides->storage[0];
    sides->b = &sides->storage[a == b ? 0 : 1];
    return read_shapes(call, a, &sides->storage[0]) &&
           (a == b || read_shapes(call, b, &sides->storage[1])) &&
           require(call, sides->a->kind == sides->b->kind);
}

static bool read_rivals(Call *call, PyObject *shapes, PyObject *scores, PyObject *keys,
                        Rivals *rivals)
{
    Table table;
    if (!read_shapes(call, shapes, &rivals->shapes) || !read_column(call, scores, &table) ||
        !require(call, table.rows == rivals->shapes.count)) {
        return false;
    }
    rivals->scores = as_doubles(&call->job, &table);
    return read_keys(call, keys, table.rows, &rivals->keys);
}

static bool read_part(Call *call, Py_ssize_t start, Py_ssize_t stop, size_t count, Range *part)
{
    *part = (Range){(size_t)start, (size_t)stop};
    return require(call, 0 <= start && start <= stop && part->stop <= count);
}

/* ---- The gate, as an object that several threads can query ---- */

static void free_gate(PyObject *capsule)
{
    release(PyCapsule_GetContext(capsule));
}

static const Gate *read_gate(Call *call, PyObject *capsule, const Shapes *shapes)
{
    hold_gil(call);
    const Gate *gate = PyCapsule_GetPointer(capsule, GATE_CAPSULE);
    return require(call, gate && gate->count == shapes->count) ? gate : NULL;
}

static PyObject *call_gate(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *shapes_object, *keys_object;
    if (!PyArg_ParseTuple(arguments, "OO", &shapes_object, &keys_object)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    Shapes shapes;
    const Key *keys;
    job->scratch_left = 0; /* the gate outlives the call */
    Gate *gate = allocate(job, 1, sizeof(Gate));
    if (read_shapes(&call, shapes_object, &shapes) &&
        read_keys(&call, keys_object, shapes.count, &keys) &&
        build_gate(job, &shapes, keys, gate)) {
        hold_gil(&call);
        PyObject *capsule = PyCapsule_New(gate, GATE_CAPSULE, free_gate);
        if (require(&call, capsule != NULL)) {
            call.results[call.result_count++] = capsule;
            PyCapsule_SetContext(capsule, job->allocations);
            job->allocations = NULL;
        }
    }
    return finish(&call, ONE_RESULT, 0);
}

/* ---- The operations ---- */

static PyObject *call_survey(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *kind, *values, *offsets;
    Py_ssize_t height;
    if (!PyArg_ParseTuple(arguments, "OOOn", &kind, &values, &offsets, &height)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    Shapes shapes;
    bool sound = false;
    if (read_values(&call, kind, values, offsets, &shapes)) {
        shapes.lines = shapes.offsets ? (size_t)height : shapes.lines;
        Extent *extents = new_extents(&call, shapes.count);
        sound = extents && survey(job, &shapes, extents);
    }
    return finish(&call, NUMBER_AND_RESULTS, sound);
}

static PyObject *call_matrix(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *a, *b, *capsule, *divisor_object, *out;
    Py_ssize_t start, stop;
    if (!PyArg_ParseTuple(arguments, "OOOOOnn", &a, &b, &capsule, &divisor_object, &out, &start,
                          &stop)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    Sides sides;
    Range part;
    int divisor;
    if (read_sides(&call, a, b, &sides) && read_part(&call, start, stop, sides.a->count, &part) &&
        read_choice(&call, divisor_object, DIVISOR_COUNT, &divisor)) {
        const Gate *gate = read_gate(&call, capsule, sides.b);
        const Py_buffer *view = borrow_packed(&call, out, PyBUF_WRITABLE | PyBUF_FORMAT);
        Element element;
        if (view &&
            require(&call, read_element(view, &element) && element <= FLOAT32 && view->ndim == 2 &&
                               (size_t)view->shape[0] == sides.a->count &&
                               (size_t)view->shape[1] == sides.b->count)) {
            fill_matrix(job, sides.a, sides.b, gate, part, (Divisor)divisor,
                        (Matrix){view->buf, element});
        }
    }
    return finish(&call, NOTHING, 0);
}

static PyObject *call_aligned(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *a, *i, *b, *j, *divisor_object, *out;
    if (!PyArg_ParseTuple(arguments, "OOOOOO", &a, &i, &b, &j, &divisor_object, &out)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    Sides sides;
    int divisor;
    if (read_sides(&call, a, b, &sides) &&
        read_choice(&call, divisor_object, DIVISOR_COUNT, &divisor)) {
        const Py_buffer *rows_a = borrow_packed(&call, i, 0);
        const Py_buffer *rows_b = borrow_packed(&call, j, 0);
        const Py_buffer *overlaps = borrow_packed(&call, out, PyBUF_WRITABLE);
        if (rows_a && rows_b && overlaps &&
            require(&call, rows_a->len == overlaps->len && rows_b->len == overlaps->len &&
                               rows_a->itemsize == 8 && rows_b->itemsize == 8 &&
                               overlaps->itemsize == 8)) {
            measure_aligned(job, sides.a, rows_a->buf, sides.b, rows_b->buf,
                            (size_t)overlaps->len / 8, (Divisor)divisor, overlaps->buf);
        }
    }
    return finish(&call, NOTHING, 0);
}

static PyObject *call_pairs(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *a, *keys_object, *b, *capsule, *divisor_object;
    Py_ssize_t start, stop;
    double floor;
    if (!PyArg_ParseTuple(arguments, "OOOOOdnn", &a, &keys_object, &b, &capsule, &divisor_object,
                          &floor, &start, &stop)) {
        return NULL;
    }
    Call call;
    Job *job = begin(&call);
    Sides sides;
    Range part;
    const Key *keys;
    int divisor = BY_UNION;
    bool measured = divisor_object != Py_None;
    size_t next = 0;
    if (read_sides(&call, a, b, &sides) && read_part(&call, start, stop, sides.a->count, &part) &&
        (!measured || read_choice(&call, divisor_object, DIVISOR_COUNT, &divisor)) &&
        read_keys(&call, keys_object, part.stop - part.start, &keys)) {
        const Gate *gate = read_gate(&call, capsule, sides.b);
        Rule rule = {(Divisor)divisor, floor};
        Pairs pairs = {0};
        next = gate ? list_pairs(job, sides.a, keys, sides.b, gate, part, rule, &pairs) : 0;
        if (measured) {
            filter_pairs(job, sides.a, sides.b, rule, &pairs);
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

/* Starts a call whose arguments are a `Rivals` of Python's and one number. */
static bool begin_contest(Call *call, PyObject *arguments, Rivals *rivals, Divisor *divisor,
                          double *number)
{
    PyObject *shapes, *scores, *keys, *divisor_object;
    int choice = 0;
    begin(call);
    bool parsed =
        PyArg_ParseTuple(arguments, "OOOOd", &shapes, &scores, &keys, &divisor_object, number);
    if (!require(call, parsed) || !read_choice(call, divisor_object, DIVISOR_COUNT, &choice)) {
        return false;
    }
    *divisor = (Divisor)choice;
    return read_rivals(call, shapes, scores, keys, rivals);
}

static void add_survivors(Call *call, const Rivals *rivals, Rule rule)
{
    bool *keep = new_vector(call, rivals->shapes.count, numpy.boolean);
    if (keep) {
        suppress(&call->job, rivals, rule, keep);
    }
}

static PyObject *call_suppress(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Call call;
    Rivals rivals;
    Rule rule;
    if (begin_contest(&call, arguments, &rivals, &rule.divisor, &rule.floor)) {
        add_survivors(&call, &rivals, rule);
    }
    return finish(&call, ONE_RESULT, 0);
}

static PyObject *call_group(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Call call;
    Rivals rivals;
    Rule rule;
    size_t groups = 0;
    if (begin_contest(&call, arguments, &rivals, &rule.divisor, &rule.floor)) {
        int64_t *members = new_vector(&call, rivals.shapes.count, numpy.int64);
        int64_t *starts = new_vector(&call, rivals.shapes.count, numpy.int64);
        groups = members && starts ? group(&call.job, &rivals, rule, members, starts) : 0;
    }
    return finish(&call, NUMBER_AND_RESULTS, groups);
}

static PyObject *call_decay(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Call call;
    Rivals rivals;
    Divisor divisor;
    double sigma;
    if (begin_contest(&call, arguments, &rivals, &divisor, &sigma)) {
        double *scores = new_vector(&call, rivals.shapes.count, numpy.float64);
        if (scores) {
            decay(&call.job, &rivals, divisor, sigma, scores);
        }
    }
    return finish(&call, ONE_RESULT, 0);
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

/* ---- Shortcuts: raw arguments in, and None if Python has to look at them ---- */

static const double *try_coordinates(Job *job, const Table *table)
{
    const double *values = as_doubles(job, table);
    Table packed = packed_table(values, table->rows, table->columns);
    return values && are_coordinates(job, &packed) ? values : NULL;
}

static bool try_survey(Job *job, Kind kind, const Table *table, Shapes *shapes)
{
    *shapes = (Shapes){.kind = kind, .count = table->rows, .values = try_coordinates(job, table)};
    Extent *extents = shapes->values ? allocate(job, table->rows, sizeof(Extent)) : NULL;
    shapes->extents = extents;
    return extents && survey(job, shapes, extents) && job->state == RUNNING;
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

static PyObject *call_try_matrix(PyObject *Py_UNUSED(module), PyObject *const *arguments,
                                 Py_ssize_t count)
{
    Call call;
    Job *job = begin(&call);
    int kind, divisor;
    if (!require(&call, count == 5) || !read_choice(&call, arguments[0], KIND_COUNT, &kind) ||
        !read_choice(&call, arguments[3], DIVISOR_COUNT, &divisor)) {
        return finish(&call, NOTHING, 0);
    }
    size_t other = arguments[1] == arguments[2] ? 0 : 1;
    Table tables[2];
    Shapes sides[2];
    Gate gate;
    if (try_shape_table(&call, kind, arguments[1], &tables[0]) &&
        (!other || try_shape_table(&call, kind, arguments[2], &tables[1])) &&
        (uint64_t)tables[0].rows * tables[other].rows <= MOST_SHORTCUT_CELLS &&
        try_survey(job, (Kind)kind, &tables[0], &sides[0]) &&
        (!other || try_survey(job, (Kind)kind, &tables[1], &sides[1])) &&
        build_gate(job, &sides[other], NULL, &gate)) {
        bool is_wide = arguments[4] == numpy.float64;
        Matrix out = {new_matrix(&call, numpy.zeros, sides[0].count, sides[other].count,
                                 is_wide ? numpy.float64 : numpy.float32),
                      is_wide ? FLOAT64 : FLOAT32};
        fill_matrix(job, &sides[0], &sides[other], &gate, (Range){0, sides[0].count},
                    (Divisor)divisor, out);
    }
    return finish(&call, ONE_RESULT, 0);
}

/* Reads the score and the class of rows of (x1, y1, x2, y2, score) or that and a class. */
static bool try_scores(Job *job, const Table *predictions, Rivals *rivals)
{
    Table column = some_columns(predictions, 4, 1);
    rivals->scores = try_coordinates(job, &column);
    rivals->keys = NULL;
    if (rivals->scores && predictions->columns == 6) {
        column = some_columns(predictions, 5, 1);
        rivals->keys = as_keys(job, &column);
        return rivals->keys != NULL;
    }
    return rivals->scores != NULL;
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
    Rivals rivals;
    if ((kind == BOXES || try_shape_table(&call, kind, arguments[2], &table)) &&
        table.rows == predictions.rows && try_scores(job, &predictions, &rivals) &&
        try_survey(job, (Kind)kind, &table, &rivals.shapes)) {
        add_survivors(&call, &rivals, (Rule){(Divisor)divisor, nextafter(threshold, 1)});
    }
    return finish(&call, ONE_RESULT, 0);
}

static PyObject *call_try_box_areas(PyObject *Py_UNUSED(module), PyObject *xyxy)
{
    Call call;
    Job *job = begin(&call);
    Table table;
    const double *boxes =
        try_shape_table(&call, BOXES, xyxy, &table) ? try_coordinates(job, &table) : NULL;
    if (!boxes) {
        return finish(&call, NOTHING, 0);
    }
    bool is_narrow = table.element == FLOAT32;
    void *out = new_vector(&call, table.rows, is_narrow ? numpy.float32 : numpy.float64);
    bool fits = out && box_areas(boxes, table.rows, (Matrix){out, is_narrow ? FLOAT32 : FLOAT64});
    return finish(&call, fits ? ONE_RESULT : NOTHING, 0);
}

static PyObject *shape_of(const Py_buffer *view)
{
    static const char *const FORMATS[] = {"()", "(n)", "(nn)", "(nnn)"};
    const Py_ssize_t *sizes = view->shape;
    return Py_BuildValue(FORMATS[view->ndim], sizes[0], sizes[view->ndim / 2],
                         sizes[view->ndim - 1]);
}

static PyObject *call_try_float32(PyObject *Py_UNUSED(module), PyObject *array)
{
    Call call;
    Job *job = begin(&call);
    Table table;
    const Py_buffer *view = try_table(&call, array, &table);
    const double *values = view ? as_doubles(job, &table) : NULL;
    hold_gil(&call);
    float *out = values ? new_result(&call, numpy.empty, shape_of(view), numpy.float32) : NULL;
    bool fits = out && store_floats(values, table.rows * table.columns, out);
    return finish(&call, fits ? ONE_RESULT : NOTHING, 0);
}

/* ---- Making masks and polygons: how many spans or edges, and the arrays; or else None ---- */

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

static PyObject *call_edges(PyObject *Py_UNUSED(module), PyObject *arguments)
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

/* ---- The module ---- */

static PyObject *call_allow_avx2(PyObject *Py_UNUSED(module), PyObject *allowed)
{
    avx2_enabled = allowed == Py_True && processor_has_avx2();
    return PyBool_FromLong(avx2_enabled);
}

#define FASTCALL(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL

static PyMethodDef functions[] = {
    {"survey", call_survey, METH_VARARGS, NULL},
    {"gate", call_gate, METH_VARARGS, NULL},
    {"matrix", call_matrix, METH_VARARGS, NULL},
    {"aligned", call_aligned, METH_VARARGS, NULL},
    {"pairs", call_pairs, METH_VARARGS, NULL},
    {"suppress", call_suppress, METH_VARARGS, NULL},
    {"group", call_group, METH_VARARGS, NULL},
    {"decay", call_decay, METH_VARARGS, NULL},
    {"assign", call_assign, METH_VARARGS, NULL},
    {"best_first", call_best_first, METH_VARARGS, NULL},
    {"try_coordinates", FASTCALL(call_try_coordinates), NULL},
    {"try_matrix", FASTCALL(call_try_matrix), NULL},
    {"try_suppress", FASTCALL(call_try_suppress), NULL},
    {"try_box_areas", call_try_box_areas, METH_O, NULL},
    {"try_float32", call_try_float32, METH_O, NULL},
    {"decode", call_decode, METH_VARARGS, NULL},
    {"fill", call_fill, METH_VARARGS, NULL},
    {"edges", call_edges, METH_VARARGS, NULL},
    {"allow_avx2", call_allow_avx2, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

/* Each returns NULL if this or an earlier look-up failed. */
static PyObject *member(PyObject *library, const char *name)
{
    return PyErr_Occurred() ? NULL : PyObject_GetAttrString(library, name);
}

static PyObject *dtype_named(PyObject *library, const char *name)
{
    return PyErr_Occurred() ? NULL : PyObject_CallMethod(library, "dtype", "s", name);
}

static bool look_up_names(PyObject *library)
{
    numpy.ndarray = member(library, "ndarray");
    numpy.empty = member(library, "empty");
    numpy.zeros = member(library, "zeros");
    numpy.float64 = dtype_named(library, "float64");
    numpy.float32 = dtype_named(library, "float32");
    numpy.int64 = dtype_named(library, "int64");
    numpy.boolean = dtype_named(library, "bool");
    const char *names[FIELD_COUNT] = {"kind", "values", "offsets", "extents"};
    for (int field = 0; field < FIELD_COUNT && !PyErr_Occurred(); field++) {
        field_names[field] = PyUnicode_InternFromString(names[field]);
    }
    return !PyErr_Occurred();
}

// NOLINTNEXTLINE(misc-use-internal-linkage): Python finds it by name
PyMODINIT_FUNC PyInit_compiled(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "compiled", .m_size = -1,
                                     .m_methods = functions};
    PyObject *library = PyImport_ImportModule("numpy");
    bool ready = library && look_up_names(library);
    Py_XDECREF(library);
    PyObject *threads = ready ? PyImport_ImportModule("geomkit._core.threads") : NULL;
    stop_if_abandoned = member(threads, "stop_if_abandoned");
    ready = stop_if_abandoned != NULL;
    Py_XDECREF(threads);
    PyObject *module = ready ? PyModule_Create(&definition) : NULL;
    if (module && PyModule_AddIntConstant(module, "SOURCE_DIGEST", SOURCE_DIGEST) < 0) {
        Py_CLEAR(module);
    }
    prepare_curve();
    avx2_enabled = processor_has_avx2();
    return module;
}
