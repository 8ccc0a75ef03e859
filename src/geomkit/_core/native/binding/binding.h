/* The binding, which alone knows Python. `../compiled.pyi` gives the signatures.
 *
 * Each function borrows its arrays through the buffer protocol, checks their sizes, runs one
 * operation of `core.h`, and ends in `finish`, which gives everything back. */
#ifndef GEOMKIT_BINDING_H
#define GEOMKIT_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "../core.h"

/* ---- module.c: what is looked up once, at import ---- */

enum { KIND, VALUES, OFFSETS, EXTENTS, RINGS, FIELD_COUNT };

typedef struct {
    PyObject *ndarray, *empty, *zeros, *float64, *float32, *int64, *boolean;
} NumPy;

extern NumPy numpy;
extern PyObject *field_names[FIELD_COUNT]; /* of a `Shapes` */
/* From `threads.py`. Only the main thread gets signals, so this is how the others hear of one. */
extern PyObject *stop_if_abandoned;

/* ---- call.c: one call, from its beginning to its answer ---- */

enum { MOST_VIEWS = 16, MOST_RESULTS = 4, SCRATCH_BYTES = 12288 };

typedef struct {
    Job job;               /* first, so that a Job pointer is a Call pointer */
    PyThreadState *paused; /* while the GIL is released */
    PyObject *complete;    /* in a greedy pass, what measures the pairs that need windows */
    Py_buffer views[MOST_VIEWS];
    PyObject *results[MOST_RESULTS];
    int view_count, result_count;
    char scratch[SCRATCH_BYTES];
} Call;

/* What a call returns: None; its first result, or None if it made none; or a tuple. */
typedef enum { NOTHING, ONE_RESULT, NUMBER_AND_RESULTS } Answer;

Job *begin(Call *call);
void hold_gil(Call *call);
/* Stops the call, with Python's pending error if there is one. */
void refuse(Call *call);
PyObject *finish(Call *call, Answer answer, size_t number);

INLINE bool require(Call *call, bool condition)
{
    if (!condition) {
        refuse(call);
    }
    return condition;
}

/* ---- arrays.c: borrow arrays, and make those of the answer ---- */

/* Borrows an array that our own Python code laid out: contiguous and aligned. */
const Py_buffer *borrow_packed(Call *call, PyObject *array, int flags);
bool holds(const Py_buffer *view, size_t count, size_t size);
/* Borrows 8-byte numbers, and says how many groups of `group` they make. */
const void *borrow_numbers(Call *call, PyObject *array, size_t group, size_t *groups);
/* Borrows offsets, and says how many ranges they mark. */
const int64_t *borrow_offsets(Call *call, PyObject *array, size_t *ranges);
bool read_element(const Py_buffer *view, Element *element);
/* Looks at a caller's argument. Returns NULL, with no error, unless it is a plain array. */
const Py_buffer *try_table(Call *call, PyObject *array, Table *table);
/* Looks at a caller's 2-D mask. Returns false unless it has pixels, in rows or in columns. */
bool try_pixels(Call *call, PyObject *array, Pixels *pixels);
bool read_column(Call *call, PyObject *array, Table *table);
/* Reads one key for each of `count` rows, or None. */
bool read_keys(Call *call, PyObject *array, size_t count, const Key **keys);
/* Makes an array for the answer with `numpy.empty` or `numpy.zeros`. It takes over `shape`. */
void *new_result(Call *call, PyObject *make, PyObject *shape, PyObject *dtype);
void *new_vector(Call *call, size_t length, PyObject *dtype);
void *new_matrix(Call *call, PyObject *make, size_t rows, size_t columns, PyObject *dtype);
Extent *new_extents(Call *call, size_t count);
void add_rows(Call *call, const Row *rows, size_t count);

/* ---- arguments.c: read shapes, choices and ranges ---- */

/* How a kind's values are laid out: rows of this many 8-byte numbers, or 0 for any grid. */
typedef struct {
    size_t row_length;
    bool is_ragged; /* whether offsets give each shape several rows */
} Layout;

extern const Layout LAYOUTS[KIND_COUNT];

/* Two sets of one kind. If they are one object, `b` is `a`, which means each pair once. */
typedef struct {
    Shapes storage[2];
    const Shapes *a, *b;
} Sides;

bool read_choice(Call *call, PyObject *number, long count, int *choice);
bool read_part(Call *call, Py_ssize_t start, Py_ssize_t stop, size_t count, Range *part);
bool read_values(Call *call, PyObject *kind, PyObject *values, PyObject *offsets, Shapes *shapes);
bool read_sides(Call *call, PyObject *a, PyObject *b, Sides *sides);
/* Reads a `Shapes` of Python's. */
bool read_shapes(Call *call, PyObject *object, Shapes *shapes);
bool read_candidates(Call *call, PyObject *shapes, PyObject *scores, PyObject *keys,
                     Candidates *candidates);

/* ---- The other files: the module's functions ---- */

extern PyMethodDef operations[], shortcuts[], rectangles[], makers[], yolo_functions[];
extern PyMethodDef simplify_functions[];

void add_survivors(Call *call, const Candidates *candidates, Cutoff cutoff);

#endif
