/* Read a caller's array, whatever its element type and strides. */
#include <math.h>
#include <string.h>

#include "core.h"

/* As in `_checks`: between these bounds, areas neither overflow nor vanish. */
#define MAX_COORDINATE 1e120
#define MIN_COORDINATE 1e-120

/* Long loops check in with the job after this many steps. */
enum { STRETCH = 1 << 14 };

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

/* Column by column, so that the inner loop is long and its element type is fixed. */
static void read_rows(const Table *table, size_t start, size_t stop, double *cells)
{
    const Table local = *table;
    for (size_t column = 0; column < local.columns; column++) {
        const char *first = local.data + local.column_offsets[column];
        for (size_t row = start; row < stop; row++) {
            const char *address = first + (ptrdiff_t)row * local.row_step;
            cells[row * local.columns + column] = read_cell(address, local.element);
        }
    }
}

static bool is_packed_doubles(const Table *table)
{
    bool packed = table->element == FLOAT64 && (uintptr_t)table->data % sizeof(double) == 0 &&
                  table->row_step == (ptrdiff_t)(table->columns * sizeof(double));
    for (size_t column = 0; column < table->columns; column++) {
        packed &= table->column_offsets[column] == (ptrdiff_t)(column * sizeof(double));
    }
    return packed;
}

const double *as_doubles(Job *job, const Table *table)
{
    if (is_packed_doubles(table)) {
        return (const void *)table->data;
    }
    double *cells = allocate(job, table->rows, table->columns * sizeof(double));
    for (size_t start = 0; cells && start < table->rows; start += STRETCH) {
        size_t stop = stretch_end(start, table->rows);
        read_rows(table, start, stop, cells);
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
        if (!(value >= 0 && value <= MOST_ROWS) || !keep_going(job, 1)) {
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
INLINE void count_sizes_body(const double *values, size_t count, size_t *tallies)
{
    size_t not_too_large = 0;
    size_t large_enough = 0;
    for (size_t k = 0; k < count; k++) {
        not_too_large += fabs(values[k]) <= MAX_COORDINATE;
        large_enough += fabs(values[k]) >= MIN_COORDINATE;
    }
    tallies[0] += not_too_large;
    tallies[1] += large_enough;
}

void count_sizes(const double *values, size_t count, size_t *tallies);
VECTORISED(count_sizes, count_sizes_body, (const double *values, size_t count, size_t *tallies),
           (values, count, tallies))

bool are_coordinates(Job *job, const double *values, size_t count)
{
    size_t tallies[2] = {0, 0};
    for (size_t start = 0; start < count; start += STRETCH) {
        size_t length = stretch_end(start, count) - start;
        count_sizes(values + start, length, tallies);
        if (!keep_going(job, length / 16)) {
            return false;
        }
    }
    return tallies[0] == count && (tallies[1] > 0 || count == 0);
}
