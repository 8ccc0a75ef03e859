/* Read a caller's array, whatever its element type and strides. */
#include <math.h>
#include <string.h>

#include "core.h"

/* As in `_checks`: between these bounds, areas neither overflow nor vanish. */
#define MAX_COORDINATE 1e120
#define MIN_COORDINATE 1e-120

/* Tables are read this many rows at a time, which stay in cache. */
enum { STRETCH = 64 };

INLINE size_t stretch_end(size_t start, size_t count)
{
    return count - start < STRETCH ? count : start + STRETCH;
}

Table some_columns(const Table *table, size_t first, size_t count)
{
    Table part = *table;
    part.columns = count;
    for (size_t column = 0; column < count; column++) {
        part.column_offsets[column] = table->column_offsets[first + column];
    }
    return part;
}

/* Copying the bytes is safe at any alignment, and compiles to a plain load. */
#define RETURN_AS_DOUBLE(type, address)                                                            \
    {                                                                                              \
        type value;                                                                                \
        memcpy(&value, address, sizeof value);                                                     \
        return (double)value;                                                                      \
    }

INLINE double read_cell(const char *address, Element element)
{
    switch (element) {
    case FLOAT32:
        RETURN_AS_DOUBLE(float, address)
    case INT64:
        RETURN_AS_DOUBLE(int64_t, address)
    case INT32:
        RETURN_AS_DOUBLE(int32_t, address)
    default:
        RETURN_AS_DOUBLE(double, address)
    }
}

INLINE void read_rows_of(const Table *table, Element element, Range rows, double *cells)
{
    /* Column by column, so that the inner loop is long. */
    size_t count = rows.stop - rows.start;
    size_t columns = table->columns;
    ptrdiff_t step = table->row_step;
    for (size_t column = 0; column < columns; column++) {
        const char *first =
            table->data + table->column_offsets[column] + (ptrdiff_t)rows.start * step;
        UNROLLED
        for (size_t k = 0; k < count; k++) {
            cells[k * columns + column] = read_cell(first + (ptrdiff_t)k * step, element);
        }
    }
}

/* Naming the common types lets the compiler make a loop for each. */
static void read_rows(const Table *table, Range rows, double *cells)
{
    if (table->element == FLOAT64) {
        read_rows_of(table, FLOAT64, rows, cells);
    } else if (table->element == FLOAT32) {
        read_rows_of(table, FLOAT32, rows, cells);
    } else {
        read_rows_of(table, table->element, rows, cells);
    }
}

INLINE bool is_packed(const Table *table, Element element, size_t size)
{
    bool packed = table->element == element && (uintptr_t)table->data % size == 0 &&
                  table->row_step == (ptrdiff_t)(table->columns * size);
    for (size_t column = 0; column < table->columns; column++) {
        packed &= table->column_offsets[column] == (ptrdiff_t)(column * size);
    }
    return packed;
}

const double *as_doubles(Job *job, const Table *table)
{
    if (is_packed(table, FLOAT64, sizeof(double))) {
        return (const void *)table->data;
    }
    double *cells = allocate(job, table->rows, table->columns * sizeof(double));
    for (size_t start = 0; cells && start < table->rows; start += STRETCH) {
        size_t stop = stretch_end(start, table->rows);
        read_rows(table, (Range){start, stop}, cells + start * table->columns);
        if (!keep_going(job, stop - start)) {
            return NULL;
        }
    }
    return cells;
}

Key *as_keys(Job *job, const Table *table)
{
    Key *keys = allocate(job, table->rows, sizeof(Key));
    if (!keys) {
        return NULL;
    }
    const char *first = table->data + table->column_offsets[0];
    for (size_t row = 0; row < table->rows; row++) {
        double value = read_cell(first + (ptrdiff_t)row * table->row_step, table->element);
        if (!(value >= 0 && value <= INT32_MAX) || !keep_going(job, 1)) {
            return NULL;
        }
        keys[row] = (Key)value;
        if (keys[row] != value) {
            return NULL;
        }
    }
    return keys;
}

/* Counts, because a count vectorises where a maximum or an early exit does not. */
typedef struct {
    size_t not_too_large, large_enough;
} Tally;

INLINE void tally_stretch_body(const Table *table, Range rows, Tally *tally)
{
    size_t first = rows.start * table->columns;
    size_t count = (rows.stop - rows.start) * table->columns;
    if (is_packed(table, FLOAT32, sizeof(float))) {
        const float *values = (const float *)(const void *)table->data + first;
        unsigned finite = 0;
        for (size_t k = 0; k < count; k++) {
            finite += fabsf(values[k]) <= FLT_MAX;
        }
        /* Every finite float but 0 is within the limits, and all zeros pass too. */
        *tally = (Tally){tally->not_too_large + finite, 1};
        return;
    }
    double copy[STRETCH * MOST_COLUMNS];
    const double *values = copy;
    if (is_packed(table, FLOAT64, sizeof(double))) {
        values = (const double *)(const void *)table->data + first;
    } else {
        read_rows(table, rows, copy);
    }
    Tally sum = *tally;
    for (size_t k = 0; k < count; k++) {
        sum.not_too_large += fabs(values[k]) <= MAX_COORDINATE;
        sum.large_enough += fabs(values[k]) >= MIN_COORDINATE;
    }
    *tally = sum;
}

static void tally_stretch(const Table *table, Range rows, Tally *tally);
VECTORISED(tally_stretch, AVX2, tally_stretch_body, (const Table *table, Range rows, Tally *tally),
           (table, rows, tally))

bool are_coordinates(Job *job, const Table *table)
{
    if (table->element == INT32 || table->element == INT64 || table->rows == 0) {
        return true;
    }
    Tally tally = {0, 0};
    for (size_t start = 0; start < table->rows; start += STRETCH) {
        size_t stop = stretch_end(start, table->rows);
        tally_stretch(table, (Range){start, stop}, &tally);
        if (!keep_going(job, (stop - start) / 4)) {
            return false;
        }
    }
    return tally.not_too_large == table->rows * table->columns && tally.large_enough > 0;
}

Table packed_table(const double *cells, size_t rows, size_t columns)
{
    Table table = {(const char *)cells,
                   FLOAT64,
                   rows,
                   columns,
                   (ptrdiff_t)(columns * sizeof(double)),
                   {0, 8, 16, 24, 32, 40, 48, 56}};
    return table;
}
